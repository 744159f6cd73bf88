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
  // First, since it leads the connection to the Cluster node that the scan must ask.
  const { consumerLanes } = await readOverview(store, []);
  const listed = await scanWaitingLists(store);
  const tallies = {
    due: await tallyPart(store, 'due'),
    later: await tallyPart(store, 'later'),
    failed: await tallyPart(store, 'failed'),
  };
  const tallied = Object.values(tallies).flatMap((tally) => [...tally.keys()]);
  const names = new Set([...known, ...listed, ...tallied, ...consumerLanes.map((lane) => lane.queue)]);
  names.delete('');
  const queues = await Promise.all(
    [...names].sort().map(async (name) => {
      const overview = await readOverview(store, [name]);
      const living = overview.consumerLanes.filter((lane) => lane.alive && lane.queue === name);
      const consumers = new Set(living.map((lane) => lane.consumer)).size;
      return { name, ...countsOf([name], overview, tallies), consumers };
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
    const [next, keys] = await store.connection.call((client) =>
      client.scan(cursor, 'MATCH', pattern, 'COUNT', 5000, 'TYPE', 'list'),
    );
    cursor = next;
    names.push(...keys.map((key) => key.slice(start.length)));
  } while (cursor !== '0');
  return names;
}
