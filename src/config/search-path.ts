import { delimiter, join } from 'node:path';
import type { Definition } from '../core/definition.ts';
import { foldersAbove } from '../core/paths.ts';
import { DEFAULT_PATH, statOf } from './runnable.ts';

const STICKY = 0o1000;

/** `path` behind the `node_modules/.bin` of the release, the working folder and the folders above, as npm has it. */
export function withPackagePrograms(
  { release, folders: [cwd] }: Definition,
  path: string | undefined,
): string | undefined {
  const folders = [release, cwd].flatMap((start) => (start ? foldersAbove(`${start}/`).reverse() : []));
  const bins = [...new Set([...folders, '/'])].filter(hasPackages).map((folder) => join(folder, 'node_modules/.bin'));
  return bins.length === 0 ? path : [...bins, path ?? DEFAULT_PATH].join(delimiter);
}

function hasPackages(folder: string): boolean {
  // The command itself may be about to install them.
  if (folder.includes(delimiter) || !['node_modules', 'package.json'].some((name) => statOf(join(folder, name))))
    return false;
  // In a folder such as /tmp, anyone could have put a program there.
  return ((statOf(folder)?.mode ?? STICKY) & STICKY) === 0;
}
