import { assertLinux, Client } from '../../client/client.ts';
import { untilGone, untilSettled } from '../../client/launch.ts';
import { ownEnvironment, PROGRAM_DIR } from '../../client/setup.ts';
import { formatMoment } from '../../client/time.ts';
import type { CallOptions } from '../../control/call.ts';
import type { Results } from '../../control/protocol.ts';
import { describeExit } from '../../core/describe-exit.ts';
import { EXIT, Failure, messageOf } from '../../core/failure.ts';
import type { Outcome } from '../../core/fleet/events.ts';
import { type Environment, parseLabel } from '../../core/spec.ts';
import { type PlanEntry, switchedOffIn } from '../../core/status.ts';
import { listSome, plainText } from '../../core/text.ts';
import { readProcess } from '../../os/procfs.ts';
import { isInUse, type Location } from '../../store/location.ts';
import { loadSetup } from '../../store/setup.ts';
import { bringUp } from '../bring-up.ts';
import { paint, print, warn } from '../print.ts';
import { reportOutcome, showingProgress } from '../progress.ts';
import { ConfigFile } from './config-file.ts';

/** Gives the config's text with the new entry, and that entry. Throws unless it is valid and can be run. */
export type Edit = (source: string, env: Environment) => { readonly text: string; readonly yaml: string };

/** Writes an entry and starts it. If that fails, the file and what runs are as they were before. */
export async function add(location: Location, name: string, edit: Edit, applies: boolean): Promise<void> {
  assertLinux();
  const client = new Client(location);
  const file = await ConfigFile.open(location.configFile);
  try {
    const role = (await client.reach())?.role;
    const isRunning = role === 'supervising';
    const before = file.read();
    // A reload reads the file with the variables of the last start.
    const { env } = (isRunning && loadSetup(location.stateDir)) || ownEnvironment(location);
    const { text, yaml } = edit(before ?? '', env);
    if (applies) await assertNothingPending(client, role, before !== null);
    file.write(text);
    print(`added to ${plainText(location.configFile)}:\n${paint.dim(plainText(yaml.trimEnd()).replace(/^/gm, '  '))}`);
    if (!applies) return print(`"tsup-ervisor ${isRunning ? 'reload' : 'start -d'}" starts it`);

    const hasStarted = await (isRunning ? reloadWith(client, name) : startWith(client, name)).catch((error) => {
      warn(messageOf(error));
      return false;
    });
    if (hasStarted) return;
    if (file.read() !== text)
      throw new Failure(`${name} did not start. It stays in the config, which someone has edited meanwhile.`);
    file.write(before);
    await withdraw(client, isRunning, before !== null).catch((error) => warn(messageOf(error)));
    throw new Failure(`${name} did not start, and was taken out again. To keep it all the same, give --no-apply.`);
  } finally {
    file.close();
  }
}

/** The reload would also deploy what someone else has edited or released, and run its migrations. */
async function assertNothingPending(
  client: Client,
  role: Results['ping']['role'] | undefined,
  hasFile: boolean,
): Promise<void> {
  const refusal = (cause: string, first: string): Failure =>
    new Failure(`nothing was added, as ${cause}. Run "tsup-ervisor ${first}" first, or give --no-apply.`, EXIT.failed);
  if (role === 'stopping') throw refusal('the supervisor is still stopping', 'stop');
  if (role !== 'supervising') {
    if (!role && isInUse(client.location.stateDir))
      throw refusal('the last supervisor has died, and starting one brings back all that it ran', 'start -d');
    return;
  }
  if (!hasFile) throw refusal('the running config is gone, and a new one would remove all its workers', 'stop');
  let plan: readonly PlanEntry[] = [];
  await client.ask(
    'reload',
    { dryRun: true, programDir: PROGRAM_DIR },
    {
      onProgress(progress) {
        if ('plan' in progress) plan = progress.plan;
      },
    },
  );
  const pending = plan.flatMap(({ name, action }) => (action === 'untouched' ? [] : `${name} ${action}`));
  if (pending.length > 0) throw refusal(`that would also apply other changes (${listSome(pending)})`, 'reload');
}

function reload(client: Client, options?: CallOptions): Promise<Outcome> {
  return client.insist('reload', { dryRun: false, programDir: PROGRAM_DIR }, options);
}

async function reloadWith(client: Client, name: string): Promise<boolean> {
  const outcome = await showingProgress(({ onProgress }) =>
    reload(client, { onProgress: (progress) => ('plan' in progress ? undefined : onProgress(progress)) }),
  );
  // A reload also names others that were failing before it.
  const troubles = outcome.troubles.filter(({ label }) => outcome.isRolledBack || parseLabel(label).name === name);
  if (reportOutcome({ ...outcome, troubles })) await report(client, name);
  return troubles.length === 0;
}

/** Starts a supervisor with only the new entry. The others were stopped on purpose, and stay so. */
async function startWith(client: Client, name: string): Promise<boolean> {
  const found = await untilSettled((waitedMs) => bringUp(client, waitedMs, { names: [name] }));
  print(found.text);
  if (found.kind !== 'started') return reloadWith(client, name);
  const outcome = await showingProgress((options) => client.insist('start', { names: [] }, options));
  if (!reportOutcome(outcome)) return false;
  await report(client, name);
  const idle = switchedOffIn(await client.status()).filter((other) => other !== name);
  if (idle.length > 0) warn(`not started: ${listSome(idle)}. "tsup-ervisor start all" starts the rest.`, 'note:');
  return true;
}

async function report(client: Client, name: string): Promise<void> {
  const { workers, jobs } = await client.status([name]);
  const [{ state = 'added' } = {}] = [...workers, ...jobs];
  const [nextRun, lastExit] = [jobs[0]?.next_run, workers[0]?.last_exit];
  if (nextRun) print(`${name} runs next at ${formatMoment(nextRun)}`);
  else if (lastExit && workers[0]?.pid === null) print(`${name} has ended: ${describeExit(lastExit)}`);
  else print(state === 'idle' ? `"tsup-ervisor run ${name}" runs it` : `${name} is ${state}`);
}

/** Has the supervisor forget the entry, and ends one that was started only for it. */
async function withdraw(client: Client, wasRunning: boolean, hasFile: boolean): Promise<void> {
  const running = await client.ping();
  if (running?.role !== 'supervising') return;
  if (hasFile) await reload(client);
  if (wasRunning) return;
  const supervisor = readProcess(running.pid);
  await client.call('stop', { names: [], force: false });
  await untilGone(supervisor);
}
