import {
  type BigIntStats,
  closeSync,
  constants,
  existsSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  readSync,
  statSync,
} from 'node:fs';

/** A pid is reused; a pid with its start time is not. */
export interface ProcessId {
  readonly pid: number;
  readonly startTime: number;
}

export interface ProcessInfo extends ProcessId {
  readonly parent: number;
  readonly session: number;
  readonly hasTerminal: boolean;
  /** A zombie, for which `kill(pid, 0)` still succeeds. */
  readonly dead: boolean;
}

/** The kernel's USER_HZ is 100 on every architecture that Node runs on. */
export const TICK_MS = 10;
const O_PATH = 0o10000000;
export const O_CLOEXEC = 0o2000000;
const scratch = Buffer.allocUnsafeSlow(4096);

/** Without these, the processes of a run cannot be tracked, nor a reboot told from a crash. */
export function assertProcIsWhole(): void {
  const missing = ['/proc/self/stat', '/proc/stat', '/proc/uptime'].find((path) => !existsSync(path));
  if (missing)
    throw new Error(
      `supervising needs all of /proc, and ${missing} is not there. Mount it without subset=pid; under systemd, set ProcSubset=all.`,
    );
}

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

/** The fields of `stat` from the third on, which is the state. */
export function readStat(pid: number): string[] | null {
  const stat = readProc(`${pid}/stat`);
  // The program's name, which comes before these fields, may hold spaces and parentheses.
  return stat ? stat.slice(stat.lastIndexOf(')') + 2).split(' ', 22) : null;
}

export function readProcess(pid: number): ProcessInfo | null {
  const fields = readStat(pid);
  if (!fields) return null;
  return {
    pid,
    parent: Number(fields[1]),
    session: Number(fields[3]),
    hasTerminal: fields[4] !== '0',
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

/** What it has open to read and to write, other than sockets and devices, each with its descriptor. */
export function readOpenFiles(pid: number): Record<'reads' | 'writes', Map<string, number>> {
  const [reads, writes] = [new Map<string, number>(), new Map<string, number>()];
  for (const fd of listDescriptors(pid).sort((a, b) => b - a)) {
    const target = readDescriptor(pid, fd);
    if (!target || !/^(pipe:|\/(?!dev\/(?!shm)))/.test(target)) continue;
    // The link's own mode tells how the file was opened.
    const mode = unlessGone(() => lstatSync(`/proc/${pid}/fd/${fd}`).mode) ?? 0;
    (mode & constants.S_IWUSR ? writes : reads).set(target, fd);
  }
  return { reads, writes };
}

/** A descriptor that was inherited does, and those that most programs open themselves do not. */
export function survivesExec(pid: number, fd: number): boolean {
  const flags = /^flags:\s+(\d+)/m.exec(readProc(`${pid}/fdinfo/${fd}`) ?? '')?.[1];
  return flags !== undefined && !(Number.parseInt(flags, 8) & O_CLOEXEC);
}

export function isFifo(pid: number, fd: number): boolean {
  return unlessGone(() => statSync(`/proc/${pid}/fd/${fd}`).isFIFO()) ?? false;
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

/** Pids mean something only within one boot and one pid namespace. A later namespace may get the same number. */
export function readPidSpace(): string {
  return `${readProc('sys/kernel/random/boot_id')?.trim()}-${statSync('/proc/self/ns/pid').ino}`;
}

/** Who holds an flock on a file, found without touching the lock: probing it would turn a real start away. */
export function findLockHolders(path: string): number[] {
  const file = unlessGone(() => statSync(path, { bigint: true }));
  if (!file) return [];
  const locks = unlessGone(() => readFileSync('/proc/locks', 'latin1')) ?? '';
  const withInode = new RegExp(`^\\d+: FLOCK +\\w+ +\\w+ +(\\d+) ([\\da-f]+):([\\da-f]+):${file.ino} `, 'gm');
  return [...locks.matchAll(withInode)]
    .filter(
      // The device here does not tell btrfs subvolumes apart, so it decides only for another user's process.
      ([, pid, major, minor]) =>
        hasOpen(Number(pid), file) ?? deviceOfMount(path) === `${Number(`0x${major}`)}:${Number(`0x${minor}`)}`,
    )
    .map(([, pid]) => Number(pid));
}

/** Null if its descriptors are not ours to see. */
function hasOpen(pid: number, { dev, ino }: BigIntStats): boolean | null {
  let found: false | null = null;
  for (const fd of listDescriptors(pid)) {
    const open = unlessGone(() => statSync(`/proc/${pid}/fd/${fd}`, { bigint: true }));
    if (open?.dev === dev && open.ino === ino) return true;
    if (open) found = false;
  }
  return found;
}

/** `major:minor` as /proc/locks has it. On overlayfs and btrfs, `stat` gives another. */
function deviceOfMount(path: string): string | undefined {
  const fd = unlessGone(() => openSync(path, O_PATH));
  if (fd === null) return undefined;
  const mount = /^mnt_id:\s+(\d+)/m.exec(readProc(`self/fdinfo/${fd}`) ?? '')?.[1];
  closeSync(fd);
  return new RegExp(`^${mount} \\d+ (\\S+)`, 'm').exec(readFileSync('/proc/self/mountinfo', 'latin1'))?.[1];
}

/** False if the process is gone or is not ours to signal. */
export function sendSignal(pid: number, signal: string | 0): boolean {
  return unlessGone(() => process.kill(pid, signal)) ?? false;
}

export function ageMs({ startTime }: ProcessId): number {
  return Math.max(0, Math.round(Number.parseFloat(readProc('uptime') ?? '0') * 1000 - startTime * TICK_MS));
}
