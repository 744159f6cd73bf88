import { type Command, Option } from 'commander';

const HELP = `
Whatever could not be carried over, or will behave differently, is named in a
comment and on stderr. Relative paths are written for a supervisor.yaml in the
current folder.

A JavaScript file is run once in order to read it, as PM2 does. Import only one
that you trust. Exact values of the variables that it reads become \${VAR}.

Examples:
  tsup-ervisor import /etc/supervisor/supervisord.conf > supervisor.yaml
  tsup-ervisor import ecosystem.config.js --env production > supervisor.yaml
  tsup-ervisor import Procfile > supervisor.yaml
  crontab -l | tsup-ervisor import - > supervisor.yaml`;

/** Only declares the command: the importers are loaded when it runs. */
export function addImportCommand(program: Command): void {
  program
    .command('import')
    .summary('convert a supervisord, PM2, Procfile or cron file')
    .description('print the supervisor.yaml for a supervisord, PM2, Procfile or crontab file')
    .argument('<file>', 'the file to read; "-" reads stdin')
    .option('--env <name>', "PM2: add each app's env_NAME variables")
    .addOption(
      new Option('--from <format>', 'the format, where the name and content do not tell').choices([
        'supervisord',
        'pm2',
        'procfile',
        'crontab',
        'system-crontab',
      ]),
    )
    .addHelpText('after', HELP)
    .action(async (file, flags) => (await import('../../entries/import.ts')).printImport(file, flags));
}
