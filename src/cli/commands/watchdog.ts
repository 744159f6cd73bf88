import { type Command, Option } from 'commander';
import { assertLinux } from '../../client/client.ts';
import { lastSetup } from '../../client/setup.ts';
import { EXIT, Failure } from '../../core/failure.ts';
import { plainText } from '../../core/text.ts';
import { assertOurs, findHolder } from '../../store/holder.ts';
import type { Location } from '../../store/location.ts';
import { clientOf, examples, locationOf } from '../context.ts';
import { print, warn } from '../print.ts';
import { isCronRunning } from '../watchdog/cron-daemon.ts';
import { crontabLine, editCrontab } from '../watchdog/crontab.ts';
import { revive } from '../watchdog/revive.ts';
import { printUnit } from '../watchdog/systemd.ts';

type Flags = Partial<Record<'install' | 'remove' | 'print' | 'systemd' | 'user' | 'system', true>>;

export function addWatchdogCommand(program: Command): void {
  program
    .command('watchdog')
    .summary('come back after a crash or reboot, by cron or systemd')
    .description(
      'Silent if the supervisor is running or was stopped on purpose. Otherwise start it in the background, with the environment of the last start; it adopts the workers that have survived.',
    )
    .addOption(new Option('--install', "add this config's line to your crontab").conflicts(['remove', 'print']))
    .addOption(new Option('--remove', 'take the line out again').conflicts('print'))
    .option('--print', 'only print the line')
    .addOption(
      new Option('--systemd', 'print a systemd unit, to use in place of cron').conflicts(['install', 'remove']),
    )
    .option('--system', 'with --systemd: a unit of the system, which runs as you (the default)')
    .addOption(new Option('--user', 'with --systemd: a unit for "systemctl --user"').conflicts('system'))
    .addHelpText(
      'after',
      examples(
        'watchdog --install',
        'watchdog --print -c /srv/shop/current/supervisor.yaml',
        'watchdog --systemd --user',
      ),
    )
    .action(async (flags: Flags, command: Command) => {
      assertLinux();
      const location = locationOf(command);
      const isChosen = command.optsWithGlobals().stateDir || process.env.TSUP_ERVISOR_STATE_DIR;
      const project = ['-c', location.configFile, ...(isChosen ? ['--state-dir', location.stateDir] : [])];
      if (flags.systemd) {
        await printUnit(location, project, flags.user ?? false);
      } else if (flags.user || flags.system) {
        throw new Failure('--user and --system go with --systemd', EXIT.usage);
      } else if (flags.remove) {
        const wasThere = await editCrontab(location, null);
        print(wasThere ? 'removed the watchdog from your crontab' : 'your crontab has no watchdog for this config');
      } else if (flags.install || flags.print) {
        // A line for a mistyped path would fail every minute, unseen.
        await lastSetup(location);
        if (flags.install) await install(location, crontabLine(project));
        else print(plainText(crontabLine(project)));
      } else {
        await revive(() => clientOf(command));
      }
    });
}

async function install(location: Location, line: string): Promise<void> {
  // The line would not see the `stop` of another user's supervisor, or of one with another state directory.
  assertOurs(findHolder(location));
  print((await editCrontab(location, line)) ? 'installed in your crontab:' : 'already in your crontab:');
  print(plainText(line));
  const isRunning = isCronRunning();
  if (isRunning === false)
    warn(
      'no cron daemon is running, so nothing runs this line. Start and enable cron, or see "watchdog --systemd".',
      'warning:',
    );
  if (isRunning === null) warn("cannot tell whether cron is running, as /proc hides other users' processes.", 'note:');
}
