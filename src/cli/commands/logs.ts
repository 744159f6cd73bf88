import { type Command, InvalidArgumentError } from 'commander';
import { examples, locationOf } from '../context.ts';
import type { LogsFlags } from '../logs/show.ts';

/** Only declares the command: the readers are loaded when it runs. */
export function addLogsCommand(program: Command): void {
  program
    .command('logs')
    .summary('show output, merged in time order')
    .description(
      "Show the output of workers and jobs and the supervisor's own events, merged in time order, rotated files included. Works with the supervisor down.",
    )
    .argument('[names...]', 'only these workers, jobs or instances; "tsup-ervisor" is the supervisor')
    .option('-f, --follow', 'keep showing new lines')
    .option('-n, --lines <count>', 'only the last lines, or "all" (default: 10 with -f, 200 on a terminal)', lineCount)
    .option('--since <time>', 'only lines since then: 10m, 03:02 or "2027-01-02 03:02"')
    .option('--grep <pattern>', 'only lines that match this regular expression; -n counts those')
    .option('-i, --ignore-case', 'for --grep')
    .option('--json', 'print an object a line, with time, name, instance and message')
    .addHelpText('after', examples('logs -f', 'logs orders mail.0 -n 50', "logs --since 1h -i --grep 'error|fatal'"))
    .action(async (names: string[], flags: LogsFlags, command: Command) => {
      const { showLogs } = await import('../../entries/logs.ts');
      await showLogs(locationOf(command), names, flags);
    });
}

function lineCount(text: string): number {
  if (!/^(\d+|all)$/.test(text)) throw new InvalidArgumentError('It must be a whole number, or "all".');
  return text === 'all' ? Number.POSITIVE_INFINITY : Number(text);
}
