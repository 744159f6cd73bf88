import { closeSync, constants, fstatSync, lstatSync, openSync } from 'node:fs';
import { codeOf } from '../../core/failure.ts';
import { rotatedPath } from '../log-file.ts';

/** One file of a log. It is held open, so that neither a rename nor the reuse of its inode can mislead. */
export interface Segment {
  readonly fd: number;
  readonly inode: number;
  /** The first byte that has not been read or skipped. It begins a line. */
  start: number;
  end: number;
  modifiedMs: number;
  /** When the file before it was last written. */
  olderModifiedMs: number;
}

// As in writing, no symlink is followed: a worker's user may own the folder while we are root.
const OPEN_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
/** A rotation in progress leaves one number out. */
const MOST_MISSING = 1;

/** Opens the files of a log that came after `known`, oldest first. `mayHaveGap`: rotation has outrun us. */
export function openNewer(path: string, known: Segment | undefined): { newer: Segment[]; mayHaveGap: boolean } {
  for (;;) {
    const current = inodeAt(path);
    if (known && current === known.inode) return { newer: [], mayHaveGap: false };
    const { found, metKnown } = openByAge(path, known);
    // Files that moved during the walk may have been met in the wrong order.
    if (inodeAt(path) !== current) {
      closeAll(found);
      continue;
    }
    const knownMs = known ? fstatSync(known.fd).mtimeMs : 0;
    for (const [index, segment] of found.entries()) segment.olderModifiedMs = found[index + 1]?.modifiedMs ?? knownMs;
    if (!known || metKnown) return { newer: found.reverse(), mayHaveGap: false };
    // Ours was rotated out, or someone removed it. Only in the first case are the numbered files new.
    // File times are coarse, so a burst leaves new files with the same time as ours.
    const newer = found.filter(
      ({ inode, modifiedMs }) => inode === current || (modifiedMs >= knownMs && modifiedMs > known.olderModifiedMs),
    );
    closeAll(found.filter((segment) => !newer.includes(segment)));
    return { newer: newer.reverse(), mayHaveGap: newer.some(({ inode }) => inode !== current) };
  }
}

export function measure(segment: Segment): void {
  const { size, mtimeMs } = fstatSync(segment.fd);
  // Truncated, as by logrotate's copytruncate.
  if (size < segment.start) segment.start = 0;
  segment.end = size;
  segment.modifiedMs = mtimeMs;
}

export function closeAll(segments: readonly Segment[]): void {
  for (const { fd } of segments) closeSync(fd);
}

/** Newest first: rotation moves files to higher numbers, so one during the walk makes us miss none. */
function openByAge(path: string, known: Segment | undefined): { found: Segment[]; metKnown: boolean } {
  const found: Segment[] = [];
  try {
    for (let age = 0, missing = 0; missing <= MOST_MISSING; age += 1) {
      const segment = openSegment(rotatedPath(path, age));
      missing = segment ? 0 : missing + 1;
      if (!segment) continue;
      const metKnown = segment.inode === known?.inode;
      if (metKnown || segment.inode === found.at(-1)?.inode) closeSync(segment.fd);
      else found.push(segment);
      if (metKnown) return { found, metKnown };
    }
    return { found, metKnown: false };
  } catch (error) {
    closeAll(found);
    throw error;
  }
}

function openSegment(path: string): Segment | null {
  if (inodeAt(path) === undefined) return null;
  try {
    const fd = openSync(path, OPEN_FLAGS);
    const { ino, size, mtimeMs } = fstatSync(fd);
    return { fd, inode: ino, start: 0, end: size, modifiedMs: mtimeMs, olderModifiedMs: 0 };
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return null;
    throw error;
  }
}

/** Of a regular file only: reading a FIFO would take lines from whoever it is meant for. */
function inodeAt(path: string): number | undefined {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return stats?.isFile() ? stats.ino : undefined;
}
