import type { QueueCounts } from '../../core/status.ts';
import type { Registration } from './exchange.ts';
import { lanesOf } from './keys.ts';
import type { Store } from './store.ts';

/** The parts of the keys that all queues share: delayed messages that are due, those that are not, and failed ones. */
export type SharedPart = 'due' | 'later' | 'failed';

/** Messages by queue. Those that name none are under the empty name. */
export type Tally = Map<string, number>;

export interface Overview {
  /** Of the lanes asked about. */
  readonly listed: number;
  readonly shared: Readonly<Record<SharedPart, number>>;
  readonly consumers: readonly KnownConsumer[];
}

export interface KnownConsumer extends Registration {
  readonly id: string;
  readonly alive: boolean;
  /** How many messages it holds of each lane. */
  readonly held: readonly number[];
}

/** All that can be counted without reading a message. */
export async function readOverview(store: Store, queues: readonly string[]): Promise<Overview> {
  type Reply = [number, number, number, number, [Buffer, Buffer, number, number[]][]];
  const lists = lanesOf(store.namespace, queues).map(({ key }) => key);
  const keys = [...store.keys('leases', 'consumers', 'delayed', 'failed'), ...lists];
  const [listed, due, later, failed, rows] = await store.run<Reply>('overview', keys, lists);
  const consumers = rows.map(([id, registration, alive, held]) => ({
    ...(JSON.parse(String(registration)) as Registration),
    id: String(id),
    alive: alive === 1,
    held,
  }));
  return { listed, shared: { due, later, failed }, consumers };
}

/** Reads a shared key a page at a time, so that Redis is never busy for long. `tally` fills as it goes. */
export async function tallyPart(
  store: Store,
  part: SharedPart,
  tally: Tally = new Map(),
): Promise<{ tally: Tally; bytes: number }> {
  for (let seen = 0, bytes = 0; ; ) {
    const keys = store.keys('delayed', 'failed');
    const [pageBytes, rows] = await store.run<[number, [Buffer, number][]]>('tally', keys, [part, seen]);
    if (rows.length === 0) return { tally, bytes };
    bytes += pageBytes;
    for (const [name, count] of rows) {
      tally.set(String(name), (tally.get(String(name)) ?? 0) + count);
      seen += count;
    }
  }
}

/** The living consumers of a queue. */
export function consumersOf(queue: string, { consumers }: Overview): KnownConsumer[] {
  return consumers.filter(({ alive, lanes }) => alive && lanes.some((lane) => lane.queue === queue));
}

/** Due messages and those of dead consumers are waiting: all they lack is a consumer. */
export function countsOf(
  queues: readonly string[],
  overview: Overview,
  tallies: Partial<Record<SharedPart, Tally>>,
): QueueCounts {
  const shared = (part: SharedPart): number =>
    Math.min(overview.shared[part], sum(queues.map((queue) => tallies[part]?.get(queue) ?? 0)));
  const held = (alive: boolean): number =>
    sum(
      overview.consumers
        .filter((consumer) => consumer.alive === alive)
        .flatMap(({ lanes, held }) => held.filter((_, index) => queues.includes(lanes[index]?.queue ?? ''))),
    );
  return {
    waiting: overview.listed + shared('due') + held(false),
    running: held(true),
    delayed: shared('later'),
    failed: shared('failed'),
  };
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
