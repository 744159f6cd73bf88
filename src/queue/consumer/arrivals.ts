import { after } from '../clock.ts';
import { Connection } from '../redis/connection.ts';
import { POLL_MS } from '../store/exchange.ts';
import type { Lane } from '../store/keys.ts';

const BLOCK_SECONDS = 2;

/** Tells when a lane may have a message, without taking it. PHP's producers announce nothing; they only push. */
export class Arrivals {
  readonly #watches: readonly { readonly lane: Lane; readonly redis: Connection; active: boolean }[];
  readonly #onArrival: () => void;
  #timer: NodeJS.Timeout | undefined;

  constructor(url: string, lanes: readonly Lane[], onArrival: () => void) {
    this.#watches = lanes.map((lane) => ({ lane, redis: new Connection(url, lane.key, 0), active: false }));
    this.#onArrival = onArrival;
  }

  /** Watches the lanes. With `waitMs` no message could be taken sooner, so it only lets that time pass. */
  expect(waitMs: number, paused: readonly Lane[]): void {
    clearTimeout(this.#timer);
    if (waitMs > 0 || paused.length > 0) this.#timer = after(waitMs || POLL_MS, this.#onArrival);
    if (waitMs > 0) return;
    for (const watch of this.#watches) {
      if (watch.active || paused.includes(watch.lane)) continue;
      watch.active = true;
      const { key } = watch.lane;
      const report = (): void => {
        watch.active = false;
        this.#onArrival();
      };
      // Moving the last element to where it already is blocks until there is one, and changes nothing.
      watch.redis
        .call((client) => client.blmoveBuffer(key, key, 'RIGHT', 'RIGHT', BLOCK_SECONDS), {
          blocksMs: BLOCK_SECONDS * 1000,
        })
        .then(report, () => setTimeout(report, POLL_MS).unref());
    }
  }

  close(): void {
    clearTimeout(this.#timer);
    for (const { redis } of this.#watches) redis.close();
  }
}
