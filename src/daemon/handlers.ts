import { define, defineAll, invocationOf } from '../config/invocation.ts';
import { whyUnrunnable } from '../config/runnable.ts';
import { parseTargets } from '../config/targets.ts';
import type { Caller, Handlers } from '../control/server.ts';
import type { Definition } from '../core/definition.ts';
import { EXIT, Failure } from '../core/failure.ts';
import { assertSupervising } from '../core/fleet/commands.ts';
import type { Outcome, Request } from '../core/fleet/events.ts';
import { pendingOf, select } from '../core/fleet/report.ts';
import { type Fleet, type Group, groupOf, type InstanceKey, isRunningMigration } from '../core/fleet/state.ts';
import { isReady } from '../core/life/state.ts';
import { labelOf, parseLabel, type Target } from '../core/spec.ts';
import type { Exit } from '../core/status.ts';
import { monotonicMs } from '../os/clock.ts';
import { sendSignal } from '../os/procfs.ts';
import type { Setup } from '../store/setup.ts';
import type { Proposal } from './config-source.ts';
import type { Follower, Output } from './instances/output.ts';
import type { Supervisor } from './supervisor.ts';

const PROGRESS_MS = 500;
/** Beyond this, a job waits for the `run` command that reads its output, as it would in a shell's pipe. */
const MOST_BACKLOG_BYTES = 2 ** 20;

/** Turns each request on the control socket into a command of the machine. */
export function handlersFor(supervisor: Supervisor): Handlers {
  const { machine, locks, journal, installation } = supervisor;
  const targetsOf = (labels: readonly string[]): Target[] => targetsIn(machine.fleet, labels);
  const reload = (
    type: 'reload' | 'apply',
    caller: Caller,
    programDir: string,
    own?: Pick<Setup, 'env' | 'umask'>,
  ): Promise<Outcome> =>
    supervisor.reload(own, ({ plan, definitions }: Proposal) => {
      installation.moveTo(programDir);
      caller.tell({ plan });
      return command(supervisor, { type, definitions }, caller);
    });
  return {
    ping() {
      locks.refresh();
      const { kind } = machine.fleet.role;
      return { pid: process.pid, role: kind === 'stopped' ? 'stopping' : kind };
    },
    status: ({ names }) => supervisor.status(targetsOf(names)),
    start: ({ names }, caller) => command(supervisor, { type: 'start', targets: targetsOf(names) }, caller),
    async stop({ names, force }, caller) {
      const outcome = await command(
        supervisor,
        names.length > 0
          ? { type: 'stop', targets: targetsOf(names), force }
          : { type: 'shutdown', cause: 'asked to stop', isDeliberate: true, force },
        caller,
      );
      const unrecorded = supervisor.saver.failures[names.length > 0 ? 'state' : 'mark'];
      return { ...outcome, ...(unrecorded !== null && { unrecorded }) };
    },
    restart({ names }, caller) {
      assertSupervising(machine.fleet);
      const targets = targetsOf(names);
      return command(
        supervisor,
        { type: 'restart', targets, resolved: resolveForRestart(supervisor, targets) },
        caller,
      );
    },
    reload({ dryRun, programDir }, caller) {
      assertSupervising(machine.fleet);
      locks.refresh();
      if (!dryRun) return reload('reload', caller, programDir);
      caller.tell({ plan: supervisor.source.read(machine.fleet, supervisor.setup).plan });
      return { troubles: [] };
    },
    apply({ env, umask, programDir }, caller) {
      assertSupervising(machine.fleet);
      locks.refresh();
      return reload('apply', caller, programDir, { env, umask });
    },
    signal({ signal, names }) {
      const chosen = select(machine.fleet, targetsOf(names)).flatMap(({ instances }) => instances);
      const signalled = chosen.filter((instance) => signalMain(supervisor, instance, signal));
      for (const { name, index } of signalled) journal.note(name, `${labelOf(name, index)} gets ${signal} by command`);
      return { signalled: signalled.map(({ name, index }) => labelOf(name, index)) };
    },
    run: ({ name, callerSetup, stderrApart = false }, caller) =>
      run(supervisor, name, callerSetup?.value, stderrApart, caller),
    interrupt: ({ name, serial, force }) =>
      machine.ask({ type: 'interrupt', name: parseLabel(name).name, serial, force }).outcome,
    handover() {
      const { kind } = machine.fleet.role;
      if (journal.screen)
        throw new Failure(
          'this supervisor runs in the foreground, where it cannot be replaced. Stop it and start it again.',
        );
      if (kind === 'stopping' || kind === 'stopped') throw new Failure('the supervisor is stopping');
      const migration = machine.fleet.groups.find(isRunningMigration);
      if (migration && kind === 'supervising')
        throw new Failure(
          `${migration.name} is running, and its exit code would be lost. Try again when it has ended.`,
        );
      if (kind === 'supervising') journal.note(null, 'supervisor is handing over');
      supervisor.leave(EXIT.done);
      return { pid: process.pid };
    },
    supervise: async ({ boot }) => ({ activated: await supervisor.activate(boot.value) }),
  };
}

export function signalMain({ instances }: Supervisor, key: InstanceKey, signal: string): boolean {
  const pid = instances.runOf(key)?.tree.mainPid;
  return pid ? sendSignal(pid, signal) : false;
}

function targetsIn({ groups }: Fleet, labels: readonly string[]): Target[] {
  if (labels.length === 0) return [];
  const countOf = ({ job, instances, extras }: Group): number | null =>
    job ? null : [...extras.values()].reduce((count, { index }) => Math.max(count, index + 1), instances.length);
  const counts = new Map(groups.map((group) => [group.name, countOf(group)]));
  return parseTargets(labels, counts, ' If it is new in the file, run "tsup-ervisor reload".');
}

/** Gives a command to the machine, and tells the caller how it is going until it is over. */
async function command(
  { machine, journal, processes }: Supervisor,
  request: Request,
  caller: Caller,
  onBegan?: (key: InstanceKey) => void,
): Promise<Outcome> {
  const isNarrated = request.type === 'restart' || request.type === 'reload' || request.type === 'apply';
  const named = request.type === 'restart' ? request.targets : [];
  const narrate = (name: string | null, note: string): void => {
    const group = groupOf(machine.fleet, name ?? '');
    const isInvolved =
      group?.change || (group?.rollout && (named.length === 0 || named.some((target) => target.name === name)));
    if (isInvolved) caller.tell({ note });
  };
  let timer: NodeJS.Timeout | undefined;
  try {
    if (isNarrated) journal.listeners.add(narrate);
    const asked = machine.ask(request, caller.pid === null ? null : processes.tracker.markOf(caller.pid), onBegan);
    timer = setInterval(
      () => caller.tell({ pending: pendingOf(machine.fleet, asked.request, monotonicMs()) }),
      PROGRESS_MS,
    );
    return await asked.outcome;
  } finally {
    clearInterval(timer);
    journal.listeners.delete(narrate);
  }
}

/** Follows the symlinks anew, and refuses to stop a worker whose program has gone since it was started. */
function resolveForRestart({ machine: { fleet }, installation }: Supervisor, targets: readonly Target[]): Definition[] {
  const current = fleet.groups.filter(({ inUse }) => inUse).map(({ definition }) => definition);
  const followed = defineAll(
    current.map(({ spec }) => spec),
    {},
  );
  const resolved = current.map((definition, index) =>
    define(definition.spec, definition.inherited, followed[index]?.folders),
  );
  const isSteady = fleet.deploy.kind === 'steady';
  const byName = new Map((isSteady ? resolved : current).map((definition) => [definition.spec.name, definition]));
  for (const { group, instances } of select(fleet, targets)) {
    const definition = byName.get(group.name);
    if (!definition || group.job || !instances.some(({ life }) => isReady(life))) continue;
    const { argv, cwd, env } = invocationOf(
      { ...definition, inherited: installation.withNode(definition.inherited) },
      0,
    );
    const cause = whyUnrunnable({ ...definition.spec, argv, cwd }, env.PATH);
    if (cause !== null)
      throw new Failure(`nothing was restarted, as ${group.name} could not be started again: ${cause}`);
  }
  return resolved;
}

async function run(
  supervisor: Supervisor,
  label: string,
  callerSetup: Setup | undefined,
  wantsStderrApart: boolean,
  caller: Caller,
): Promise<Exit> {
  const { machine, instances, redis } = supervisor;
  const spec = callerSetup?.config.specs.find(({ name }) => name === parseLabel(label).name);
  const borrowed =
    callerSetup && spec?.job && machine.fleet.role.kind === 'attending' ? define(spec, callerSetup.env) : null;
  if (borrowed && callerSetup) {
    process.umask(callerSetup.umask);
    redis.configure(callerSetup.config);
  }
  const name = borrowed?.spec.name ?? targetsIn(machine.fleet, [label])[0]?.name ?? label;

  let output: Output | undefined;
  const follower: Follower = {
    wantsStderrApart,
    write: (bytes, stream) => caller.tell({ output: bytes.toString('latin1'), stream }),
    isBackedUp: () => caller.backlogBytes() > MOST_BACKLOG_BYTES,
  };
  const { exit } = await command(supervisor, { type: 'run', name, borrowed }, caller, (key) => {
    output = instances.outputOf(key);
    output.follower = follower;
    caller.tell({ began: { serial: key.serial } });
  }).finally(() => {
    if (output?.follower === follower) output.follower = null;
  });
  return exit as Exit;
}
