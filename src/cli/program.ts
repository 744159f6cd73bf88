import { Command, Help } from 'commander';
import { version } from '../../package.json';
import { addAddCommand } from './commands/add.ts';
import { addApplyCommand } from './commands/apply.ts';
import { addCheckCommand } from './commands/check.ts';
import { addCompletionCommands } from './commands/completion.ts';
import { addExecCommand } from './commands/exec.ts';
import { addHostsCommand } from './commands/hosts.ts';
import { addImportCommand } from './commands/import.ts';
import { addInitCommand } from './commands/init.ts';
import { addListCommand } from './commands/list.ts';
import { addLogsCommand } from './commands/logs.ts';
import { addMetricsCommand } from './commands/metrics.ts';
import { addPauseCommands } from './commands/pause.ts';
import { addQueueCommands } from './commands/queue.ts';
import { addReloadCommand } from './commands/reload.ts';
import { addRestartCommand } from './commands/restart.ts';
import { addRunCommand } from './commands/run.ts';
import { addScaleCommand } from './commands/scale.ts';
import { addShowCommand } from './commands/show.ts';
import { addSignalCommand } from './commands/signal.ts';
import { addStartCommand } from './commands/start.ts';
import { addStatusCommand } from './commands/status.ts';
import { addStopCommand } from './commands/stop.ts';
import { addTopCommand } from './commands/top.ts';
import { addWatchdogCommand } from './commands/watchdog.ts';
import { addWhyCommand } from './commands/why.ts';
import { examples } from './context.ts';
import { withPointer } from './pointers.ts';

/** By their headings in the help. */
const COMMANDS: Readonly<Record<string, readonly ((program: Command) => void)[]>> = {
  'Set up:': [
    addInitCommand,
    addAddCommand,
    addImportCommand,
    addCheckCommand,
    addWatchdogCommand,
    addCompletionCommands,
  ],
  'Start and stop:': [addStartCommand, addStopCommand, addRestartCommand, addScaleCommand, addPauseCommands],
  'Deploy:': [addReloadCommand, addApplyCommand],
  'Look:': [
    addStatusCommand,
    addTopCommand,
    addLogsCommand,
    addWhyCommand,
    addShowCommand,
    addListCommand,
    addHostsCommand,
    addMetricsCommand,
  ],
  'Do by hand:': [addRunCommand, addExecCommand, addSignalCommand, addQueueCommands],
};

export function createProgram(): Command {
  const program = new Command('tsup-ervisor')
    .description('Keeps background workers running, and lets each finish its job before it exits.')
    .version(version)
    .option(
      '-c, --config <file>',
      'the config, or its folder (default: $TSUP_ERVISOR_CONFIG, or the nearest supervisor.yaml)',
    )
    .option('--state-dir <dir>', 'where state and logs live (default: under ~/.local/state/tsup-ervisor)')
    .configureHelp({ showGlobalOptions: true, subcommandTerm })
    .showHelpAfterError('(add --help for usage)')
    .configureOutput({ outputError: (error, write) => write(withPointer(error)) })
    .exitOverride()
    .addHelpText(
      'after',
      `${examples(
        'init                 write a supervisor.yaml',
        'start -d             run its workers in the background',
        'watchdog --install   let cron bring them back after a crash or reboot',
        'reload               apply an edit or a new release',
        'why orders           find out why a worker keeps ending',
      )}\n\nA name is a worker or job, an instance (orders.2), a pattern ('mail-*') or all.\nExit codes: 0 done, 1 failed, 2 bad usage or config, 3 not running.`,
    );
  for (const [heading, commands] of Object.entries(COMMANDS)) {
    program.commandsGroup(heading);
    for (const add of commands) add(program);
  }
  return program.commandsGroup('Help:').helpCommand('help [command]', 'show the flags and examples of a command');
}

/** The main list has names alone, so that each summary fits on its line. */
function subcommandTerm(command: Command): string {
  return command.parent?.parent ? new Help().subcommandTerm(command) : command.name();
}
