import { QUEUE_DEFAULTS, type QueueSpec } from './queue-spec.ts';

export type RetryDelay = Pick<QueueSpec, 'retryDelayMs' | 'retryDelayMaxMs'>;

const DEFAULT_MAX_MS = 3_600_000;

/** From one duration, or from a range that may lack either end. Null if `min` is higher than `max`. */
export function retryDelayOf(
  given:
    | number
    | { readonly min?: number | undefined; readonly max?: number | undefined } = QUEUE_DEFAULTS.retryDelayMs,
): RetryDelay | null {
  if (typeof given === 'number') return { retryDelayMs: given, retryDelayMaxMs: null };
  const retryDelayMs = given.min ?? Math.min(QUEUE_DEFAULTS.retryDelayMs, given.max ?? DEFAULT_MAX_MS);
  const retryDelayMaxMs = given.max ?? Math.max(DEFAULT_MAX_MS, retryDelayMs);
  return retryDelayMs > retryDelayMaxMs ? null : { retryDelayMs, retryDelayMaxMs };
}

/**
 * The wait after a message's failure number `failures`. One duration is multiplied, as workerman/redis-queue does. In a
 * range, `chance` (0 to 1) picks from a span that doubles each time, so that what failed together does not return together.
 */
export function delayAfter(failures: number, { retryDelayMs, retryDelayMaxMs }: RetryDelay, chance: number): number {
  if (retryDelayMaxMs === null) return retryDelayMs * failures;
  const longestMs = Math.min(retryDelayMaxMs, retryDelayMs * 2 ** failures);
  const shortestMs = Math.max(retryDelayMs, longestMs / 2);
  return Math.round(shortestMs + chance * (longestMs - shortestMs));
}
