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
import { addWebCommand } from './commands/web.ts';
import { addWhyCommand } from './commands/why.ts';
import { examples } from './context.ts';
import { withPointer } from './pointers.ts';
import { write } from './print.ts';

/** By their headings in the help. */
const COMMANDS: Readonly<Record<string, Readonly<Record<string, (program: Command) => void>>>> = {
  'Set up:': {
    init: addInitCommand,
    add: addAddCommand,
    import: addImportCommand,
    check: addCheckCommand,
    watchdog: addWatchdogCommand,
    completion: addCompletionCommands,
  },
  'Start and stop:': {
    start: addStartCommand,
    stop: addStopCommand,
    restart: addRestartCommand,
    scale: addScaleCommand,
    pause: addPauseCommands,
  },
  'Deploy:': { reload: addReloadCommand, apply: addApplyCommand },
  'Look:': {
    status: addStatusCommand,
    top: addTopCommand,
    web: addWebCommand,
    logs: addLogsCommand,
    why: addWhyCommand,
    show: addShowCommand,
    list: addListCommand,
    hosts: addHostsCommand,
    metrics: addMetricsCommand,
  },
  'Do by hand:': { run: addRunCommand, exec: addExecCommand, signal: addSignalCommand, queue: addQueueCommands },
};

/** Declaring all commands takes milliseconds, so where `firstWord` is one of them, it is the only one. */
export function createProgram(firstWord = ''): Command {
  const program: Command = new Command('tsup-ervisor')
    .description('Keeps background workers running, and lets each finish its job before it exits.')
    .version(version)
    .option(
      '-c, --config <file>',
      'the config, or its folder (default: $TSUP_ERVISOR_CONFIG, or the nearest supervisor.yaml)',
    )
    .option('--state-dir <dir>', 'where state and logs live (default: under ~/.local/state/tsup-ervisor)')
    .configureHelp({ showGlobalOptions: true, subcommandTerm })
    .showHelpAfterError('(add --help for usage)')
    .configureOutput({
      writeOut: (text) => write(process.stdout, text),
      outputError: (error, writeError) => writeError(withPointer(error, program.args)),
    })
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
  const only = Object.values(COMMANDS).find((commands) => Object.hasOwn(commands, firstWord))?.[firstWord];
  if (only) {
    only(program);
    return program;
  }
  for (const [heading, commands] of Object.entries(COMMANDS)) {
    program.commandsGroup(heading);
    for (const add of Object.values(commands)) add(program);
  }
  return program.commandsGroup('Help:').helpCommand('help [command]', 'show the flags and examples of a command');
}

/** The main list has names alone, so that each summary fits on its line. */
function subcommandTerm(command: Command): string {
  return command.parent?.parent ? new Help().subcommandTerm(command) : command.name();
}
