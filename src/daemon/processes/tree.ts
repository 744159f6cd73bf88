import { isOfNoRun } from '../../os/mark.ts';
import { MemoryGauge, readResidentBytes } from '../../os/memory.ts';
import { type ProcessInfo, readLiving } from '../../os/procfs.ts';

/** The living processes of one run, as last seen. */
export class Tree {
  readonly members = new Map<number, ProcessInfo>();
  /** `pid:startTime` of those that have had the stop signal. */
  readonly signalled = new Set<string>();
  /** Whether one of those below the main process had a handler for it. Null while none has had it. */
  isCaughtBelow: boolean | null = null;
  /** The main process's pid while it lives. */
  mainPid: number | null = null;
  /** Our own child cannot vanish unnoticed, and its pid stays ours until we reap it. */
  mainIsChild = false;
  session = 0;
  /** Only the main process gets one, as a tree may have more processes than we have descriptors. */
  private gauge: MemoryGauge | null = null;

  constructor(readonly mark: number) {}

  /** Drops the dead, and follows the living to their new parents. */
  prune(): void {
    for (const member of this.members.values()) {
      if (this.mainIsChild && member.pid === this.mainPid) continue;
      const info = readLiving(member);
      // A supervisor may have been first seen between its fork and its exec.
      if (info && !isSupervisor(info)) Object.assign(member, info);
      else this.drop(member.pid);
    }
  }

  drop(pid: number): void {
    this.members.delete(pid);
    if (pid !== this.mainPid) return;
    this.mainPid = null;
    this.gauge?.close();
    this.gauge = null;
  }

  /** Shared pages count more than once, so the sum is an upper bound. */
  sampleResident(): number {
    const { mainPid, members } = this;
    if (mainPid !== null) this.gauge ??= new MemoryGauge(mainPid);
    let sum = this.gauge?.residentBytes() ?? 0;
    if (mainPid === null || members.size > 1)
      for (const pid of members.keys()) if (pid !== mainPid) sum += readResidentBytes(pid);
    return sum;
  }

  residentSizes(): { pid: number; residentBytes: number }[] {
    return [...this.members.keys()].map((pid) => ({ pid, residentBytes: readResidentBytes(pid) }));
  }
}

/** One in the background, which a run has started for another project. It leads a session. */
export function isSupervisor({ pid, session }: ProcessInfo): boolean {
  return pid === session && isOfNoRun(pid);
}
