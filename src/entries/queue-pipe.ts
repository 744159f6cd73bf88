import type { ChildProcess } from 'node:child_process';
import { sparingNodeChildren, startReaping, takeChild, type WaitStatus } from '../os/children.ts';
import { libc } from '../os/libc.ts';

export { killThoseIgnoringTerm } from '../os/leftovers.ts';
export { openPipe } from '../os/pipe.ts';

startReaping();
// For good: the guard, and whatever a preloaded module starts, stay Node's to wait for.
void sparingNodeChildren(() => new Promise(() => {}));

/** Takes a child that has just started from libuv, which reports death by a real-time signal as exit 0. */
export function waitFor(child: ChildProcess, pid: number): Promise<WaitStatus> {
  return new Promise((resolve) => takeChild(child, pid, resolve));
}

const ioctl = libc('int ioctl(int fd, unsigned long request, void *result)');
const FIONREAD = 0x541b;

export function bytesInPipe(fd: number): number {
  const count = new Int32Array(1);
  ioctl(fd, FIONREAD, count);
  return count[0] ?? 0;
}
