export type Trend = 'leak' | 'spike';

/** What is kept of a run's samples, however long it lives. */
export interface MemoryTrace {
  readonly latest: number[];
  lowest: number;
  count: number;
}

const MOST_LATEST = 4;

export function newTrace(): MemoryTrace {
  return { latest: [], lowest: Number.POSITIVE_INFINITY, count: 0 };
}

/** Adds the same sample `times` times. */
export function addSample(trace: MemoryTrace, bytes: number, times = 1): void {
  trace.latest.push(...Array<number>(Math.min(times, MOST_LATEST)).fill(bytes));
  trace.latest.splice(0, trace.latest.length - MOST_LATEST);
  trace.lowest = Math.min(trace.lowest, bytes);
  trace.count += times;
}

/** A spike gained most of its growth in one of the last steps; a leak grew all along. */
export function trendOf({ lowest, latest, count }: MemoryTrace): Trend | null {
  const last = latest.at(-1);
  if (last === undefined || count <= 2) return null;
  const growth = last - lowest;
  if (growth < last / 5) return null;
  const recentGrowth = last - (latest[0] ?? 0);
  const largestStep = Math.max(...latest.map((bytes, index) => bytes - (latest[index - 1] ?? bytes)));
  return largestStep > growth * 0.6 || (count > 3 * MOST_LATEST && recentGrowth > growth * 0.6) ? 'spike' : 'leak';
}
