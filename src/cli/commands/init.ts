import { writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { Command } from 'commander';
import { PROGRAM_DIR } from '../../client/setup.ts';
import { codeOf, Failure } from '../../core/failure.ts';
import { plainText } from '../../core/text.ts';
import { examples, namedConfig } from '../context.ts';
import { print } from '../print.ts';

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
      const file = namedConfig(command);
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
    });
}
