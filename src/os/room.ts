import { closeSync, openSync, statfsSync, unlinkSync, writeSync } from 'node:fs';
import { join } from 'node:path';

/** More than a block: a short line may fit in a file's last one while the disk is full. */
const PROBE_BYTES = 64 * 1024;

/** It tries a write where it may, as the count of free blocks knows nothing of quotas. */
export function hasRoom(folder: string): boolean {
  const path = join(folder, `.tsup-ervisor-probe-${process.pid}`);
  let fd: number | undefined;
  try {
    fd = openSync(path, 'wx', 0o600);
    unlinkSync(path);
    return writeSync(fd, Buffer.alloc(PROBE_BYTES)) === PROBE_BYTES;
  } catch (error) {
    if (!/^(EACCES|EPERM|EEXIST)$/.test((error as NodeJS.ErrnoException).code ?? '')) return false;
    const { bavail, bsize } = statfsSync(folder);
    return bavail * bsize >= PROBE_BYTES;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
