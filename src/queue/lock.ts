import type { Connection } from './redis/connection.ts';

export interface LockOwner {
  readonly name: string;
  readonly token: string;
}

export interface LockTerm extends LockOwner {
  readonly ttlMs: number;
}

export interface LockRequest extends LockTerm {
  /** A scheduled time, in wall-clock milliseconds. Only the first request for a slot can get the lock. */
  readonly slot?: number;
}

export type LockAnswer = 'acquired' | 'held' | 'slot_taken';

export async function acquireLock(redis: Connection, { name, token, ttlMs, slot }: LockRequest): Promise<LockAnswer> {
  const keys = [lockKey(name), `{redis-queue}-slots:${name}`];
  return String(await redis.run<Buffer>('acquire-lock', keys, [token, Math.ceil(ttlMs), slot ?? ''])) as LockAnswer;
}

/** False when the lock has expired or is another's. */
export async function renewLock(redis: Connection, { name, token, ttlMs }: LockTerm): Promise<boolean> {
  return (await redis.run<number>('renew-lock', [lockKey(name)], [token, Math.ceil(ttlMs)])) === 1;
}

export async function releaseLock(redis: Connection, { name, token }: LockOwner): Promise<void> {
  await renewLock(redis, { name, token, ttlMs: 0 });
}

function lockKey(name: string): string {
  return `{redis-queue}-lock:${name}`;
}
