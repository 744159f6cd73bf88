import { type Command, InvalidArgumentError } from 'commander';
import { splitByName, summarize } from '../../client/why.ts';
import { expandLabels, namesMatching } from '../../core/name-pattern.ts';
import { parseLabel } from '../../core/spec.ts';
import type { ExitRecord } from '../../core/status.ts';
import { readHistory } from '../../store/history.ts';
import { clientOf, examples } from '../context.ts';
import { print, printJson } from '../print.ts';
import { renderExits } from '../render/why.ts';

interface Explanation {
  readonly summary: string;
  readonly exits: readonly ExitRecord[];
}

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
      const parts = splitByName(status);
      const explain = (one: string): Explanation => {
        const { name, instance } = parseLabel(one);
        const history = readHistory(client.location.stateDir, name).filter(
          (exit) => exit.instance === (instance ?? exit.instance),
        );
        const exits = history.slice(0, flags.exits ?? (flags.json ? undefined : 5));
        return { summary: summarize(one, parts.get(name) ?? status, history), exits };
      };
      const names = Object.keys(status.totals);
      const labels = expandLabels([label], names);
      if (flags.json) {
        const isPattern = namesMatching(parseLabel(label).name, names) !== null;
        return printJson(isPattern ? Object.fromEntries(labels.map((one) => [one, explain(one)])) : explain(label));
      }
      const render = (one: string): string => {
        const [{ name }, { summary, exits }] = [parseLabel(one), explain(one)];
        return [summary, ...renderExits(status.jobs.some((job) => job.name === name) ? null : name, exits)].join('\n');
      };
      print(labels.map(render).join('\n\n'));
    });
}

function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}
