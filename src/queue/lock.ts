import { setTimeout as sleep } from 'node:timers/promises';
import { type CallOptions, Connection } from './redis/connection.ts';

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

/** The part of its term for which a lock is trusted. The rest is its holder's time to stop. */
export const TRUSTED_SHARE = 0.5;

/** Locks are never prefixed. */
const BASE = '{redis-queue}-';
const NOTE_KEPT_MS = 365 * 86_400_000;
const LONGEST_DOUBT_MS = 250;
const EPOCH = `${BASE}epoch`;

/** The locks of `withLock` and `one_host` on one Redis. */
export class Locks {
  readonly #redis: Connection;
  readonly #isUrgent: boolean;

  /** With `isUrgent`, a connection that has died silently is replaced within a small part of the lock's term. */
  constructor(url: string, options: { readonly patienceMs?: number | undefined; readonly isUrgent?: boolean } = {}) {
    this.#redis = new Connection(url, EPOCH, options.patienceMs);
    this.#isUrgent = options.isUrgent ?? false;
  }

  /** Takes two seconds more when Redis may have just forgotten a holder: see `lua/includes/epoch.lua`. */
  async acquire(request: LockRequest, onTry?: () => void): Promise<LockAnswer> {
    const { name, token, ttlMs, slot } = request;
    const keys = [lockKey(name), `${BASE}slots:${name}`, EPOCH];
    const args = [token, Math.ceil(ttlMs), slot ?? ''];
    const [answer, waitMs] = await this.#redis.run<[Buffer, number]>(
      'acquire-lock',
      keys,
      args,
      this.#options(ttlMs, onTry),
    );
    if (waitMs === 0) return String(answer) as LockAnswer;
    await sleep(waitMs + 1);
    return (await this.extend(request, onTry)) ? 'acquired' : 'held';
  }

  /** False when the lock has expired or is another's. */
  async extend({ name, token, ttlMs }: LockTerm, onTry?: () => void): Promise<boolean> {
    const args = [token, Math.ceil(ttlMs)];
    return (await this.#redis.run<number>('renew-lock', [lockKey(name)], args, this.#options(ttlMs, onTry))) === 1;
  }

  /**
   * For a holder that is still running, at least once a second. False when the lock was lost; if it is free it is
   * taken again all the same, so the holder must release it.
   */
  async renew(term: LockTerm): Promise<boolean> {
    if (await this.extend(term)) return true;
    const args = [term.token, Math.ceil(term.ttlMs)];
    return (await this.#redis.run<number>('reclaim-lock', [lockKey(term.name), EPOCH], args)) === 1;
  }

  async release({ name, token }: LockOwner): Promise<void> {
    await this.extend({ name, token, ttlMs: 0 });
  }

  /** For those who wait for a lock. It outlives the lock. */
  async leaveNote(name: string, note: string): Promise<void> {
    await this.#redis.call((client) => client.set(noteKey(name), note, 'PX', NOTE_KEPT_MS));
  }

  async look(name: string): Promise<{ token: string | null; leftMs: number; note: string | null }> {
    const [leftMs, [token = null, note = null]] = await this.#redis.call((client) =>
      Promise.all([client.pttl(lockKey(name)), client.mget(lockKey(name), noteKey(name))]),
    );
    return { token, leftMs, note };
  }

  async recordSuccess(name: string): Promise<void> {
    await this.#redis.run('last-success', [`${BASE}succeeded:${name}`], ['record']);
  }

  /** How long ago a run under the lock last succeeded, on any host. An age, so that no two clocks need agree. */
  successAgeMs(name: string): Promise<number | null> {
    return this.#redis.run('last-success', [`${BASE}succeeded:${name}`], ['read']);
  }

  close(): void {
    this.#redis.close();
  }

  #options(ttlMs: number, onTry: CallOptions['onTry']): CallOptions {
    // A release has no term.
    return { onTry, doubtMs: this.#isUrgent ? Math.min(LONGEST_DOUBT_MS, ttlMs / 8 || LONGEST_DOUBT_MS) : undefined };
  }
}

function noteKey(name: string): string {
  return `${BASE}holder:${name}`;
}

function lockKey(name: string): string {
  return `${BASE}lock:${name}`;
}
