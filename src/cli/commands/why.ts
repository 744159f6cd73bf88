import { type Command, InvalidArgumentError } from 'commander';
import { parseLabel } from '../../core/spec.ts';
import { readHistory } from '../../store/history.ts';
import { clientOf, examples } from '../context.ts';
import { print, printJson } from '../print.ts';
import { renderExits, summarize } from '../render/why.ts';

export function addWhyCommand(program: Command): void {
  program
    .command('why')
    .summary('explain the recent exits of a worker or job')
    .description(
      'Say in one line what is wrong, then list recent exits with their cause, uptime, memory and last output. Works with the supervisor down.',
    )
    .argument('<name>', 'a worker, job or instance')
    .option('-n, --exits <count>', 'how many exits (default: 5; with --json, all that are kept)', wholeNumber)
    .option('--json', 'print JSON')
    .addHelpText('after', examples('why orders', 'why orders.2 --json'))
    .action(async (label: string, flags: { json?: true; exits?: number }, command: Command) => {
      const client = clientOf(command);
      const status = await client.status([label]);
      const { name, instance } = parseLabel(label);
      const history = readHistory(client.location.stateDir, name).filter(
        (exit) => exit.instance === (instance ?? exit.instance),
      );
      const exits = history.slice(0, flags.exits ?? (flags.json ? undefined : 5));
      const summary = summarize(label, status, history);
      if (flags.json) printJson({ summary, exits });
      else print([summary, ...renderExits(status.jobs.length > 0 ? null : name, exits)].join('\n'));
    });
}

function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}
