import { lanesOf } from './keys.ts';
import type { Store } from './store.ts';

export interface Counts {
  waiting: number;
  running: number;
  delayed: number;
  failed: number;
}

/** The parts of the keys that all queues share: delayed messages that are due, those that are not, and failed ones. */
export const SHARED_PARTS = ['due', 'later', 'failed'] as const;
export type SharedPart = (typeof SHARED_PARTS)[number];

/** Messages by queue. Those that name none are under the empty name. */
export type Tally = Map<string, number>;

export interface Overview {
  /** Of the lanes asked about. */
  readonly listed: number;
  readonly shared: Readonly<Record<SharedPart, number>>;
  readonly consumerLanes: readonly ConsumerLane[];
}

/** One consumer's part in one lane. */
interface ConsumerLane {
  readonly consumer: string;
  readonly queue: string;
  readonly held: number;
  readonly alive: boolean;
}

const PAGE = 1000;

/** All that can be counted without reading a message. */
export async function readOverview(store: Store, queues: readonly string[]): Promise<Overview> {
  type Reply = [number, number, number, number, [Buffer, Buffer, number, number][]];
  const [listed, due, later, failed, rows] = await store.run<Reply>('overview', [], lanesOf(store.namespace, queues));
  const consumerLanes = rows.map(([consumer, queue, held, alive]) => ({
    consumer: String(consumer),
    queue: String(queue),
    held,
    alive: alive === 1,
  }));
  return { listed, shared: { due, later, failed }, consumerLanes };
}

/** Reads a shared key a page at a time, so that Redis is never busy for long. `tally` fills as it goes. */
export async function tallyPart(store: Store, part: SharedPart, tally: Tally = new Map()): Promise<Tally> {
  for (let from = 0, seen = 0; seen === from; from += PAGE) {
    for (const [name, count] of await store.run<[Buffer, number][]>('tally', [part, from, PAGE])) {
      tally.set(String(name), (tally.get(String(name)) ?? 0) + count);
      seen += count;
    }
  }
  return tally;
}

/** Due messages and those of dead consumers are waiting: all they lack is a consumer. */
export function countsOf(queues: readonly string[], overview: Overview, tallies: Record<SharedPart, Tally>): Counts {
  const shared = (part: SharedPart): number =>
    Math.min(overview.shared[part], sum(queues.map((queue) => tallies[part].get(queue) ?? 0)));
  const held = (alive: boolean): number =>
    sum(
      overview.consumerLanes.filter((one) => one.alive === alive && queues.includes(one.queue)).map((one) => one.held),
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
