import { writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { Command } from 'commander';
import { PROGRAM_DIR } from '../../client/setup.ts';
import { attempt, codeOf, Failure } from '../../core/failure.ts';
import { plainText } from '../../core/text.ts';
import { configAt } from '../../store/find-config.ts';
import { configPath, givenConfig } from '../../store/location.ts';
import { examples } from '../context.ts';
import { print, warn } from '../print.ts';

const TEMPLATE = `workers:
  example:
    # What to run: a command, or a script such as "script: workers/orders.php".
    command: while true; do echo working; sleep 5; done
    instances: 1
    # Over this it finishes its job, then restarts.
    memory_limit: 128MB
    # How long a job may take to finish after SIGTERM.
    stop_timeout: 5m

# jobs:
#   report:
#     command: php artisan report:send
#     schedule: "0 6 * * *"

# defaults:
#   env_file: .env
`;

export function addInitCommand(program: Command): void {
  program
    .command('init')
    .summary('write a short supervisor.yaml')
    .description('Write a short, commented supervisor.yaml. It never overwrites one.')
    .addHelpText('after', examples('init'))
    .action((_flags: object, command: Command) => {
      const options = command.optsWithGlobals();
      // Never in a folder above, where other commands look.
      const file = configAt(givenConfig(options) ?? '.');
      const above = attempt(() => configPath(options)) ?? file;
      const schema = join(PROGRAM_DIR, 'schema.json');
      // Relative where the package is the project's own dependency, so that the line holds in every checkout.
      const nearby = relative(dirname(file), schema);
      try {
        writeFileSync(
          file,
          `# yaml-language-server: $schema=${nearby.startsWith('..') ? schema : `./${nearby}`}\n${TEMPLATE}`,
          { flag: 'wx' },
        );
      } catch (error) {
        throw codeOf(error) === 'EEXIST' ? new Failure(`${file} already exists, and was left as it is`) : error;
      }
      print(`wrote ${plainText(file)}. Edit it, then run "tsup-ervisor start".`);
      if (above !== file) warn(`commands in this folder no longer mean ${above}`, 'note:');
    });
}
