import { Command } from 'commander';
import { version } from '../../package.json';
import { addApplyCommand } from './commands/apply.ts';
import { addCheckCommand } from './commands/check.ts';
import { addCompletionCommands } from './commands/completion.ts';
import { addHostsCommand } from './commands/hosts.ts';
import { addImportCommand } from './commands/import.ts';
import { addInitCommand } from './commands/init.ts';
import { addLogsCommand } from './commands/logs.ts';
import { addMetricsCommand } from './commands/metrics.ts';
import { addPauseCommands } from './commands/pause.ts';
import { addQueueCommands } from './commands/queue.ts';
import { addReloadCommand } from './commands/reload.ts';
import { addRestartCommand } from './commands/restart.ts';
import { addRunCommand } from './commands/run.ts';
import { addScaleCommand } from './commands/scale.ts';
import { addSignalCommand } from './commands/signal.ts';
import { addStartCommand } from './commands/start.ts';
import { addStatusCommand } from './commands/status.ts';
import { addStopCommand } from './commands/stop.ts';
import { addTopCommand } from './commands/top.ts';
import { addWatchdogCommand } from './commands/watchdog.ts';
import { addWhyCommand } from './commands/why.ts';
import { examples } from './context.ts';

const COMMANDS = [
  addInitCommand,
  addCheckCommand,
  addStartCommand,
  addStopCommand,
  addRestartCommand,
  addScaleCommand,
  addPauseCommands,
  addReloadCommand,
  addApplyCommand,
  addStatusCommand,
  addLogsCommand,
  addWhyCommand,
  addTopCommand,
  addSignalCommand,
  addRunCommand,
  addWatchdogCommand,
  addMetricsCommand,
  addHostsCommand,
  addImportCommand,
  addQueueCommands,
];

export function createProgram(): Command {
  const program = new Command('tsup-ervisor')
    .description('Keeps background workers running, and lets each finish its job before it exits.')
    .version(version)
    .option('-c, --config <file>', 'the config, or its folder (default: ./supervisor.yaml)')
    .option('--state-dir <dir>', 'where state and logs live (default: under ~/.local/state/tsup-ervisor)')
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError('(add --help for usage)')
    .exitOverride()
    .addHelpText(
      'after',
      `${examples(
        'init                 write a supervisor.yaml',
        'start -d             run its workers in the background',
        'watchdog --install   let cron bring them back after a crash or reboot',
        'reload               apply an edit or a new release',
        'why orders           find out why a worker keeps ending',
      )}\n\nExit codes: 0 done, 1 failed, 2 bad usage or config, 3 not running.`,
    );
  for (const add of COMMANDS) add(program);
  addCompletionCommands(program);
  return program;
}
