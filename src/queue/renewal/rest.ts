import type { Namespace } from '../../core/queue-spec.ts';
import { pause, uptimeMs } from '../clock.ts';
import { GRACE_MS, HEARTBEAT_MS, type Heard, type LeaseTerm, readClockMs, renewIdle } from '../store/lease.ts';
import { readLull, watchKeys } from '../store/lull.ts';
import { Store } from '../store/store.ts';

/** Under half a lease, so that a lease that would end before the next renewal is not a living consumer's. */
const RENEW_EVERY_MS = 2400;
/** A lease that ends later is seen in time at the next renewal. */
const HORIZON_MS = RENEW_EVERY_MS - HEARTBEAT_MS;
/** Redis's clock may be set, so our reckoning of it is corrected at every so many renewals. */
const RENEWALS_PER_CLOCK_READ = 4;
const TICK_MS = 200;
const AFTER_FAILURE_MS = 10_000;

export interface RestEvents {
  isIdle(): boolean;
  onRenewed(sentAtMs: number): void;
}

/**
 * Stands in for the heartbeat of a consumer that holds nothing, with few commands. It ends as soon as there may be a
 * chore: a message is due, or another's lease is about to end.
 */
export class Rest {
  readonly #store: Store;
  readonly #term: LeaseTerm;
  readonly #events: RestEvents;
  #hasDelayedChanged = false;
  #wasInterrupted = false;
  #notBeforeMs = 0;

  constructor(url: string, namespace: Namespace, term: LeaseTerm, events: RestEvents) {
    this.#store = new Store(url, namespace, 0, (key) => {
      this.#wasInterrupted ||= key === null;
      this.#hasDelayedChanged ||= key === `${this.#store.base}delayed`;
    });
    this.#term = term;
    this.#events = events;
  }

  /** After a heartbeat. Resolves with what the next may vouch for, if Redis was there all the time. */
  async take(heard: Heard, ended: AbortSignal): Promise<Heard | null> {
    if (!this.#events.isIdle() || uptimeMs() < this.#notBeforeMs) return null;
    try {
      const untilMs = await this.#rest(heard.untilMs, ended);
      return untilMs === null || this.#wasInterrupted ? null : { ...heard, untilMs };
    } catch {
      // Heartbeats do all of it, and the consumer reports an outage.
      this.#notBeforeMs = uptimeMs() + AFTER_FAILURE_MS;
      return null;
    }
  }

  close(): void {
    this.#store.connection.close();
  }

  /** Takes and gives the time of the last renewal. Null after a gap, or a loss of the lease. */
  async #rest(heartbeatAtMs: number, ended: AbortSignal): Promise<number | null> {
    const store = this.#store;
    let [renewedAtMs, dueAtMs, offsetMs, renewals] = [heartbeatAtMs, 0, 0, 0];
    // By Redis's clock, and never ahead of it.
    const nowMs = (): number => Math.floor(uptimeMs() + offsetMs);
    this.#hasDelayedChanged = true;
    this.#wasInterrupted = false;
    while (this.#events.isIdle() && !ended.aborted && !this.#wasInterrupted) {
      if (this.#hasDelayedChanged) {
        this.#hasDelayedChanged = false;
        if (!(await watchKeys(store, store.keys('delayed')))) throw new Error('Redis does not tell of changes');
        const lull = await readLull(store);
        [dueAtMs, offsetMs] = [lull.firstDueMs, lull.nowMs - uptimeMs()];
        if (lull.firstLeaseEndMs <= renewedAtMs + HORIZON_MS) break;
      }
      if (nowMs() >= dueAtMs) break;
      // A clock that was set back would put the renewal off.
      if (nowMs() < renewedAtMs - GRACE_MS) return null;
      if (nowMs() >= renewedAtMs + RENEW_EVERY_MS) {
        if (++renewals % RENEWALS_PER_CLOCK_READ === 0) offsetMs = (await readClockMs(store)) - uptimeMs();
        const [sentAtMs, atMs] = [uptimeMs(), nowMs()];
        if (Math.abs(atMs - renewedAtMs) >= GRACE_MS) return null;
        const { renewed, ending } = await renewIdle(store, this.#term, atMs, HORIZON_MS);
        if (!renewed || nowMs() - renewedAtMs >= GRACE_MS) return null;
        this.#events.onRenewed(sentAtMs);
        renewedAtMs = atMs;
        if (ending > 0) break;
      }
      await pause(Math.min(TICK_MS, Math.min(dueAtMs, renewedAtMs + RENEW_EVERY_MS) - nowMs()), ended);
    }
    return renewedAtMs;
  }
}
