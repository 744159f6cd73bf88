import { existsSync, lstatSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt, EXIT, Failure } from '../core/failure.ts';
import { foldersAbove } from '../core/paths.ts';
import { isSameFile, logicalPath, realPath } from './paths.ts';

export const CONFIG_NAME = 'supervisor.yaml';
export const OTHER_CONFIG_NAME = 'supervisor.yml';

/** A folder stands for the config in it, which need not exist. */
export function configAt(spelled: string): string {
  const path = logicalPath(spelled);
  return attempt(() => statSync(path).isDirectory()) ? configIn(path) : path;
}

export function configIn(folder: string): string {
  const [usual, other] = [join(folder, CONFIG_NAME), join(folder, OTHER_CONFIG_NAME)];
  if (!existsSync(other)) return usual;
  if (!existsSync(usual)) return other;
  if (isSameFile(usual, other)) return usual;
  throw new Failure(
    `${folder} has both ${CONFIG_NAME} and ${OTHER_CONFIG_NAME}. Remove one, or name one with -c.`,
    EXIT.usage,
  );
}

/**
 * The nearest config in or above the current folder. One that is gone counts while `isRunning`, or a `stop` meant for
 * it would reach the project around it.
 */
export function nearestConfig(isRunning: (file: string) => boolean): string | undefined {
  const here = logicalPath('.');
  for (const folder of foldersToSearch(here)) {
    const files = [CONFIG_NAME, OTHER_CONFIG_NAME].map((name) => join(folder, name));
    const present = files.find((file) => attempt(() => lstatSync(file)));
    if (present && folder !== here) assertTrusted(present);
    const found = present ? configIn(folder) : files.find(isRunning);
    if (found) return found;
  }
  return undefined;
}

/**
 * The real folders first, spelled as the shell does so that `current/` stays `current/`. Then those that only the shell's
 * path has, which lead back from a release's link to shared storage.
 */
function* foldersToSearch(here: string): Generator<string> {
  yield here;
  const upFrom = (folder: string): string[] => [...foldersAbove(folder).reverse(), '/'];
  const spelled = upFrom(here);
  const spellings = new Map(spelled.map((folder) => [realPath(folder), folder]));
  yield* new Set([...upFrom(realPath(here) ?? here).map((real) => spellings.get(real) ?? real), ...spelled]);
}

/** A config runs commands, and anyone can leave one in a folder such as /tmp. */
function assertTrusted(file: string): void {
  const [own, { SUDO_UID }] = [process.geteuid?.() ?? 0, process.env];
  const trusted = [own, 0, ...(own === 0 && SUDO_UID ? [Number(SUDO_UID)] : [])];
  const parts = [statSync(dirname(file)), lstatSync(file), attempt(() => statSync(file))];
  const stranger = parts.find((part) => part && !trusted.includes(part.uid));
  if (stranger)
    throw new Failure(
      `${file} was not used, as it or its folder belongs to another user (uid ${stranger.uid}). If you trust it, name it with -c.`,
      EXIT.usage,
    );
}
