import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import type { Starter } from '../../core/after-reboot.ts';
import { attempt } from '../../core/failure.ts';
import { type StartLine, startLinesInCrontab, startLinesInUnit } from '../../core/start-lines.ts';
import { configPath, isSameConfig, type Location, locate } from '../../store/location.ts';
import { isSameFile } from '../../store/paths.ts';
import { isCronRunning } from './cron-daemon.ts';
import { readCrontab } from './crontab.ts';

/** The crontab lines and enabled units that are meant to start this project, each with what would keep it from that. */
export async function findStarters(location: Location): Promise<Starter[]> {
  const { username, homedir } = userInfo();
  const starters = (by: Starter['by'], startLines: StartLine[], faultOfAll: () => Starter['fault']): Starter[] =>
    startLines
      .filter(({ config }) => isSameConfig(location, attempt(() => configPath({ config })) ?? config))
      .map((startLine) => ({ by, fault: faultOf(startLine, location) ?? faultOfAll() }));

  const lines = [
    ...startLinesInCrontab(await readCrontab(location, username), homedir),
    // Cron passes over a file such as `shop.bak`.
    ...textsOf(['/etc/crontab', ...filesIn('/etc/cron.d', /^[\w-]+$/)]).flatMap((text) =>
      startLinesInCrontab(text, homedir, username),
    ),
  ];
  const inCron = starters('cron', lines, () => (isCronRunning() === false ? { kind: 'no cron' } : null));
  if (!existsSync('/run/systemd/system')) return inCron;
  return [
    ...inCron,
    ...starters('systemd', enabledIn('/etc/systemd/system'), () => null),
    ...starters('systemd', enabledIn(`${homedir}/.config/systemd/user`, homedir), () =>
      existsSync(`/var/lib/systemd/linger/${username}`) ? null : { kind: 'no linger' },
    ),
  ];
}

function faultOf({ command, programs, config, stateDir, env }: StartLine, location: Location): Starter['fault'] {
  const gone = programs.find((program) => !existsSync(program));
  if (gone !== undefined) return { kind: 'gone', path: gone };
  // Only the watchdog goes by what the state directory says. Another user's HOME is not known.
  if (command !== 'watchdog' || !(stateDir ?? env.HOME)) return null;
  const its = attempt(() => locate({ config, stateDir, env }).stateDir) ?? stateDir ?? '';
  return isSameFile(its, location.stateDir) ? null : { kind: 'other state', path: its };
}

function enabledIn(folder: string, home?: string): StartLine[] {
  const units = ['multi-user', 'default'].flatMap((target) =>
    filesIn(`${folder}/${target}.target.wants`, /\.service$/),
  );
  return textsOf(units).flatMap((text) => startLinesInUnit(text, home));
}

function filesIn(folder: string, pattern: RegExp): string[] {
  const names = attempt(() => readdirSync(folder)) ?? [];
  return names.filter((name) => pattern.test(name)).map((name) => `${folder}/${name}`);
}

/** Of those that mention us, which spares parsing the rest. */
function textsOf(files: readonly string[]): string[] {
  return files
    .map((file) => attempt(() => readFileSync(file, 'utf8')) ?? '')
    .filter((text) => text.includes('tsup-ervisor'));
}
