import { readlinkSync } from 'node:fs';
import { collect, decodeStatus, type WaitStatus } from './children.ts';
import { close, libc, watchReadable } from './libc.ts';
import { type ProcessId, readLiving, readProc, readProcess } from './procfs.ts';

const syscall = libc('long syscall(long number, int pid, unsigned int flags)');
const ioctl = libc('int ioctl(int fd, unsigned long request, void *argument)');
const PIDFD_OPEN = 434;
const PIDFD_GET_INFO = 0xc040ff0b;
const PIDFD_INFO_EXIT = 8;
const POLL_MS = 250;

/** Negative before Linux 5.3. */
export function openPidfd(pid: number): number {
  return syscall(PIDFD_OPEN, pid, 0);
}

/** For a process that is not our child, and so sends no SIGCHLD. Returns how to stop watching. */
export function watchExit(id: ProcessId, onExit: (status: WaitStatus | null) => void): () => void {
  const opened = openPidfd(id.pid);
  // Only now is it certain that the descriptor is not that of a later process with the same pid.
  const pidfd = readProcess(id.pid)?.startTime === id.startTime ? opened : -1;
  const check = (): void => void (readLiving(id) || onExit(statusOf(id, pidfd)));
  const readability = pidfd < 0 ? null : watchReadable(pidfd, check);
  const timer = pidfd < 0 ? setInterval(check, POLL_MS) : undefined;
  return () => {
    readability?.close();
    clearInterval(timer);
    if (opened >= 0) close(opened);
  };
}

/** How a process has ended. The kernel tells until its parent collects it and, since 6.15, after that. */
export function statusOf(id: ProcessId, pidfd: number): WaitStatus | null {
  return statusOfZombie(id) ?? statusOfCollected(pidfd);
}

function statusOfZombie({ pid, startTime }: ProcessId): WaitStatus | null {
  const code = Number(readProc(`${pid}/stat`)?.trimEnd().split(' ').at(-1));
  const isReadable = mayInspect(pid);
  const info = readProcess(pid);
  if (!info?.dead || info.startTime !== startTime) return null;
  return info.parent === process.pid ? collect(pid) : isReadable ? decodeStatus(code) : null;
}

/** Without that right the exit code reads as 0, and a link in its folder is refused rather than missing. */
function mayInspect(pid: number): boolean {
  try {
    readlinkSync(`/proc/${pid}/cwd`);
    return true;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ENOENT';
  }
}

function statusOfCollected(pidfd: number): WaitStatus | null {
  // `struct pidfd_info`: a 64-bit mask first, and the status last.
  const info = new BigUint64Array(8).fill(BigInt(PIDFD_INFO_EXIT), 0, 1);
  const isTold = pidfd >= 0 && ioctl(pidfd, PIDFD_GET_INFO, info) === 0 && Number(info[0]) & PIDFD_INFO_EXIT;
  return isTold ? decodeStatus(new Int32Array(info.buffer)[15] ?? 0) : null;
}
