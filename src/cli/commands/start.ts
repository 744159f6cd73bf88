import type { Command } from 'commander';
import { assertLinux, type Client, unlessItLeft } from '../../client/client.ts';
import { activate, launchDetached, untilSettled } from '../../client/launch.ts';
import { freshSetup } from '../../client/setup.ts';
import { targetsIn } from '../../config/targets.ts';
import type { Boot } from '../../control/requests.ts';
import { Failure } from '../../core/failure.ts';
import { type Environment, SUPERVISOR_LABEL } from '../../core/spec.ts';
import { plural } from '../../core/text.ts';
import { watchingAll } from '../../core/watch.ts';
import { describeHolder, findHolder, rouse } from '../../store/holder.ts';
import { clientOf, examples } from '../context.ts';
import { print } from '../print.ts';
import { reportOutcome, showingProgress } from '../progress.ts';
import { warnAboutRedis } from '../redis-warnings.ts';
import { widestLabel } from '../render/label.ts';
import { footnotes, renderStatus } from '../render/status.ts';
import { StdoutScreen } from '../screen.ts';

/** Started through another spelling of the config, a supervisor needs a moment to become findable. */
const FINDABLE_MS = 250;

export function addStartCommand(program: Command): void {
  program
    .command('start')
    .summary('start the supervisor, or stopped workers')
    .description(
      'Run the supervisor in the foreground, or with -d in the background. With names, start those workers or resume those jobs; if the supervisor is down, it starts in the background with only those.',
    )
    .argument('[names...]', 'workers, jobs or instances, such as orders or orders.2')
    .option('-d, --detach', 'run in the background; return once each worker is ready or has failed once')
    .option('-f, --foreground', 'with names: stay in the foreground')
    .option('--watch', 'restart each worker when a file in its folder is saved')
    .addHelpText('after', examples('start', 'start -d', 'start --watch', 'start orders mail.0'))
    .action(async (names: string[], flags: { detach?: true; foreground?: true; watch?: true }, command: Command) => {
      assertLinux();
      const isForeground = !flags.detach && (names.length === 0 || flags.foreground || process.pid === 1);
      const found = await untilSettled((waitedMs) =>
        bringUp(clientOf(command), names, isForeground, waitedMs, flags.watch),
      );
      const client = clientOf(command);
      if (found.kind === 'foreground') return;
      if (flags.watch && found.kind !== 'started')
        throw new Failure(
          `the supervisor is ${found.text}. For --watch, stop it first; or add "watch: true" to a worker, and reload.`,
        );
      if (found.kind === 'started') {
        print(found.text);
        if (await awaitWorkers(client, [])) print('ready');
      } else if (names.length === 0) {
        // Exit 0, as cron may run this every minute. It must not pass for having applied the file, though.
        const status = found.kind === 'running' ? await client.status().catch(() => null) : null;
        print([found.text, ...(status?.running ? footnotes(status) : [])].join('\n'));
      } else if (await awaitWorkers(client, names)) {
        print(`started ${names.join(', ')}`);
      }
    });
}

interface Found {
  /** `foreign`: it is another user's, or has another state directory. */
  readonly kind: 'running' | 'foreign' | 'started' | 'foreground';
  readonly text: string;
}

/** Starts a supervisor unless there is one. Undefined when another came in between, and it must be tried again. */
export async function bringUp(
  client: Client,
  names: string[],
  isForeground: boolean,
  waitedMs: number,
  watchesAll = false,
): Promise<Found | undefined> {
  const { location } = client;
  const running = await client.ping();
  if (running?.role === 'stopping')
    throw new Failure(
      `the supervisor (pid ${running.pid}) is stopping. "tsup-ervisor stop" waits until it has finished.`,
    );
  if (running?.role === 'supervising') return { kind: 'running', text: `already running (pid ${running.pid})` };
  // Reading the kernel's list of locks takes as long as starting Node, so it waits until the lock proves busy.
  const holder = running || waitedMs === 0 ? null : findHolder(location);
  if (holder) rouse(holder);
  if (holder && (holder.isOurs || waitedMs < FINDABLE_MS)) return undefined;
  if (holder) return { kind: 'foreign', text: `already running (${describeHolder(holder)})` };

  const prepare = async (): Promise<Boot> => {
    const setup = await freshSetup(location);
    targetsIn(setup.config, names);
    await warnAboutRedis(setup.config);
    return {
      mode: 'start',
      location,
      setup: watchesAll ? { ...setup, config: watchingAll(setup.config) } : setup,
      only: names,
    };
  };
  if (isForeground) {
    const boot = await prepare();
    if (running) await client.call('handover', {}).catch(unlessItLeft);
    return runInForeground(boot);
  }
  const launched = running
    ? (await activate(client, await prepare())) && { pid: running.pid, adopted: 0 }
    : await launchDetached(process.env as Environment, prepare);
  if (!launched) return undefined;
  const adopted = launched.adopted > 0 ? `, and adopted ${plural(launched.adopted, 'process')}` : '';
  return { kind: 'started', text: `started the supervisor (pid ${launched.pid})${adopted}` };
}

async function awaitWorkers(client: Client, names: string[]): Promise<boolean> {
  const outcome = await showingProgress((options) => client.insist('start', { names }, options));
  return reportOutcome(
    outcome,
    `The supervisor is running, and retries as the config says. See "tsup-ervisor why ${outcome.troubles[0]?.label}".`,
  );
}

async function runInForeground(boot: Boot): Promise<Found | undefined> {
  const screen = new StdoutScreen(Math.max(SUPERVISOR_LABEL.length, widestLabel(boot.setup.config.specs)));
  const supervisor = await (await import('../../entries/daemon.ts')).supervise(boot, screen);
  if (!supervisor) return undefined;
  // The table is to show the first pids.
  await new Promise(setImmediate);
  screen.open(`${renderStatus(await supervisor.status([]))}\n\n`);
  return { kind: 'foreground', text: '' };
}
