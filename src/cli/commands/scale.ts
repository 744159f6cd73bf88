import type { Command } from 'commander';
import type { Client } from '../../client/client.ts';
import { EXIT, Failure } from '../../core/failure.ts';
import { expandLabels } from '../../core/name-pattern.ts';
import { plural } from '../../core/text.ts';
import { clientOf, examples } from '../context.ts';
import { print } from '../print.ts';
import { reportOutcome, showingProgress } from '../progress.ts';

export function addScaleCommand(program: Command): void {
  program
    .command('scale')
    .summary("set a worker's number of instances, without an edit")
    .description(
      'Run this many instances, whatever the config or the backlog says, until "scale NAME auto". It outlasts reloads and the supervisor. Returns when new instances are ready, and the surplus has finished its jobs.',
    )
    .argument('<name>', 'a worker, or a pattern')
    .argument('<count>', 'a number, or "auto" to follow the config again')
    .addHelpText('after', examples('scale orders 20', 'scale orders auto'))
    .action(async (name: string, spelled: string, _flags: object, command: Command) => {
      if (!/^(\d{1,15}|auto)$/i.test(spelled))
        throw new Failure(`"${spelled}" is no count. Give a whole number, or "auto".`, EXIT.usage);
      const count = /^auto$/i.test(spelled) ? null : Number(spelled);
      const client = clientOf(command);
      const { totals, jobs } = await client.ask('status', { names: [name] });
      const workers = expandLabels([name], Object.keys(totals)).filter((one) => !jobs.some((job) => job.name === one));
      // With no worker among them, the supervisor says why not.
      for (const one of workers.length > 0 ? workers : [name]) await scale(client, one, count);
    });
}

async function scale(client: Client, name: string, count: number | null): Promise<void> {
  const outcome = await showingProgress((options) => client.insist('scale', { name, count }, options));
  if (!reportOutcome(outcome, `The count is set all the same. See "tsup-ervisor why ${name}".`)) return;
  const { workers } = await client.status([name]);
  const isIdle = workers.length > 0 && workers.every(({ state }) => state === 'stopped' || state === 'paused');
  const until = count === null ? 'and follows its config again' : `until "tsup-ervisor scale ${name} auto"`;
  print(
    `${name} has ${plural(count ?? workers.length, 'instance')}${isIdle ? ` (${workers[0]?.state})` : ''} ${until}`,
  );
}
