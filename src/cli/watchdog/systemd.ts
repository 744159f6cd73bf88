import { readFileSync } from 'node:fs';
import { homedir, userInfo } from 'node:os';
import { freshSetup, ownEnvironment } from '../../client/setup.ts';
import { systemdUnit } from '../../core/systemd-unit.ts';
import { variablesNamedIn } from '../../core/text.ts';
import type { Location } from '../../store/location.ts';
import { loadSetup } from '../../store/setup.ts';
import { print, warn } from '../print.ts';
import { ownCommand } from './own-command.ts';
import { findStarters } from './starters.ts';

/** Anyone can read a unit, so it gets only these of the last start's variables. */
const COPIED = ['PATH', 'LANG', 'LC_ALL', 'TZ', 'NODE_ENV'];
const SET_BY_SYSTEMD = ['USER', 'LOGNAME', 'SHELL'];

/** Prints the unit, and on stderr what it cannot do for the user. */
export async function printUnit(location: Location, project: readonly string[], isForUser: boolean): Promise<void> {
  const last = loadSetup(location.stateDir) ?? ownEnvironment(location);
  const { config, env, umask } = await freshSetup(location, {
    ...last,
    env: { ...ownEnvironment(location).env, ...last.env },
  });
  const copied = Object.fromEntries(Object.entries(env).filter(([name]) => COPIED.includes(name)));
  // HOME leads to the state directory that commands find.
  const own = { HOME: homedir(), ...copied };
  print(
    systemdUnit({
      config,
      program: ownCommand(),
      project,
      env: own,
      umask,
      user: isForUser ? null : userInfo().username,
    }),
  );

  const named = Object.keys(config.sources).flatMap((file) => variablesNamedIn(readFileSync(file, 'utf8')));
  const left = [...new Set(named)].filter((name) => name in env && !(name in own) && !SET_BY_SYSTEMD.includes(name));
  if (left.length > 0)
    warn(
      `the config uses ${left.join(', ')}, which the unit does not set. Move that to an env_file, or add an EnvironmentFile= to the unit.`,
      'warning:',
    );
  if ((await findStarters(location).catch(() => [])).some(({ by }) => by === 'cron'))
    warn(
      'cron starts this project too, and would undo a "systemctl stop". See "tsup-ervisor watchdog --remove".',
      'warning:',
    );
}
