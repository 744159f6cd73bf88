import type { Command } from 'commander';
import { EXIT } from '../../core/failure.ts';
import { isHealthy } from '../../core/status.ts';
import { clientOf, examples } from '../context.ts';
import { print, printJson } from '../print.ts';
import { renderStatus } from '../render/status.ts';

export function addStatusCommand(program: Command): void {
  program
    .command('status')
    .summary('show workers, jobs and queues')
    .description(
      'Show workers, jobs and queues. Exit 0 if all is well, 1 if something that is wanted is failing, 3 if the supervisor is not running.',
    )
    .argument('[names...]', 'only these workers, jobs or instances')
    .option('--json', 'print JSON')
    .addHelpText('after', examples('status', 'status orders --json'))
    .action(async (names: string[], flags: { json?: true }, command: Command) => {
      const status = await clientOf(command).status(names);
      if (flags.json) printJson(status);
      else print(renderStatus(status));
      process.exitCode = !status.running ? EXIT.notRunning : isHealthy(status) ? EXIT.done : EXIT.failed;
    });
}
