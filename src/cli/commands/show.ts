import type { Command } from 'commander';
import { examples, locationOf } from '../context.ts';

/** Only declares the command: the rest is loaded when it runs. */
export function addShowCommand(program: Command): void {
  program
    .command('show')
    .summary("show a worker's command, folder, limits and log")
    .description(
      'Show what a worker or job is run with: command, folder, user, limits, release, log and the names of its variables. In the command, *** stands for values that come from env files or are named like secrets; any other is shown. Works with the supervisor down.',
    )
    .argument('<names...>', 'workers or jobs')
    .option('--json', 'print JSON, by name')
    .addHelpText('after', examples('show orders', "show 'mail-*' --json"))
    .action(async (names: string[], { json = false }: { json?: boolean }, command: Command) => {
      const { printDetails } = await import('../../entries/inspect.ts');
      await printDetails(locationOf(command), names, json);
    });
}
