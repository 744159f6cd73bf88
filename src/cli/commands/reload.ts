import type { Command } from 'commander';
import { PROGRAM_DIR } from '../../client/setup.ts';
import { deployingClientOf, examples } from '../context.ts';
import { showDeploy } from '../deploying.ts';

export function addReloadCommand(program: Command): void {
  program
    .command('reload')
    .summary('apply the edited config or a new release')
    .description(
      'Validate the config, then replace only what differs: its definition, its env files, or the folder that a symlink leads to. Migrations run first. If any replacement fails within its min_uptime, everything goes back to what ran before.',
    )
    .option('--dry-run', 'only print the plan')
    .option('--json', 'print the result as JSON')
    .addHelpText('after', examples('reload --dry-run', 'reload -c /srv/shop/current/supervisor.yaml'))
    .action(({ dryRun = false, json = false }: { dryRun?: boolean; json?: boolean }, command: Command) => {
      const success = (): string => (dryRun ? 'dry run: nothing was changed' : 'reloaded');
      return showDeploy(
        { json, advice: 'The reload did not succeed. See "tsup-ervisor status".', success },
        (options) => deployingClientOf(command).insist('reload', { dryRun, programDir: PROGRAM_DIR }, options),
      );
    });
}
