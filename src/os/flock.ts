import { lastError, libc } from './libc.ts';
import { findLockHolders } from './procfs.ts';

const flock = libc('int flock(int fd, int operation)');
const [SHARED, EXCLUSIVE, WITHOUT_WAITING] = [1, 2, 4];

/**
 * False if another process has the lock. It lasts until the descriptor is closed, and Node opens files
 * close-on-exec, so no worker inherits it. Throws if the file system cannot lock.
 */
export function tryLock(fd: number, path: string): boolean {
  if (flock(fd, EXCLUSIVE | WITHOUT_WAITING) === 0) return true;
  let code = lastError();
  if (code === 'EBADF') {
    // NFS gives only a shared lock on a file that is open for reading, so we look for other holders ourselves.
    // That needs no right to write, and hosts that share one config can each still run it.
    if (flock(fd, SHARED | WITHOUT_WAITING) === 0) return findLockHolders(path).every((pid) => pid === process.pid);
    code = lastError();
  }
  if (code === 'EAGAIN') return false;
  throw new Error(
    `cannot lock ${path} (${code}), so a second supervisor could start. Keep it on a file system with flock; for NFS, start its lock service or mount with local_lock=flock.`,
  );
}
