import type { Store } from './store.ts';

/** A consumer that has been silent for this long is dead. */
export const LEASE_MS = 5000;
export const HEARTBEAT_MS = 250;

/** Messages that have outlived this many consumers run alone, so that the next death has one suspect. */
export const CRASHES_BEFORE_ISOLATION = 2;

const PROMOTED_AT_ONCE = 500;

export interface Heartbeat {
  readonly renewed: boolean;
  /** Messages of dead consumers, now waiting again. */
  readonly recovered: number;
  readonly moreDue: boolean;
}

/** Renews a consumer's lease, and does the chores for every queue: recovery, and promotion of due messages. */
export async function heartbeat(store: Store, consumer: string): Promise<Heartbeat> {
  const [renewed, recovered, promoted] = await store.run<[number, number, number]>('heartbeat', [
    consumer,
    LEASE_MS,
    CRASHES_BEFORE_ISOLATION,
    PROMOTED_AT_ONCE,
  ]);
  return { renewed: renewed === 1, recovered, moreDue: promoted === PROMOTED_AT_ONCE };
}

/** Gives up the lease and any serial turn, and returns what is still held. */
export async function leave(store: Store, consumer: string): Promise<void> {
  await store.run('leave', [consumer]);
}
