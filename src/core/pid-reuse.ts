export interface PidCounter {
  readonly lastPid: number;
  readonly inUse: number;
  readonly forks: number;
}

/** Whether a pid may have gone to a new process between two readings. Pids are handed out in a ring. */
export function mayBeReused(pid: number, before: PidCounter, after: PidCounter, pidMax: number): boolean {
  // Half, for forks that took a pid and failed.
  if (!(after.forks - before.forks + after.inUse < pidMax / 2 && after.lastPid > 0)) return true;
  const [isAbove, isBelow] = [pid > before.lastPid, pid <= after.lastPid];
  return after.lastPid >= before.lastPid ? isAbove && isBelow : isAbove || isBelow;
}
