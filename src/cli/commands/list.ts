import type { Command } from 'commander';
import { examples } from '../context.ts';

/** Only declares the command: the rest is loaded when it runs. */
export function addListCommand(program: Command): void {
  program
    .command('list')
    .summary('show all your projects on this host')
    .description(
      'Show every project that you have started on this host, with its health. Exit 1 if one is failing, down or does not answer; one that was stopped or deleted does not count.',
    )
    .option('--json', 'print JSON')
    .addHelpText('after', examples('list', 'list --json'))
    .action(async ({ json = false }: { json?: boolean }, command: Command) => {
      const { printProjects } = await import('../../entries/inspect.ts');
      await printProjects(command.optsWithGlobals(), json);
    });
}
