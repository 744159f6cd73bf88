import { type Command, Option } from 'commander';
import { examples } from '../context.ts';

/** Only declares the command: the server is loaded when it runs. */
export function addWebCommand(program: Command): void {
  const instead = (flag: string, text: string): Option =>
    new Option(flag, text).conflicts(['listen', 'readOnly', 'allowHost']);
  program
    .command('web')
    .summary('serve a dashboard for the browser')
    .description(
      'Serve a dashboard of workers, jobs, queues and hosts. Its link holds a token, so it is printed only on a terminal, or by --link.',
    )
    .option('--listen <address>', 'a port on loopback, or HOST:PORT', '9413')
    .option('--read-only', 'refuse every action')
    .option('--allow-host <names...>', 'more host names to answer to, as behind a proxy')
    .addOption(instead('--link', 'print the link of the dashboard that is running'))
    .addOption(instead('--new-token', 'make all earlier links useless, and print the new one'))
    .addHelpText('after', examples('web', 'web --listen 8080 --read-only', 'web --link'))
    .action(async (_flags: object, command: Command) => {
      const { runWeb } = await import('../../entries/web.ts');
      await runWeb(command.optsWithGlobals());
    });
}
