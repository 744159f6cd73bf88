import type { Command } from 'commander';
import { EXIT, Failure } from '../../core/failure.ts';
import { clientOf, examples } from '../context.ts';
import { showDeploy } from '../deploying.ts';
import { print } from '../print.ts';
import { reportOutcome, showingProgress } from '../progress.ts';

export function addPauseCommands(program: Command): void {
  program
    .command('pause')
    .summary('let all workers and jobs finish, until "resume"')
    .description(
      'Stop all workers gracefully, let running jobs end, and begin no new ones. The supervisor stays up. A deploy in the meantime migrates at once, and has its trial at "resume".',
    )
    .allowExcessArguments()
    .addHelpText('after', examples('pause'))
    .action(async (_flags: object, command: Command) => {
      refuseNames(command, 'stop');
      const outcome = await showingProgress((options) => clientOf(command).insist('pause', { isOn: true }, options));
      if (reportOutcome(outcome, 'See "tsup-ervisor status".'))
        print('paused; "tsup-ervisor resume" brings back what ran');
    });
  program
    .command('resume')
    .summary('bring back what ran before "pause"')
    .description(
      'Returns once each worker is ready or has failed. After a deploy, it waits for its trial, and may roll it back.',
    )
    .option('--json', 'print the result as JSON')
    .allowExcessArguments()
    .addHelpText('after', examples('resume'))
    .action(({ json = false }: { json?: boolean }, command: Command) => {
      refuseNames(command, 'start');
      return showDeploy(
        { json, advice: 'Not all is well. See "tsup-ervisor status".', success: () => 'resumed' },
        (options) => clientOf(command).insist('pause', { isOn: false }, options),
      );
    });
}

function refuseNames(command: Command, forOne: string): void {
  if (command.args.length === 0) return;
  throw new Failure(
    `"${command.name()}" is for all workers and jobs. For one, use "${forOne} NAME"; for a queue on all hosts, "queue ${command.name()} NAME".`,
    EXIT.usage,
  );
}
