import { lastError, libc } from './libc.ts';
import { O_CLOEXEC } from './procfs.ts';

const pipe2 = libc('int pipe2(void *fds, int flags)');

export function openPipe(): { read: number; write: number } {
  const ends = new Int32Array(2);
  if (pipe2(ends, O_CLOEXEC) !== 0) throw new Error(`cannot create a pipe: ${lastError()}`);
  const [read = 0, write = 0] = ends;
  return { read, write };
}
