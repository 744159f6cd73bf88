import { delimiter, dirname, join } from 'node:path';
import type { Definition } from '../core/definition.ts';
import { foldersAbove } from '../core/paths.ts';
import { oncePerBurst } from '../os/burst.ts';
import { DEFAULT_PATH, statOf } from './runnable.ts';

const STICKY = 0o1000;
const BIN = 'node_modules/.bin';

/** `path` behind the `node_modules/.bin` of the release, the working folder and the folders above, as npm has it. */
export function withPackagePrograms(
  { spec, release, folders: [cwd] }: Definition,
  path: string | undefined,
): string | undefined {
  const own = [release, cwd].flatMap((folder) => folder ?? []);
  const folders = [...new Set([...own.flatMap((start) => foldersAbove(`${start}/`).reverse()), '/'])];
  const isTrusted = (uid: number): boolean =>
    [0, process.geteuid?.(), spec.user?.uid].includes(uid) || own.some((folder) => statOf(folder)?.uid === uid);
  const bins = folders
    .filter((folder) => hasPackages(folder) && (own.includes(folder) || ownersOf(folder).every(isTrusted)))
    .map((folder) => join(folder, BIN));
  return bins.length === 0 ? path : [...bins, path ?? DEFAULT_PATH].join(delimiter);
}

const hasPackages = oncePerBurst((folder): boolean => {
  // The command itself may be about to install them.
  if (folder.includes(delimiter) || !['node_modules', 'package.json'].some((name) => statOf(join(folder, name))))
    return false;
  // In a folder such as /tmp, anyone could have put a program there.
  return ((statOf(folder)?.mode ?? STICKY) & STICKY) === 0;
});

/** Each of them could put a program on the worker's PATH. */
function ownersOf(folder: string): number[] {
  return ['.', dirname(BIN), BIN].flatMap((name) => statOf(join(folder, name))?.uid ?? []);
}
