import { closeSync, fchownSync, openSync } from 'node:fs';
import { fcntl, lastError, libc } from './libc.ts';
import { O_CLOEXEC } from './procfs.ts';

const pipe2 = libc('int pipe2(void *fds, int flags)');
export const F_SETPIPE_SZ = 1031;

export function openPipe(): { read: number; write: number } {
  const ends = new Int32Array(2);
  if (pipe2(ends, O_CLOEXEC) !== 0) throw new Error(`cannot create a pipe: ${lastError()}`);
  const [read = 0, write = 0] = ends;
  return { read, write };
}

/**
 * Lends `use` a descriptor that never has input and never ends. It is both ends of one pipe, so whoever inherits it
 * depends on no other process, and it goes with them. The owner can open it again as /dev/stdin.
 */
export function withEndlessInput<Result>(
  owner: { uid: number; gid: number } | null,
  use: (fd: number) => Result,
): Result {
  const { read, write } = openPipe();
  const opened = [read, write];
  try {
    const fd = openSync(`/proc/self/fd/${read}`, 'r+');
    opened.push(fd);
    // Pipes count against a quota that the logs need.
    fcntl(fd, F_SETPIPE_SZ, 1);
    if (owner && process.geteuid?.() === 0) fchownSync(fd, owner.uid, owner.gid);
    return use(fd);
  } finally {
    for (const fd of opened) closeSync(fd);
  }
}
