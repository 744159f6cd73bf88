import type { Namespace } from '../../core/queue-spec.ts';
import { uptimeMs } from '../clock.ts';
import { readLull, watchKeys } from './lull.ts';
import { Store } from './store.ts';

/** Asking again also shows that the connection is alive. */
const LONGEST_LULL_MS = 3000;

export interface Reading<T> {
  /** All that it depends on, beside the leases and the delayed messages. */
  readonly keys: readonly string[];
  read(): Promise<T>;
  /** Whether it stays true until a key is written, a lease ends or a message is due. */
  isQuiet(value: T): boolean;
}

interface Kept<T> {
  readonly keys: readonly string[];
  readonly value: T;
  readonly atMs: number;
}

/** Spares Redis the polling of idle queues: a reading is used again until Redis tells of a change. */
export class QuietReads<T> {
  readonly #store: Store;
  readonly #kept = new Map<string, Kept<T>>();
  /** Those whose last reading was quiet. Watching a busy queue would only add work. */
  readonly #quiet = new Set<string>();
  /** For each reading that is on its way, the keys that have changed meanwhile. */
  readonly #changesSince = new Set<Set<string | null>>();
  #lullEndMs: Promise<number> | undefined;

  constructor(url: string, namespace: Namespace) {
    this.#store = new Store(url, namespace, 0, (key) => {
      for (const changes of this.#changesSince) changes.add(key);
      for (const [id, { keys }] of this.#kept) if (key === null || keys.includes(key)) this.#kept.delete(id);
      if (key === null || key === `${this.#store.base}delayed`) this.#lullEndMs = undefined;
    });
  }

  async get(id: string, { keys, read, isQuiet }: Reading<T>): Promise<{ value: T; ageMs: number }> {
    const kept = this.#kept.has(id) && (await this.#isLull()) && this.#kept.get(id);
    if (kept) return { value: kept.value, ageMs: Math.round(uptimeMs() - kept.atMs) };
    this.#kept.delete(id);
    const changes = new Set<string | null>();
    this.#changesSince.add(changes);
    try {
      const isWatched = this.#quiet.delete(id) && (await watchKeys(this.#store, keys).catch(() => false));
      const value = await read();
      if (isQuiet(value)) this.#quiet.add(id);
      if (isWatched && this.#quiet.has(id) && ![null, ...keys].some((key) => changes.has(key)))
        this.#kept.set(id, { keys, value, atMs: uptimeMs() });
      return { value, ageMs: 0 };
    } finally {
      this.#changesSince.delete(changes);
    }
  }

  close(): void {
    this.#store.connection.close();
  }

  async #isLull(): Promise<boolean> {
    const known = this.#lullEndMs;
    if (known && uptimeMs() < (await known)) return true;
    if (!this.#lullEndMs || this.#lullEndMs === known) this.#lullEndMs = this.#readLullEndMs().catch(() => 0);
    return uptimeMs() < (await this.#lullEndMs);
  }

  async #readLullEndMs(): Promise<number> {
    const [store, askedAtMs] = [this.#store, uptimeMs()];
    if (!(await watchKeys(store, store.keys('delayed')))) return 0;
    const { nowMs, firstLeaseEndMs, firstDueMs } = await readLull(store);
    return askedAtMs + Math.min(LONGEST_LULL_MS, firstLeaseEndMs - nowMs, firstDueMs - nowMs);
  }
}
