import { fchownSync, lstatSync, readdirSync, readlinkSync, type Stats } from 'node:fs';
import { dirname } from 'node:path';
import { foldersAbove } from '../core/paths.ts';
import type { Spec } from '../core/spec.ts';
import { whyHung } from '../os/mounts.ts';
import { unlessGone } from '../os/procfs.ts';

/** By path: the uid of all that write to a log, or root's where they differ. */
export function ownersOfLogs(specs: readonly Spec[], journalFile: string): Map<string, number> {
  const owners = new Map([[journalFile, 0]]);
  for (const { user, log } of specs) {
    const uid = user?.uid ?? 0;
    for (const path of [log.file, log.stderrFile ?? log.file])
      owners.set(path, (owners.get(path) ?? uid) === uid ? uid : 0);
  }
  return owners;
}

/** A folder with anything else in it may be closed to protect that. */
export function holdsOnlyLogs(folder: string): boolean {
  const names = whyHung(folder) ? null : unlessGone(() => readdirSync(folder));
  return names?.every((name) => /\.log(\.\d+)?$/.test(name)) ?? false;
}

/** Not to the user's group, which other users may be in. Only root can do this. */
export function giveLog(path: string, fd: number, stats: Stats, uid: number): void {
  // With root's group, another owner is our own earlier doing. Otherwise someone has arranged it, and it stays.
  if (stats.uid === uid || (uid === 0 && stats.gid !== 0) || !stats.isFile() || stats.nlink > 1) return;
  // Someone has closed it, with what it holds.
  if (uid !== 0 && stats.size > 0 && (stats.mode & 0o077) === 0) return;
  try {
    if (uid === 0 || !mayHaveSteered(uid, path, readlinkSync(`/proc/self/fd/${fd}`))) fchownSync(fd, uid, -1);
  } catch {
    // As on NFS with root_squash. The log is still written.
  }
}

/** A user who owns a folder on the way could put a symlink there, to be given a file in someone else's folder. */
function mayHaveSteered(uid: number, path: string, realPath: string): boolean {
  const isOwn = (folder: string): boolean => lstatSync(folder).uid === uid;
  return realPath !== path && !isOwn(dirname(realPath)) && foldersAbove(path).some(isOwn);
}
