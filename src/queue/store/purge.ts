import { lanesOf } from './keys.ts';
import { PAGE, type Store } from './store.ts';

/** Deletes a queue's waiting and delayed messages, a page at a time. Those sent meanwhile stay. */
export async function purgeQueue(store: Store, queue: string): Promise<{ waiting: number; delayed: number }> {
  const purged = { waiting: 0, delayed: 0 };
  for (const { key, bare } of lanesOf(store.namespace, [queue])) {
    let left = await store.connection.call((client) => client.llen(key));
    const purgePages = async (): Promise<void> => {
      while (left > 0) {
        const most = Math.min(left, PAGE.messages);
        left -= most;
        const count = await store.run<number>(
          'purge-waiting',
          [key, `${store.base}pause:${queue}`],
          [key, bare ? 1 : 0, most],
          { once: true },
        );
        purged.waiting += count;
        left = count > 0 ? left + most - count : 0;
      }
    };
    // Two requests at a time, so that Redis does not wait for us.
    await Promise.all([purgePages(), purgePages()]);
  }
  // Or the failures of the deleted messages would count against the next handler.
  await store.connection.call((client) => client.del(...store.keys(`streak:${queue}`, `probes:${queue}`)));
  for (let skipped = 0; ; ) {
    const [count, kept] = await store.run<[number, number]>('purge-delayed', store.keys('delayed'), [queue, skipped]);
    if (count + kept === 0) return purged;
    purged.delayed += count;
    skipped += kept;
  }
}
