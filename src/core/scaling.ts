/** A backlog must last this long to add instances: one burst that the present ones clear adds none. */
const UP_AFTER_MS = 900;
const DOWN_AFTER_MS = 15_000;
const DOWN_EVERY_MS = 5000;
/** Time without samples, as when Redis is down, is no evidence of anything. */
const LONGEST_GAP_MS = 5000;

export interface Scaling {
  readonly instances: number;
  readonly sampledAtMs: number;
  readonly trend: Trend | null;
}

/** An unbroken series of samples that all asked for more instances, or all for fewer. */
interface Trend {
  readonly direction: 'up' | 'down';
  /** The demand nearest to the present count. */
  readonly target: number;
  readonly actAtMs: number;
}

export interface Backlog {
  readonly waiting: number;
  readonly running: number;
}

export interface ScalingLimits {
  readonly min: number;
  readonly max: number;
  readonly concurrency: number;
  /** At the most, where that is longer than a second. */
  readonly sampledEveryMs?: number;
}

export function initialScaling(instances: number, nowMs: number): Scaling {
  return { instances, sampledAtMs: nowMs, trend: null };
}

/** Follows the backlog: up within two samples, down by half of the surplus at a time. */
export function scale(state: Scaling, sample: Backlog, limits: ScalingLimits, nowMs: number): Scaling {
  const within = (count: number): number => Math.min(limits.max, Math.max(limits.min, count));
  const instances = within(state.instances);
  const demand = within(Math.ceil((sample.waiting + sample.running) / limits.concurrency));
  // Nobody is there to clear even a burst.
  if (instances === 0) return initialScaling(Math.min(demand, 1), nowMs);
  // Running messages may be another host's; only waiting ones call for more instances.
  if (demand === instances || (demand > instances && sample.waiting === 0)) return initialScaling(instances, nowMs);

  const earlier = nowMs - state.sampledAtMs > LONGEST_GAP_MS + (limits.sampledEveryMs ?? 0) ? null : state.trend;
  const trend = extend(earlier, demand > instances ? 'up' : 'down', demand, nowMs);
  if (nowMs < trend.actAtMs) return { instances, sampledAtMs: nowMs, trend };
  if (trend.direction === 'up') return initialScaling(within(trend.target), nowMs);
  return {
    instances: within(Math.floor((instances + trend.target) / 2)),
    sampledAtMs: nowMs,
    trend: { direction: 'down', target: demand, actAtMs: nowMs + DOWN_EVERY_MS },
  };
}

function extend(trend: Trend | null, direction: Trend['direction'], demand: number, nowMs: number): Trend {
  const up = direction === 'up';
  if (trend?.direction !== direction) {
    return { direction, target: demand, actAtMs: nowMs + (up ? UP_AFTER_MS : DOWN_AFTER_MS) };
  }
  return { ...trend, target: (up ? Math.min : Math.max)(trend.target, demand) };
}

/** What a command has printed, if exactly one of its lines is a number. SQL clients add a heading, and PHP its notices. */
export function parseCount(output: string): number | null {
  const numbers = output.split('\n').filter((line) => /^\d+(\.\d+)?$/.test(line.trim()));
  return numbers.length === 1 ? Math.ceil(Number(numbers[0])) : null;
}
