import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { uptimeMs } from '../queue/clock.ts';
import type { Locks, LockTerm } from '../queue/lock.ts';
import { durationMs, nonEmptyText, refuse, requireFunction, requireKnownOptions } from '../queue/options.ts';
import { LockWaiters } from './lock-waiters.ts';

export interface LockOptions {
  /** The URL of the Redis that holds the lock. */
  readonly redis: string;
  /** How long the lock outlives a holder that was killed. One that is cut off from Redis has half of it to stop. Default: `30s`. */
  readonly ttl?: string;
  /** How long to wait for another holder. Default: not at all. */
  readonly wait?: string | 0;
}

/** Another holder has the lock, so the function was not run. */
export class LockHeld extends Error {
  override name = 'LockHeld';
}

/** The lock ran out while the function was running, so another may have run beside it. */
export class LockLost extends Error {
  override name = 'LockLost';
}

const SHORTEST_TTL_MS = 100;
const MOST_STALE_GRANTS = 5;
/** Drawn at random up to this, or those who wait would all ask at once, and only one of them succeed. */
const RETRY_MS = { first: 4, longest: 64 } as const;
/** Long enough for each other process to ask once. */
const YIELD_MS = RETRY_MS.longest;

/** Runs `work` under a lock that is renewed meanwhile, even if it blocks the event loop. Its signal aborts on a loss. */
export async function withLock<T>(
  name: string,
  work: (lost: AbortSignal) => T | Promise<T>,
  options: LockOptions,
): Promise<T> {
  requireKnownOptions(options, ['redis', 'ttl', 'wait']);
  requireFunction('The work', work);
  const ttlMs = durationMs('ttl', options.ttl ?? '30s');
  if (ttlMs < SHORTEST_TTL_MS) refuse('ttl', options.ttl, `${SHORTEST_TTL_MS}ms or more`);
  const waitMs = durationMs('wait', options.wait ?? 0);
  const term = { name: nonEmptyText('The lock name', name), token: randomUUID(), ttlMs };

  const { usingLocks, startRenewalThread, TRUSTED_SHARE } = await import('../entries/queue-client.ts');
  const keepRenewing = await startRenewalThread();
  const deadlineMs = uptimeMs() + waitMs;
  const hold = async (locks: Locks, waiters: LockWaiters): Promise<T> => {
    let requestedAtMs = await acquire(locks, waiters, term, deadlineMs);
    // Other code may have blocked the event loop since the grant. Nothing is awaited between this check and the work.
    for (let tries = 1; uptimeMs() - requestedAtMs >= ttlMs * TRUSTED_SHARE; tries++) {
      if (tries === MOST_STALE_GRANTS)
        throw new LockLost(`The lock "${name}" ran out each time before the work could begin.`);
      requestedAtMs = await acquire(locks, waiters, term, deadlineMs);
    }
    const lost = new AbortController();
    const lose = (why: string): void => lost.abort(new LockLost(`The lock "${name}" was lost: ${why}`.trim()));
    const renewal = { kind: 'lock', url: options.redis, term, requestedAtMs } as const;
    const stopRenewing = keepRenewing(renewal, ({ text }) => lose(text));
    try {
      const result = await (async () => work(lost.signal))().finally(stopRenewing);
      // It may have gone since the last renewal. If Redis is away now, the lock was still within its term.
      if (!lost.signal.aborted && !(await locks.renew(term).catch(() => true))) lose('it has expired or been removed.');
      lost.signal.throwIfAborted();
      return result;
    } catch (error) {
      throw lost.signal.aborted && Object(error).name === 'AbortError' ? lost.signal.reason : error;
    } finally {
      // If this fails, the lock expires.
      await locks.release(term).catch(() => {});
    }
  };
  return usingLocks(options.redis, (locks) =>
    LockWaiters.inOrder(`${options.redis} ${name}`, deadlineMs, (waiters) => hold(locks, waiters)),
  );
}

/** Resolves with a time, in `uptimeMs`, before which the term did not begin. */
async function acquire(locks: Locks, waiters: LockWaiters, term: LockTerm, deadlineMs: number): Promise<number> {
  if (uptimeMs() + YIELD_MS < deadlineMs && waiters.mustYield()) await sleep(YIELD_MS);
  let requestedAtMs = 0;
  for (let mostMs: number = RETRY_MS.first; ; mostMs = Math.min(RETRY_MS.longest, 2 * mostMs)) {
    const answer = await locks
      .acquire(term, () => (requestedAtMs = uptimeMs()))
      .catch((error) => {
        waiters.failWaiting(error);
        throw error;
      });
    if (answer === 'acquired') {
      waiters.acquired();
      return requestedAtMs;
    }
    if (uptimeMs() >= deadlineMs) throw new LockHeld(`The lock "${term.name}" is held by another run.`);
    await sleep(Math.random() * mostMs);
  }
}
