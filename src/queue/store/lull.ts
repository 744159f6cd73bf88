import type { Store } from './store.ts';

/** What will happen with nobody writing to Redis. All in Unix milliseconds by its clock, and infinite for never. */
export interface Lull {
  readonly nowMs: number;
  readonly firstLeaseEndMs: number;
  readonly firstDueMs: number;
}

export async function readLull(store: Store): Promise<Lull> {
  const [nowMs, leaseEndMs, dueMs] = await store.run<[number, number, number]>(
    'lull',
    store.keys('leases', 'delayed'),
    [],
  );
  const orNever = (atMs: number): number => (atMs < 0 ? Number.POSITIVE_INFINITY : atMs);
  return { nowMs, firstLeaseEndMs: orNever(leaseEndMs), firstDueMs: orNever(dueMs) };
}

/** For a store with `onChange`. False if Redis will not tell of changes. */
export async function watchKeys(store: Store, keys: readonly string[]): Promise<boolean> {
  return (await store.connection.watch((client) => client.exists(...keys))) !== null;
}
