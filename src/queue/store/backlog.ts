import { setTimeout as sleep } from 'node:timers/promises';
import type { QueueCounts } from '../../core/status.ts';
import { uptimeMs } from '../clock.ts';
import { countsOf, type Overview, type SharedPart, type Tally, tallyPart } from './counts.ts';
import type { Store } from './store.ts';

/** About what a reading costs Redis. */
const COST_MS = { message: 0.002, byte: 0.000_005 } as const;
/** The rest after a reading, as a multiple of its cost: Redis's load stays near 2%, or 0.1% if the total is the same. */
const REST = { changed: 50, unchanged: 1000 } as const;
/** A reading that takes longer goes on in the background. */
const PATIENCE_MS = 400;

/** Counts for frequent polling. Waiting lists and claims are exact; each queue's share of a large shared key may lag. */
export class Backlog {
  readonly #parts: Readonly<Record<SharedPart, RecentTally>>;

  constructor(store: Store) {
    this.#parts = {
      due: new RecentTally(store, 'due'),
      later: new RecentTally(store, 'later'),
      failed: new RecentTally(store, 'failed'),
    };
  }

  /** The counts of the other parts are 0. */
  async counts(queues: readonly string[], overview: Overview, parts: readonly SharedPart[]): Promise<QueueCounts> {
    const read = async (part: SharedPart): Promise<[SharedPart, Tally]> => [
      part,
      await this.#parts[part].read(overview.shared[part]),
    ];
    return countsOf(queues, overview, Object.fromEntries(await Promise.all(parts.map(read))));
  }
}

class RecentTally {
  readonly #store: Store;
  readonly #part: SharedPart;
  #latest: Tally = new Map();
  #last = { total: 0, costMs: 0, atMs: 0 };
  #reading: Promise<unknown> | null = null;

  constructor(store: Store, part: SharedPart) {
    this.#store = store;
    this.#part = part;
  }

  async read(total: number): Promise<Tally> {
    const last = this.#last;
    // A key that has shrunk costs less to read again.
    const costMs = last.costMs * Math.min(1, total / Math.max(1, last.total));
    const isRested = uptimeMs() - last.atMs >= costMs * REST[total === last.total ? 'unchanged' : 'changed'];
    if (total === 0) return new Map();
    if (isRested) this.#reading ??= Promise.race([this.#refresh(total), sleep(PATIENCE_MS, null, { ref: false })]);
    await this.#reading;
    return this.#latest;
  }

  async #refresh(total: number): Promise<void> {
    const growing: Tally = new Map();
    // The first time, a count that is still growing is better than none.
    if (this.#latest.size === 0) this.#latest = growing;
    try {
      const { tally, bytes } = await tallyPart(this.#store, this.#part, growing);
      this.#latest = tally;
      this.#last = { total, costMs: total * COST_MS.message + bytes * COST_MS.byte, atMs: uptimeMs() };
    } catch {
      // The next overview reports the outage.
    }
    this.#reading = null;
  }
}
