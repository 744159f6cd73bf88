import type { Command } from 'commander';
import { assertAfterDashes, examples, locationOf, namedConfig } from '../context.ts';

type Flags = { apply: boolean; job?: true; cwd?: string; env?: string[]; envFile?: string[] };

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** Only declares the command: the rest is loaded when it runs. */
export function addAddCommand(program: Command): void {
  program
    .command('add')
    .summary('write a worker or job into the config, and start it')
    .description(
      'Write a worker or job into the config, which is created if need be, and start it. It runs in the current folder. If it cannot start, it is taken out again. Each flag is the key of the same name.',
    )
    .usage('[options] <name> -- <command...>')
    .argument('<new-name>', 'what to call it')
    .argument('<command...>', 'a program or script, and its arguments; no shell reads them')
    .option('-i, --instances <count>', 'a number, or "cpus"')
    .option('--memory-limit <size>', 'such as 128MB')
    .option('--restart <when>', 'always, on-failure or never')
    .option('--min-uptime <time>', 'how long it must live to have proved itself (default: 10s)')
    .option('--max-uptime <time>', 'restart gracefully after this long')
    .option('--stop-signal <signal>', 'default: SIGTERM')
    .option('--stop-timeout <time>', 'how long a job may take to finish (default: 5m)')
    .option('--listen <address>', 'a port for its instances to share')
    .option('--depends-on <worker>', 'may be repeated', collect)
    .option('--user <user>', 'needs root')
    .option('--cwd <dir>', 'default: the current folder')
    .option('-e, --env <assignment>', 'NAME=value; may be repeated', collect)
    .option('--env-file <file>', 'may be repeated', collect)
    .option('--schedule <cron>', 'makes it a job')
    .option('--job', 'a job without a schedule, for "run"')
    .option('--timeout <time>', 'for a job: stop a run that takes longer')
    .option('--timezone <zone>', 'for the schedule')
    .option('--no-apply', 'only write it')
    .addHelpText(
      'after',
      examples(
        'add api -- app.js',
        'add orders -i 2 --memory-limit 128MB -- php artisan queue:work',
        "add report --schedule '0 6 * * *' -- sh -c 'php report.php | mail ops'",
      ),
    )
    .action(async (name: string, words: string[], flags: Flags, command: Command) => {
      const { apply, job = false, cwd, env = [], envFile: envFiles = [], ...keys } = flags;
      assertAfterDashes(words, 'add NAME -- COMMAND');
      const typed = { name, words, isJob: job || 'schedule' in keys, cwd, env, envFiles, keys };
      const { addTyped } = await import('../../entries/add.ts');
      await addTyped(locationOf(command), namedConfig(command), typed, apply);
    });
}
