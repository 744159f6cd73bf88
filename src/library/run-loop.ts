import { setImmediate as nextTurn } from 'node:timers/promises';
import { formatSize } from '../core/units.ts';
import { pause } from '../queue/clock.ts';
import { durationMs, requireFunction, requireKnownOptions, sizeBytes } from '../queue/options.ts';

export interface LoopOptions {
  /** Such as `128MB`. Return once the process's resident memory is over it. */
  readonly memoryLimit?: string;
  /** A pause between steps, such as `1s`. Default: none. */
  readonly interval?: string | 0;
  /** Another way to end the loop. */
  readonly signal?: AbortSignal;
  /** Gets what a step throws. Default: `console.error`. */
  readonly onError?: (error: unknown) => void;
}

const STOP_SIGNALS = ['SIGTERM', 'SIGINT', 'SIGHUP'] as const;
// A step that always throws must not fill the disk with its errors. The first failure is not held back.
const FIRST_BACKOFF_MS = 10;
const LONGEST_BACKOFF_MS = 5000;
const MOST_FAILURES = 5;

/**
 * Repeats `step`, and goes on when it throws. On TERM, INT or HUP, or over the memory limit, it lets the step finish
 * and returns. The step's signal aborts at that request, for a step that is only waiting. In a supervised worker
 * without `onError`, it rejects with the fifth error in a row.
 */
export async function runLoop(step: (stopping: AbortSignal) => unknown, options: LoopOptions = {}): Promise<void> {
  requireFunction('The step', step);
  requireKnownOptions(options, ['memoryLimit', 'interval', 'signal', 'onError']);
  const { memoryLimit, signal, onError = console.error } = options;
  // A supervisor can tell that no work gets done only from an exit.
  const givesUp = options.onError === undefined && process.env.WORKER_INSTANCE !== undefined;
  const limitBytes = memoryLimit === undefined ? null : sizeBytes('memoryLimit', memoryLimit);
  const intervalMs = durationMs('interval', options.interval ?? 0);

  const controller = new AbortController();
  const stopping = controller.signal;
  const stop = (): void => controller.abort();
  for (const name of STOP_SIGNALS) process.on(name, stop);
  signal?.addEventListener('abort', stop);
  try {
    for (let failures = 0; !stopping.aborted && !signal?.aborted; ) {
      try {
        await step(stopping);
        failures = 0;
      } catch (error) {
        failures++;
        if (givesUp && failures >= MOST_FAILURES && !stopping.aborted) throw error;
        if (!(stopping.aborted && Object(error).name === 'AbortError')) onError(error);
      }
      if (limitBytes !== null && isOver(limitBytes)) return;
      const backoffMs = failures < 2 ? 0 : Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (failures - 2));
      const pauseMs = Math.max(intervalMs, backoffMs);
      // Signals arrive only between turns of the event loop, which a step that never waits would not allow.
      await (pauseMs > 0 ? pause(pauseMs, stopping) : nextTurn());
    }
  } finally {
    for (const name of STOP_SIGNALS) process.off(name, stop);
    signal?.removeEventListener('abort', stop);
  }
}

function isOver(limitBytes: number): boolean {
  const usedBytes = process.memoryUsage.rss();
  if (usedBytes <= limitBytes) return false;
  console.error(`Ending the loop: memory is at ${formatSize(usedBytes)}, over the limit of ${formatSize(limitBytes)}.`);
  return true;
}
