import { hasExited } from '../identity.ts';
import { readLull } from './lull.ts';
import type { Store } from './store.ts';

/** A consumer that has been silent for this long is dead. */
export const LEASE_MS = 5000;
/** A handler is stopped after this long without word from Redis. A shorter outage does not disturb it. */
export const CUT_OFF_MS = 9000;
/** Outlasts a serial handler that is cut off. */
export const SERIAL_LEASE_MS = CUT_OFF_MS + 3000;
export const HEARTBEAT_MS = 250;
/** After Redis may have been away, consumers have this long to renew. A shorter absence lets no lease run out. */
export const GRACE_MS = 3000;

/** A time in which Redis was there without a break, in Unix milliseconds by its clock. */
export interface Heard {
  readonly sinceMs: number;
  readonly untilMs: number;
}

export interface LeaseTerm {
  readonly consumer: string;
  /** As the `consumers` hash holds it. */
  readonly registrationJson: string;
  readonly leaseMs: number;
}

export interface Heartbeat {
  readonly renewed: boolean;
  readonly heard: Heard;
  readonly due: number;
  readonly dead: readonly (readonly [consumer: string, reason: 'expired' | 'exited'])[];
}

export async function heartbeat(
  store: Store,
  term: LeaseTerm,
  hasTurn: boolean,
  rested: Heard | null,
): Promise<Heartbeat> {
  const keys = store.keys('leases', 'consumers', 'turns', 'pulse', 'epoch', 'delayed');
  const args = [term.consumer, term.registrationJson, term.leaseMs, hasTurn ? 1 : 0, LEASE_MS, GRACE_MS];
  args.push(rested?.sinceMs ?? 0, rested?.untilMs ?? 0);
  type Reply = [number, number, Buffer[], [Buffer, Buffer] | [], number, number];
  const [renewed, due, expired, [holder, registration], sinceMs, untilMs] = await store.run<Reply>(
    'heartbeat',
    keys,
    args,
  );
  const dead = expired.map((consumer): Heartbeat['dead'][number] => [String(consumer), 'expired']);
  // A serial lease is long for the sake of a handler that may still be running. Here we can see that none is.
  if (holder && hasExited({ ...JSON.parse(String(registration)), id: String(holder) }))
    dead.push([String(holder), 'exited']);
  return { renewed: renewed === 1, heard: { sinceMs, untilMs }, due, dead };
}

/** With no script, so `nowMs` is our reckoning of Redis's clock. `ending` counts the leases that end within `horizonMs`. */
export async function renewIdle(
  store: Store,
  { consumer, leaseMs }: LeaseTerm,
  nowMs: number,
  horizonMs: number,
): Promise<{ renewed: boolean; ending: number }> {
  const leases = `${store.base}leases`;
  const [changed, ending] = await store.connection.call((client) =>
    Promise.all([
      client.zadd(leases, 'XX', 'GT', 'CH', nowMs + leaseMs, consumer),
      client.zcount(leases, '-inf', nowMs + horizonMs),
    ]),
  );
  return { renewed: changed === 1, ending };
}

export async function readClockMs(store: Store): Promise<number> {
  // On a Cluster, only a request with a key reaches the node that has the queues.
  const time = await store.connection.call(async (client) => (client.isCluster ? null : client.time()));
  return time ? Number(time[0]) * 1000 + Number(time[1]) / 1000 : (await readLull(store)).nowMs;
}

/** Moves a page of due messages to their queues, and resolves with how many are still due. */
export function promote(store: Store): Promise<number> {
  return store.run('promote', store.keys('delayed', 'failed'), []);
}

/** Why messages go back. With `surplus`, all below a ticket but those to keep; otherwise the consumer is removed. */
export type GiveBack =
  readonly ['left' | 'expired' | 'exited'] | readonly ['surplus', below: number, ...keep: string[]];

/** Returns a page of a consumer's messages to the front of their queues. */
export async function giveBack(
  store: Store,
  consumer: string,
  what: GiveBack,
): Promise<{ returned: number; left: number }> {
  const keys = store.keys('leases', 'consumers', 'turns', 'fences');
  const [returned, left] = await store.run<[number, number]>('give-back', keys, [consumer, ...what]);
  return { returned, left };
}

export async function giveAllBack(store: Store, consumer: string, what: GiveBack): Promise<void> {
  while ((await giveBack(store, consumer, what)).left > 0);
}
