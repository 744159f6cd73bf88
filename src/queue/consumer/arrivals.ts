import type { Namespace } from '../../core/queue-spec.ts';
import { after } from '../clock.ts';
import type { Client } from '../redis/clients.ts';
import { Connection } from '../redis/connection.ts';
import { POLL_MS } from '../store/exchange.ts';
import type { Lane } from '../store/keys.ts';
import { Store } from '../store/store.ts';

/** A connection can be dropped without a word, and a Cluster slot can move. */
const WATCH_AGAIN_MS = 4000;
const BLOCK_SECONDS = 2;

/** What else keeps a consumer from messages, and whose end it must hear of. */
export interface Obstacles {
  readonly paused: readonly Lane[];
  /** Another consumer has the serial turn. */
  readonly standsBy: boolean;
}

function hasAny({ paused, standsBy }: Obstacles): boolean {
  return standsBy || paused.length > 0;
}

/** Tells when a lane may have a message, without taking it. PHP's producers announce nothing; they only push. */
export class Arrivals {
  readonly #store: Store;
  readonly #lanes: readonly { readonly lane: Lane; readonly redis: Connection; isBlocked: boolean }[];
  readonly #onArrival: () => void;
  /** Set while Redis owes us word of a change. */
  #watch: { readonly obstacles: Obstacles; timer?: NodeJS.Timeout } | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isRefused = false;

  constructor(url: string, namespace: Namespace, lanes: readonly Lane[], onArrival: () => void) {
    this.#store = new Store(url, namespace, 0, () => this.#report());
    this.#lanes = lanes.map((lane) => ({ lane, redis: new Connection(url, lane.key, 0), isBlocked: false }));
    this.#onArrival = onArrival;
  }

  /** Watches the lanes. With `waitMs` no message could be taken sooner, so it only lets that time pass. */
  expect(waitMs: number, obstacles: Obstacles): void {
    clearTimeout(this.#timer);
    if (waitMs > 0) this.#timer = after(waitMs, this.#onArrival);
    else if (this.#isRefused) this.#block(obstacles);
    else if (!this.#watch || hasAny(obstacles) || hasAny(this.#watch.obstacles)) void this.#watchLanes(obstacles);
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#endWatch();
    this.#store.connection.close();
    for (const { redis } of this.#lanes) redis.close();
  }

  async #watchLanes(obstacles: Obstacles): Promise<void> {
    this.#endWatch();
    this.#watch = { obstacles };
    const watch = this.#watch;
    try {
      const found = await this.#store.connection.watch((client) => this.#hasWork(client, obstacles));
      if (watch !== this.#watch) return;
      this.#isRefused = found === null;
      if (found === false) watch.timer = after(WATCH_AGAIN_MS, () => void this.#watchLanes(obstacles));
      else this.#report();
      if (this.#isRefused) this.#store.connection.close();
    } catch {
      if (watch === this.#watch) watch.timer = after(POLL_MS, () => this.#report());
    }
  }

  async #hasWork(client: Client, { paused, standsBy }: Obstacles): Promise<boolean> {
    const lanes = this.#lanes.map(({ lane }) => lane);
    const open = lanes.flatMap((lane) => (paused.includes(lane) ? [] : lane.key));
    const entries = (hash: string, of: readonly Lane[]): Promise<(string | null)[]> =>
      client.hmget(this.#store.base + hash, ...of.map(({ queue }) => queue));
    const [filled, pauses, holders] = await Promise.all([
      open.length > 0 ? client.exists(open) : 0,
      paused.length > 0 ? entries('paused', paused) : null,
      standsBy ? entries('turns', lanes) : null,
    ]);
    return Boolean(filled > 0 || pauses?.includes(null) || holders?.every((holder) => holder === null));
  }

  #report(): void {
    if (!this.#watch) return;
    this.#endWatch();
    this.#onArrival();
  }

  #endWatch(): void {
    clearTimeout(this.#watch?.timer);
    this.#watch = undefined;
  }

  /** For a Redis that does not tell of changes. Each consumer that waits is sent a copy of the message. */
  #block(obstacles: Obstacles): void {
    if (hasAny(obstacles)) this.#timer = after(POLL_MS, this.#onArrival);
    for (const wait of this.#lanes) {
      if (wait.isBlocked || obstacles.paused.includes(wait.lane)) continue;
      wait.isBlocked = true;
      const { key } = wait.lane;
      const report = (): void => {
        wait.isBlocked = false;
        this.#onArrival();
      };
      // Moving the last element to where it already is blocks until there is one, and changes nothing.
      wait.redis
        .call((client) => client.blmoveBuffer(key, key, 'RIGHT', 'RIGHT', BLOCK_SECONDS), {
          blocksMs: BLOCK_SECONDS * 1000,
        })
        .then(report, () => setTimeout(report, POLL_MS).unref());
    }
  }
}
