import { closeSync, openSync } from 'node:fs';
import { libc } from './libc.ts';
import { readProc, unlessGone } from './procfs.ts';

export const PAGE_BYTES = libc('int getpagesize()')();
const pread = libc('long pread(int fd, void *buffer, size_t length, long offset)');
const statm = Buffer.alloc(64);
const SPACE = 0x20;
const ZERO = 0x30;

/** Zero once the process has ended. */
export function readResidentBytes(pid: number): number {
  return Number(readProc(`${pid}/statm`)?.split(' ', 2)[1] ?? 0) * PAGE_BYTES;
}

/** A held `statm`: the cheapest sample there is, and bound to its process whatever happens to the pid. */
export class MemoryGauge {
  private readonly fd: number | null;

  constructor(pid: number) {
    this.fd = unlessGone(() => openSync(`/proc/${pid}/statm`, 'r'));
  }

  /** Zero once the process has ended. */
  residentBytes(): number {
    const length = this.fd === null ? 0 : pread(this.fd, statm, statm.length, 0);
    // This is all that an idle supervisor does, so it makes no strings. The second number is the one.
    let at = 0;
    let pages = 0;
    while (at < length && statm[at] !== SPACE) at += 1;
    for (at += 1; at < length && statm[at] !== SPACE; at += 1) pages = pages * 10 + (statm[at] as number) - ZERO;
    return pages * PAGE_BYTES;
  }

  close(): void {
    if (this.fd !== null) closeSync(this.fd);
  }
}

/**
 * The memory of several processes, with shared pages counted once. It walks their page tables, so
 * it is slow. Never less than the largest alone, which is what `ps` shows for it.
 */
export function combinedBytes(processes: readonly { pid: number; residentBytes: number }[]): number {
  const largest = processes.reduce((most, { residentBytes }) => Math.max(most, residentBytes), 0);
  if (processes.length <= 1) return largest;
  let sum = 0;
  for (const { pid, residentBytes } of processes) {
    const kilobytes = /^Pss: +(\d+)/m.exec(readProc(`${pid}/smaps_rollup`) ?? '')?.[1];
    sum += kilobytes === undefined ? residentBytes : Number(kilobytes) * 1024;
  }
  return Math.max(largest, sum);
}
