import type { Command } from 'commander';
import { isHealthy } from '../../core/failing.ts';
import { EXIT } from '../../core/failure.ts';
import { plainText } from '../../core/text.ts';
import { clientOf, examples } from '../context.ts';
import { paint, print, printJson } from '../print.ts';
import { renderStatus } from '../render/status.ts';
import { lookAheadToReboot } from '../watchdog/after-reboot.ts';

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
      const client = clientOf(command);
      const [status, afterRebootOf] = await Promise.all([
        client.status(names),
        // Once the request is out, while the supervisor works on it.
        new Promise(setImmediate).then(() => lookAheadToReboot(client.location)),
      ]);
      const afterReboot = status.pid === null ? null : afterRebootOf(status.pid);
      if (flags.json) printJson({ ...status, after_reboot: afterReboot });
      else print(renderStatus(status, afterReboot?.problem ? [paint.yellow(plainText(afterReboot.problem))] : []));
      process.exitCode = !status.running ? EXIT.notRunning : isHealthy(status) ? EXIT.done : EXIT.failed;
    });
}
