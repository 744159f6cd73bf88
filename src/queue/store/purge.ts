import { lanesOf } from './keys.ts';
import type { Store } from './store.ts';

const PAGE = 2000;

/** Deletes a queue's waiting and delayed messages, a page at a time. Those sent meanwhile stay. */
export async function purgeQueue(store: Store, queue: string): Promise<{ waiting: number; delayed: number }> {
  const purged = { waiting: 0, delayed: 0 };
  for (const lane of lanesOf(store.namespace, [queue])) {
    const length = await store.connection.call((client) => client.llen(lane.key));
    for (let left = length; left > 0; left -= PAGE) {
      const count = Math.min(PAGE, left);
      purged.waiting += lane.bare
        ? ((await store.connection.call((client) => client.lpop(lane.key, count)))?.length ?? 0)
        : await store.run<number>('purge-waiting', [count], [lane]);
    }
  }
  let cursor = '0';
  do {
    const [next, removed] = await store.run<[Buffer, number]>('purge-delayed', [queue, cursor, PAGE]);
    cursor = String(next);
    purged.delayed += removed;
  } while (cursor !== '0');
  return purged;
}
