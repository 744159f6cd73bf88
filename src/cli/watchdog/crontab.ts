import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { cronCommand, withCronLine } from '../../core/cron-line.ts';
import { attempt, codeOf, EXIT, Failure } from '../../core/failure.ts';
import { startLinesInCrontab } from '../../core/start-lines.ts';
import { asBytes } from '../../logs/stamp.ts';
import { isSameConfig, type Location, privateDir } from '../../store/location.ts';
import { ownCommand } from './own-command.ts';

/** Where the crons keep users' crontabs. Only root may look inside, but anyone can see that one has changed. */
const SPOOLS = [
  '/var/spool/cron/crontabs',
  '/var/spool/cron/tabs',
  '/var/spool/cron',
  '/var/spool/fcron',
  '/etc/crontabs',
];

/** It takes nothing from the crontab's variables. `project` is the arguments that name the project. */
export function crontabLine(project: readonly string[]): string {
  // HOME rather than the state directory that it leads to today: the line must find whichever a plain `stop` finds.
  // Through env, as the crontab's SHELL may not know `NAME=value command`.
  const words = [...ownCommand(), 'watchdog', ...project];
  if ([homedir(), ...words].some((word) => /[\n\r]/.test(word)))
    throw new Failure('a crontab line cannot hold a path with a line break in it', EXIT.usage);
  if (process.execPath.includes('='))
    throw new Failure('a crontab line cannot run a Node that has "=" in its path', EXIT.usage);
  return `* * * * * /usr/bin/env HOME=${cronCommand([homedir()])} TSUP_ERVISOR_STATE_DIR= ${cronCommand(words)}`;
}

/** Sets or removes this config's line, however an earlier one spelled it. False if the crontab was already as wanted. */
export async function editCrontab(location: Location, line: string | null): Promise<boolean> {
  const before = await crontab('-l');
  if (before === null)
    throw new Failure(
      'there is no "crontab" program. Install cron, or see "watchdog --print" and "watchdog --systemd".',
    );
  const signatureOf = (config: string): string => asBytes(cronCommand(['watchdog', '-c', config]));
  const after = startLinesInCrontab(asText(before), '/')
    .filter(({ config }) => config !== location.configFile && isSameConfig(location, config))
    .reduce(
      (text, { config }) => withCronLine(text, signatureOf(config), null),
      withCronLine(before, signatureOf(location.configFile), line && asBytes(line)),
    );
  if (after !== before) await crontab('-', after);
  attempt(() => rmSync(copyPath(location)));
  return after !== before;
}

/** Running `crontab` would add a fifth to the time of `status`, so a copy serves until a crontab changes. */
export async function readCrontab(location: Location, user: string): Promise<string> {
  const changedAt = (path: string) => attempt(() => statSync(path, { throwIfNoEntry: false })?.ctimeMs);
  const stamp = [process.env.PATH, ...SPOOLS.flatMap((spool) => [spool, `${spool}/${user}`]).map(changedAt)].join();
  const copy = attempt(() => JSON.parse(readFileSync(copyPath(location), 'utf8')));
  if (copy?.stamp === stamp) return copy.text;
  const text = asText((await crontab('-l')) ?? '');
  attempt(() => writeFileSync(copyPath(location), JSON.stringify({ stamp, text }), { mode: 0o600 }));
  return text;
}

function copyPath({ stateDir }: Location): string {
  return join(privateDir(stateDir), 'crontab.json');
}

function asText(bytes: string): string {
  return Buffer.from(bytes, 'latin1').toString();
}

/** As bytes, so that other lines come back exactly as they were, whatever their encoding. Null without the program. */
async function crontab(argument: string, input = ''): Promise<string | null> {
  const { spawnSync } = await import('node:child_process');
  const { error, status, stdout, stderr } = spawnSync('crontab', [argument], {
    input: Buffer.from(input, 'latin1'),
    env: { ...process.env, LC_ALL: 'C' },
    maxBuffer: 2 ** 26,
  });
  if (codeOf(error) === 'ENOENT') return null;
  if (status === 0) return stdout.toString('latin1');
  if (argument === '-l' && /no crontab|No such file/.test(String(stderr))) return '';
  throw new Failure(`"crontab ${argument}" failed, and nothing was changed: ${String(stderr || error).trim()}`);
}
