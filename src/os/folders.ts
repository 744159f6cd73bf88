import { closeSync, constants, fchmodSync, fstatSync, mkdirSync, openSync } from 'node:fs';
import { dirname } from 'node:path';

const SEARCH_BY_ALL = 0o011;

/**
 * With its parents. Root's let everyone pass through, whatever the umask, as the log of a worker with another user may
 * lie below. Nobody else can list them.
 */
export function makeFolder(path: string, mode: number): void {
  const first = mkdirSync(path, { recursive: true, mode });
  if (first === undefined || process.geteuid?.() !== 0) return;
  for (let folder = path; folder.length >= first.length; folder = dirname(folder)) letAllPass(folder);
}

/** Only if it is our own, and no symlink. */
export function letAllPass(folder: string): void {
  try {
    const fd = openSync(folder, constants.O_DIRECTORY | constants.O_NOFOLLOW);
    try {
      const { uid, mode } = fstatSync(fd);
      if (uid === process.geteuid?.()) fchmodSync(fd, mode | SEARCH_BY_ALL);
    } finally {
      closeSync(fd);
    }
  } catch {
    // Some file systems have no modes.
  }
}
