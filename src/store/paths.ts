import { readlinkSync, realpathSync } from 'node:fs';
import { isAbsolute, resolve } from 'node:path';
import { attempt } from '../core/failure.ts';

/** Absolute by way of `$PWD` where that leads to this folder, so that `current/` stays `current/`. */
export function logicalPath(path: string): string {
  if (isAbsolute(path)) return resolve(path);
  const { PWD = '' } = process.env;
  // Only /proc still knows a folder that was deleted, as old releases are.
  const cwd =
    attempt(() => process.cwd()) ?? attempt(() => readlinkSync('/proc/self/cwd').replace(/ \(deleted\)$/, ''));
  return resolve(cwd === undefined || (isAbsolute(PWD) && realPath(PWD) === cwd) ? PWD : cwd, path);
}

export function isSameFile(one: string, other: string): boolean {
  return one === other || (realPath(one) ?? one) === (realPath(other) ?? other);
}

export function realPath(path: string): string | undefined {
  return attempt(() => realpathSync.native(path));
}
