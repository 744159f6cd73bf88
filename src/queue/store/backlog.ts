import { setTimeout as sleep } from 'node:timers/promises';
import { type Counts, countsOf, readOverview, type SharedPart, type Tally, tallyPart } from './counts.ts';
import type { Store } from './store.ts';

/** Up to this many messages, a shared key is read anew for every answer. */
const ALWAYS_READ = 500;
/** A larger one is read in the background, with rests that keep Redis's load near 2%. */
const REST_PER_READING_MS = 50;
const PATIENCE_MS = 400;

/** Counts for frequent polling. Waiting lists and claims are exact; each queue's share of a large shared key may lag. */
export class Backlog {
  readonly #store: Store;
  readonly #parts: Readonly<Record<SharedPart, RecentTally>>;

  constructor(store: Store) {
    this.#store = store;
    this.#parts = {
      due: new RecentTally(store, 'due'),
      later: new RecentTally(store, 'later'),
      failed: new RecentTally(store, 'failed'),
    };
  }

  async counts(queues: readonly string[]): Promise<Counts> {
    const overview = await readOverview(this.#store, queues);
    const read = (part: SharedPart): Promise<Tally> => this.#parts[part].read(overview.shared[part]);
    const [due, later, failed] = await Promise.all([read('due'), read('later'), read('failed')]);
    return countsOf(queues, overview, { due, later, failed });
  }
}

class RecentTally {
  readonly #store: Store;
  readonly #part: SharedPart;
  #latest: Tally = new Map();
  #reading: Promise<void> | null = null;
  #restUntilMs = 0;

  constructor(store: Store, part: SharedPart) {
    this.#store = store;
    this.#part = part;
  }

  async read(total: number): Promise<Tally> {
    if (total <= ALWAYS_READ) {
      this.#latest = total === 0 ? new Map() : await tallyPart(this.#store, this.#part);
      this.#restUntilMs = 0;
    } else if (!this.#reading && performance.now() >= this.#restUntilMs) {
      this.#reading = this.#refresh();
      await Promise.race([this.#reading, sleep(PATIENCE_MS, undefined, { ref: false })]);
    }
    return this.#latest;
  }

  async #refresh(): Promise<void> {
    const startMs = performance.now();
    const tally: Tally = new Map();
    // The first time, a count that is still growing is better than none.
    if (this.#latest.size === 0) this.#latest = tally;
    try {
      this.#latest = await tallyPart(this.#store, this.#part, tally);
      this.#restUntilMs = performance.now() + (performance.now() - startMs) * REST_PER_READING_MS;
    } catch {
      // The next overview reports the outage.
    }
    this.#reading = null;
  }
}
