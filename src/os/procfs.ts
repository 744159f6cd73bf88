import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, readSync, statSync } from 'node:fs';

/** A pid is reused; a pid with its start time is not. */
export interface ProcessId {
  readonly pid: number;
  readonly startTime: number;
}

export interface ProcessInfo extends ProcessId {
  readonly parent: number;
  readonly session: number;
  /** A zombie, for which `kill(pid, 0)` still succeeds. */
  readonly dead: boolean;
}

const scratch = Buffer.allocUnsafeSlow(4096);

/** The start of a small file, in one read. Null once its process is gone, or if it is not ours to read. */
export function readProc(path: string): string | null {
  return unlessGone(() => {
    const fd = openSync(`/proc/${path}`, 'r');
    try {
      return scratch.toString('latin1', 0, readSync(fd, scratch, 0, scratch.length, 0));
    } finally {
      closeSync(fd);
    }
  });
}

/** Any other error, such as running out of descriptors, must not pass for a death. */
export function unlessGone<Result>(read: () => Result): Result | null {
  try {
    return read();
  } catch (error) {
    if (/^(ENOENT|ESRCH|EACCES|EPERM)$/.test((error as NodeJS.ErrnoException).code ?? '')) return null;
    throw error;
  }
}

export function readProcess(pid: number): ProcessInfo | null {
  const stat = readProc(`${pid}/stat`);
  if (!stat) return null;
  // The program's name, which comes before these fields, may hold spaces and parentheses.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ', 20);
  return {
    pid,
    parent: Number(fields[1]),
    session: Number(fields[3]),
    startTime: Number(fields[19]),
    // A process whose first thread has ended shows as a zombie while the others work.
    dead: (fields[0] === 'Z' || fields[0] === 'X') && Number(fields[17]) <= 1,
  };
}

/** The process as it is now, if it is still that process and alive. */
export function readLiving({ pid, startTime }: ProcessId): ProcessInfo | null {
  const info = readProcess(pid);
  return info && !info.dead && info.startTime === startTime ? info : null;
}

export function listPids(): number[] {
  return readdirSync('/proc').map(Number).filter(Boolean);
}

export function readStrings(pid: number, file: 'cmdline' | 'environ'): string[] {
  return unlessGone(() => readFileSync(`/proc/${pid}/${file}`, 'utf8'))?.split('\0') ?? [];
}

/** Where a descriptor leads. A file that is gone ends in ` (deleted)`. */
export function readDescriptor(pid: number, fd: number | string): string | null {
  return unlessGone(() => readlinkSync(`/proc/${pid}/fd/${fd}`));
}

export function listDescriptors(pid: number): number[] {
  return unlessGone(() => readdirSync(`/proc/${pid}/fd`).map(Number)) ?? [];
}

export function uidOf(pid: number): number {
  return Number(/^Uid:\s+(\d+)/m.exec(readProc(`${pid}/status`) ?? '')?.[1]);
}

/** The pid handed out last, and how many are in use. */
export function readPidCounter(): { lastPid: number; inUse: number } {
  const [, inUse, lastPid] = /\/(\d+) (\d+)/.exec(readProc('loadavg') ?? '') ?? [];
  return { lastPid: Number(lastPid), inUse: Number(inUse) };
}

export function readForkCount(): number {
  return Number(/^processes (\d+)/m.exec(readFileSync('/proc/stat', 'latin1'))?.[1]);
}

/** Pids mean something only within one boot and one pid namespace. */
export function readPidSpace(): string {
  return `${readProc('sys/kernel/random/boot_id')?.trim()}-${statSync('/proc/self/ns/pid').ino}`;
}

/** Who holds an flock on a file, found without touching the lock: probing it would turn a real start away. */
export function findLockHolders(path: string): number[] {
  const inode = unlessGone(() => statSync(path, { bigint: true }).ino);
  if (inode === null) return [];
  const locks = unlessGone(() => readFileSync('/proc/locks', 'latin1')) ?? '';
  // The device number is left out: on overlayfs and btrfs it differs from the one that stat gives.
  return [...locks.matchAll(new RegExp(`^\\d+: FLOCK +\\w+ +\\w+ +(\\d+) [\\da-f]+:[\\da-f]+:${inode} `, 'gm'))].map(
    ([, pid]) => Number(pid),
  );
}

/** False if the process is gone or is not ours to signal. */
export function sendSignal(pid: number, signal: string | 0): boolean {
  return unlessGone(() => process.kill(pid, signal)) ?? false;
}

/** The kernel's USER_HZ is 100 on every architecture that Node runs on. */
export function ageMs({ startTime }: ProcessId): number {
  return Math.max(0, Math.round(Number.parseFloat(readProc('uptime') ?? '0') * 1000 - startTime * 10));
}
