import { type Counts, countsOf, readOverview, tallyPart } from './counts.ts';
import type { Store } from './store.ts';

export interface QueueStats extends Counts {
  readonly name: string;
  readonly consumers: number;
}

/** Exact counts for the `known` queues and every other one in use. */
export async function readStats(
  store: Store,
  known: readonly string[],
): Promise<{ queues: QueueStats[]; malformed: number }> {
  const { consumers } = await readOverview(store, []);
  const listed = await scanWaitingLists(store);
  const tallies = {
    due: (await tallyPart(store, 'due')).tally,
    later: (await tallyPart(store, 'later')).tally,
    failed: (await tallyPart(store, 'failed')).tally,
  };
  const tallied = Object.values(tallies).flatMap((tally) => [...tally.keys()]);
  const consumed = consumers.flatMap(({ lanes }) => lanes.map((lane) => lane.queue));
  const names = new Set([...known, ...listed, ...tallied, ...consumed]);
  names.delete('');
  const queues = await Promise.all(
    [...names].sort().map(async (name) => {
      const overview = await readOverview(store, [name]);
      const living = overview.consumers.filter(
        ({ alive, lanes }) => alive && lanes.some(({ queue }) => queue === name),
      );
      return { name, ...countsOf([name], overview, tallies), consumers: living.length };
    }),
  );
  return { queues, malformed: tallies.failed.get('') ?? 0 };
}

async function scanWaitingLists(store: Store): Promise<string[]> {
  const start = `${store.base}waiting`;
  const pattern = `${start.replace(/[\\*?[\]]/g, '\\$&')}*`;
  const names: string[] = [];
  let cursor = '0';
  do {
    const [next, keys] = await store.run<[Buffer, Buffer[]]>('scan-waiting', [], [cursor, pattern]);
    cursor = String(next);
    names.push(...keys.map((key) => String(key).slice(start.length)));
  } while (cursor !== '0');
  return names;
}
