import type { QueueState } from '../../core/queue-state.ts';
import { entryLane, lanesOf } from './keys.ts';
import type { Store } from './store.ts';

type Field = Buffer | null;
type Row = [number, number, number, [done: Field, failed: Field, failedAt: Field, failure: Field, resumedAt: Field]];

/** `withWaits` reads the next message of each queue, which may be large. */
export async function readQueueStates(
  store: Store,
  queues: readonly string[],
  withWaits: boolean,
): Promise<QueueState[]> {
  const keys = [
    ...store.keys('paused', ...queues.flatMap((queue) => [`history:${queue}`, `limited:${queue}`])),
    ...lanesOf(store.namespace, queues).map(({ key }) => key),
  ];
  const args = queues
    .map((queue) => entryLane(store.namespace, queue))
    .flatMap(({ queue, key, bare }) => [queue, bare ? key : '']);
  const [nowMs, rows] = await store.run<[number, Row[]]>('queue-state', keys, [withWaits ? 1 : 0, ...args]);
  return rows.map(([paused, limited, waitMs, [done, failed, failedAt, failure, resumedAt]], index) => ({
    name: queues[index] ?? '',
    isPaused: paused === 1,
    isRateLimited: limited === 1,
    waitMs: waitMs < 0 ? null : waitMs,
    resumedAgoMs: resumedAt && nowMs - Number(resumedAt),
    doneTotal: Number(done),
    failedTotal: Number(failed),
    lastFailure: failedAt && {
      stamp: Number(failedAt),
      agoMs: nowMs - Number(failedAt),
      // A malformed message has no state.
      error: failure?.length ? JSON.parse(String(failure)).error : null,
    },
  }));
}

/** Resolves with whether that changed anything. */
export async function setPaused(store: Store, queue: string, isPaused: boolean): Promise<boolean> {
  return (await store.run('pause', store.keys('paused', `history:${queue}`), [queue, isPaused ? 1 : 0])) === 1;
}

export function pausedQueues(store: Store): Promise<string[]> {
  return store.connection.call((client) => client.hkeys(`${store.base}paused`));
}
