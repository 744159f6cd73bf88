import { appendFileSync, linkSync, renameSync, statSync, writeFileSync } from 'node:fs';

// A full disk must not keep the supervisor from recording what it has done. So beside a file stand two spares, whose
// blocks are allocated already. They are overwritten in turn, and the one just written is linked into the file's place.

/** For the definitions and environment of a deploy, which are stored beside the old ones. */
const HEADROOM_BYTES = 32 * 1024;

const sparesOf = (path: string): string[] => [`${path}.spare1`, `${path}.spare2`];

/** Lets the spares grow with a file that now has `bytes`. */
export function reserveRoom(path: string, bytes: number): void {
  for (const spare of sparesOf(path)) {
    const size = statSync(spare, { throwIfNoEntry: false })?.size ?? 0;
    if (size < 2 * bytes + HEADROOM_BYTES)
      appendFileSync(spare, Buffer.alloc(3 * bytes + 2 * HEADROOM_BYTES - size, ' '), { mode: 0o600 });
  }
}

/** Replaces a JSON file without asking the disk for room. False if no spare is large enough. */
export function writeToSpare(path: string, temporary: string, json: string, flush: boolean): boolean {
  for (const spare of sparesOf(path)) {
    const stats = statSync(spare, { throwIfNoEntry: false });
    if (stats?.nlink !== 1 || stats.size < Buffer.byteLength(json)) continue;
    const padded = Buffer.alloc(stats.size, ' ');
    padded.write(json);
    writeFileSync(spare, padded, { flag: 'r+', flush });
    linkSync(spare, temporary);
    renameSync(temporary, path);
    return true;
  }
  return false;
}
