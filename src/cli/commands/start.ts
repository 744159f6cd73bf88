import { type Command, Option } from 'commander';
import { assertLinux, type Client } from '../../client/client.ts';
import { untilSettled } from '../../client/launch.ts';
import { Failure } from '../../core/failure.ts';
import { describeSwitchedOff, type Status, switchedOffIn } from '../../core/status.ts';
import { bringUp } from '../bring-up.ts';
import { clientOf, examples } from '../context.ts';
import { print, write } from '../print.ts';
import { reportOutcome, showingProgress } from '../progress.ts';
import { footnotes } from '../render/status.ts';

type Flags = Partial<Record<'detach' | 'foreground' | 'watch' | 'raw', true>>;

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
    .addOption(
      new Option(
        '--raw',
        "in the foreground, with workers' lines bare on stdout and stderr, and ours on stderr",
      ).conflicts('detach'),
    )
    .addHelpText('after', examples('start', 'start -d', 'start --watch', 'start orders mail.0'))
    .action(async (names: string[], flags: Flags, command: Command) => {
      assertLinux();
      const isForeground = !flags.detach && (names.length === 0 || flags.foreground || process.pid === 1);
      const screen = flags.raw ? 'raw' : isForeground ? 'labelled' : undefined;
      const found = await untilSettled((waitedMs) =>
        bringUp(clientOf(command), waitedMs, { names, screen, watchesAll: flags.watch ?? false }),
      );
      const client = clientOf(command);
      const say = (text: string): void => write(flags.raw ? process.stderr : process.stdout, `${text}\n`);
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
        say([found.text, ...(status?.running ? [...footnotes(status), ...noteOnSwitchedOff(status)] : [])].join('\n'));
      } else if (await awaitWorkers(client, names)) {
        say(`started ${names.join(', ')}`);
      }
    });
}

function noteOnSwitchedOff(status: Status): string[] {
  const off = switchedOffIn(status);
  return off.length > 0 && !status.paused_since ? [describeSwitchedOff(off)] : [];
}

async function awaitWorkers(client: Client, names: string[]): Promise<boolean> {
  const outcome = await showingProgress((options) => client.insist('start', { names }, options));
  return reportOutcome(
    outcome,
    `The supervisor is running, and retries as the config says. See "tsup-ervisor why ${outcome.troubles[0]?.label}".`,
  );
}
