export interface CpuReading {
  readonly pid: number;
  readonly startTime: number;
  readonly parent: number;
  readonly ownMs: number;
  /** Of the children that it has waited for, and of theirs. */
  readonly childrenMs: number;
}

type Counted = { -readonly [Key in keyof CpuReading]: CpuReading[Key] };

/** CPU time is counted in hundredths of a second, so a shorter window would be noise. */
const SHORTEST_WINDOW_MS = 250;

/** The CPU time of a tree, with that of the processes that have left it. It never falls. */
export class CpuMeter {
  totalMs = 0;
  /** The average since the time before that anyone asked, so that an idle supervisor samples nothing. */
  percent = 0;
  private counted = new Map<number, Counted>();
  private window: { readonly since: number; readonly totalMs: number } | null = null;

  add(readings: readonly CpuReading[], startedAt: number, now: number): void {
    const earlier = this.counted;
    const latest = new Map(readings.map((reading) => [reading.pid, reading]));
    const isAlive = ({ pid, startTime }: Counted): boolean => latest.get(pid)?.startTime === startTime;
    // The kernel adds the time of one that has ended to its parent's. What we have counted of it must not count again.
    for (const gone of [...earlier.values()].filter((process) => !isAlive(process))) {
      let heir = earlier.get(gone.parent);
      for (let depth = 0; heir && !isAlive(heir); depth += 1)
        heir = depth < earlier.size ? earlier.get(heir.parent) : undefined;
      if (heir) heir.childrenMs += gone.ownMs + gone.childrenMs;
    }
    this.counted = new Map();
    for (const reading of readings) {
      const known = earlier.get(reading.pid);
      const before = known && isAlive(known) ? known : { ownMs: 0, childrenMs: 0 };
      const ownMs = Math.max(reading.ownMs, before.ownMs);
      const childrenMs = Math.max(reading.childrenMs, before.childrenMs);
      this.totalMs += ownMs - before.ownMs + childrenMs - before.childrenMs;
      this.counted.set(reading.pid, { ...reading, ownMs, childrenMs });
    }

    const { since, totalMs } = this.window ?? { since: startedAt, totalMs: 0 };
    if (now - since < SHORTEST_WINDOW_MS) return;
    this.percent = Math.round(((this.totalMs - totalMs) / (now - since)) * 1000) / 10;
    this.window = { since: now, totalMs: this.totalMs };
  }
}
