import { libc } from './libc.ts';
import { MARK_VARIABLE, NO_RUN } from './mark-variable.ts';
import { readProc, readStrings } from './procfs.ts';

/**
 * Each run's processes carry a number as their soft limit on file locks. Linux has not enforced that
 * limit since 2.4.25, and a process keeps it through fork, exec, setsid, `env -i`, closed
 * descriptors and a new process title.
 */
const RLIMIT_LOCKS = 10;
const UNLIMITED = 2n ** 64n - 1n;
const FIRST_MARK = 2 ** 52;

const prlimit = libc('int prlimit64(int pid, int resource, const void *limit, void *old)');

function setLimit(soft: bigint): void {
  prlimit(0, RLIMIT_LOCKS, new BigUint64Array([soft, UNLIMITED]), null);
}

function readLimit(pid: number): string | undefined {
  return /^Max file locks +(\d+)/m.exec(readProc(`${pid}/limits`) ?? '')?.[1];
}

/** Read back, as a 32-bit kernel takes so large a number for "unlimited". This also clears a mark that we inherited. */
const limitHoldsMark = withMark(FIRST_MARK, () => readLimit(process.pid)) === String(FIRST_MARK);

/** Always even: the next number marks the run's health checks. */
export function newMark(): number {
  return FIRST_MARK + 2 * Math.floor(Math.random() * 2 ** 51);
}

const ERRANDS = 2 ** 24;

/** For a hook or other brief command. It is odd, and its high bits are `owner`, which is below 2^28. */
export function newErrandMark(owner: number): number {
  return FIRST_MARK + owner * ERRANDS + 2 * Math.floor((Math.random() * ERRANDS) / 2) + 1;
}

export function isErrandOf(owner: number, mark: number): boolean {
  return mark % 2 === 1 && Math.floor((mark - FIRST_MARK) / ERRANDS) === owner;
}

export function withMark<Result>(mark: number, spawn: () => Result): Result {
  setLimit(BigInt(mark));
  try {
    return spawn();
  } finally {
    setLimit(UNLIMITED);
  }
}

export function readMark(pid: number): number | null {
  return limitHoldsMark ? asMark(readLimit(pid)) : readMarkVariable(pid);
}

export function readMarkVariable(pid: number): number | null {
  return asMark(readVariable(pid));
}

/** It is a background supervisor, even one so young that it still has its caller's mark. */
export function isOfNoRun(pid: number): boolean {
  return readVariable(pid) === NO_RUN;
}

function readVariable(pid: number): string | undefined {
  return readStrings(pid, 'environ')
    .find((entry) => entry.startsWith(`${MARK_VARIABLE}=`))
    ?.split('=')[1];
}

function asMark(text: string | undefined): number | null {
  return Number(text) >= FIRST_MARK ? Number(text) : null;
}
