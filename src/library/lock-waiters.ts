import { after, uptimeMs } from '../queue/clock.ts';

/** After a process has passed a lock among its own callers for this long, the other processes get a chance. */
const LONGEST_STREAK_MS = 500;

interface Waiter {
  readonly proceed: () => void;
  readonly fail: (error: unknown) => void;
  timer?: NodeJS.Timeout;
}

const byLock = new Map<string, LockWaiters>();

/** This process's callers of one lock, in order. Only the first asks Redis again and again. */
export class LockWaiters {
  readonly #id: string;
  readonly #waiters = new Set<Waiter>();
  #streakSinceMs: number | null = null;

  private constructor(id: string) {
    this.#id = id;
  }

  /** Calls `use` once the earlier callers have finished, or at the deadline for one last try. */
  static async inOrder<T>(id: string, deadlineMs: number, use: (waiters: LockWaiters) => Promise<T>): Promise<T> {
    const waiters = byLock.get(id) ?? new LockWaiters(id);
    byLock.set(id, waiters);
    const { promise, waiter } = waiters.#join(deadlineMs);
    try {
      await promise;
      return await use(waiters);
    } finally {
      waiters.#leave(waiter);
    }
  }

  /** Whether the next caller should pause before it asks. Otherwise the lock is never free when another process does. */
  mustYield(): boolean {
    if (this.#streakSinceMs === null || uptimeMs() - this.#streakSinceMs < LONGEST_STREAK_MS) return false;
    this.#streakSinceMs = null;
    return true;
  }

  acquired(): void {
    this.#streakSinceMs ??= uptimeMs();
  }

  /** Or each would take its own seconds to find that Redis is away. */
  failWaiting(error: unknown): void {
    for (const { fail } of this.#waiters) fail(error);
  }

  #join(deadlineMs: number): { promise: Promise<void>; waiter: Waiter } {
    let waiter!: Waiter;
    const promise = new Promise<void>((proceed, fail) => {
      waiter = { proceed, fail };
    });
    if (this.#waiters.add(waiter).size === 1) waiter.proceed();
    else waiter.timer = after(Math.max(0, Math.ceil(deadlineMs - uptimeMs())), waiter.proceed);
    return { promise, waiter };
  }

  #leave(waiter: Waiter): void {
    clearTimeout(waiter.timer);
    this.#waiters.delete(waiter);
    const [first] = this.#waiters;
    if (first) first.proceed();
    else byLock.delete(this.#id);
  }
}
