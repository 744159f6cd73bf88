import type { QueueStats } from '../../core/queue-state.ts';
import { consumersOf, countsOf, readOverview, type SharedPart, type Tally, tallyPart } from './counts.ts';
import { pausedQueues, readQueueStates } from './state.ts';
import type { Store } from './store.ts';

type Tallies = Record<SharedPart, Tally>;

/** Exact counts for the `known` queues and every other one in use. */
export async function readStats(
  store: Store,
  known: readonly string[],
): Promise<{ queues: QueueStats[]; malformed: number }> {
  const { consumers } = await readOverview(store, []);
  const listed = await scanWaitingLists(store);
  const tallies = await readTallies(store);
  const tallied = Object.values(tallies).flatMap((tally) => [...tally.keys()]);
  const consumed = consumers.flatMap(({ lanes }) => lanes.map((lane) => lane.queue));
  const names = new Set([...known, ...listed, ...tallied, ...consumed, ...(await pausedQueues(store))]);
  names.delete('');
  const queues = await Promise.all([...names].sort().map((name) => readQueueStats(store, name, tallies)));
  return { queues, malformed: tallies.failed.get('') ?? 0 };
}

export async function readQueueStats(store: Store, name: string, tallies?: Tallies): Promise<QueueStats> {
  const shared = tallies ?? (await readTallies(store));
  const [overview, [state]] = await Promise.all([readOverview(store, [name]), readQueueStates(store, [name], true)]);
  return {
    name,
    ...countsOf([name], overview, shared),
    consumers: consumersOf(name, overview).length,
    paused: state?.isPaused ?? false,
    oldestWaitMs: state?.waitMs ?? null,
    doneTotal: state?.doneTotal ?? 0,
    failedTotal: state?.failedTotal ?? 0,
  };
}

async function readTallies(store: Store): Promise<Tallies> {
  return {
    due: (await tallyPart(store, 'due')).tally,
    later: (await tallyPart(store, 'later')).tally,
    failed: (await tallyPart(store, 'failed')).tally,
  };
}

export async function scanWaitingLists(store: Store): Promise<string[]> {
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
