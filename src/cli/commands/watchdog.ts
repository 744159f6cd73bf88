import { type Command, Option } from 'commander';
import { assertLinux } from '../../client/client.ts';
import { lastSetup } from '../../client/setup.ts';
import { plainText } from '../../core/text.ts';
import { clientOf, examples, locationOf } from '../context.ts';
import { print } from '../print.ts';
import { crontabLine, editCrontab } from '../watchdog/crontab.ts';
import { revive } from '../watchdog/revive.ts';

export function addWatchdogCommand(program: Command): void {
  program
    .command('watchdog')
    .summary('for crontab: bring the supervisor back if it has died')
    .description(
      'Silent if the supervisor is running or was stopped on purpose. Otherwise start it in the background, with the environment of the last start; it adopts the workers that have survived.',
    )
    .addOption(new Option('--install', "add this config's line to your crontab").conflicts(['remove', 'print']))
    .addOption(new Option('--remove', 'take the line out again').conflicts('print'))
    .option('--print', 'only print the line')
    .addHelpText('after', examples('watchdog --install', 'watchdog --print -c /srv/shop/current/supervisor.yaml'))
    .action(async (flags: { install?: true; remove?: true; print?: true }, command: Command) => {
      assertLinux();
      const location = locationOf(command);
      const isChosen = Boolean(command.optsWithGlobals().stateDir || process.env.TSUP_ERVISOR_STATE_DIR);
      if (flags.remove) {
        print(
          (await editCrontab(location.configFile, null))
            ? 'removed the watchdog from your crontab'
            : 'your crontab has no watchdog for this config',
        );
      } else if (flags.install || flags.print) {
        // A line for a mistyped path would fail every minute, unseen.
        await lastSetup(location);
        const line = crontabLine(location, isChosen);
        if (flags.install)
          print(
            (await editCrontab(location.configFile, line)) ? 'installed in your crontab:' : 'already in your crontab:',
          );
        print(plainText(line));
      } else {
        await revive(() => clientOf(command));
      }
    });
}
