import { formatDuration } from '../core/units.ts';
import { uptimeMs } from './clock.ts';
import type { LockOwner, Locks, LockTerm } from './lock.ts';

export interface WorkerLockAnswer {
  readonly answer: 'acquired' | 'held';
  /** Who has it, in words, if that is a worker too. */
  readonly holder: string | null;
}

const RELEASED = 'released';
const MOST_HOLDER_CHARACTERS = 200;

/**
 * The locks of `one_host` workers. A host that waits has seen how long the lock would last, so it is not fooled by one
 * that Redis has evicted or forgotten while its holder is cut off.
 */
export class WorkerLocks {
  /** By lock: the other worker that was last seen to have it, and until when in `uptimeMs`. */
  readonly #seen = new Map<string, { readonly holder: string; readonly untilMs: number }>();

  constructor(private readonly locks: Locks) {}

  /** `own` is how the others are to name this host. */
  async acquire(term: LockTerm, own: string): Promise<WorkerLockAnswer> {
    const { name, token } = term;
    const seen = this.#seen.get(name);
    if (seen && uptimeMs() < seen.untilMs) {
      const found = await this.#look(name);
      if (found.isHeld) return { answer: 'held', holder: found.holder };
      const leftMs = seen.untilMs - uptimeMs();
      if (!found.wasReleased && leftMs > 0)
        throw new Error(
          `its lock has vanished from Redis, and ${seen.holder} may go on for up to ${formatDuration(Math.ceil(leftMs / 60_000) * 60_000)}`,
        );
    }
    this.#seen.delete(name);
    if ((await this.locks.acquire(term)) !== 'acquired')
      return { answer: 'held', holder: (await this.#look(name)).holder };
    // Without the note, other hosts only lack our name.
    await this.locks.leaveNote(name, `${token} ${own}`).catch(() => {});
    return { answer: 'acquired', holder: null };
  }

  async release(owner: LockOwner): Promise<void> {
    if (await this.locks.extend({ ...owner, ttlMs: 0 })) await this.locks.leaveNote(owner.name, RELEASED);
  }

  async #look(name: string): Promise<{ isHeld: boolean; wasReleased: boolean; holder: string | null }> {
    const askedAtMs = uptimeMs();
    const { token, leftMs, note } = await this.locks.look(name);
    const earlier = this.#seen.get(name)?.holder ?? null;
    // A job or `withLock` that shares the name leaves no note. Redis may also have lost a worker's.
    const noted = note?.startsWith(`${token} `) ? note.slice(`${token} `.length, MOST_HOLDER_CHARACTERS) : null;
    const holder = noted ?? (note === null ? earlier : null);
    if (token !== null && holder !== null) this.#seen.set(name, { holder, untilMs: askedAtMs + leftMs });
    else if (token !== null) this.#seen.delete(name);
    return { isHeld: token !== null, wasReleased: note === RELEASED, holder };
  }
}
