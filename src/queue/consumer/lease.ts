import { uptimeMs } from '../clock.ts';
import { type LeaseRenewal, RENEWED_AT, RESPONSIVE_AT, startRenewalThread } from '../renewal/thread.ts';
import { LEASE_MS } from '../store/lease.ts';

/** Time to stop a serial handler before another consumer can take over. */
const MARGIN_MS = 500;

/** A consumer's own view of its lease. It errs towards "expired". */
export class Lease {
  readonly #times = new BigInt64Array(new SharedArrayBuffer(16));
  #renewedAtMs = Number.NEGATIVE_INFINITY;
  #stopRenewal: (() => void) | undefined;

  async startRenewing(renewal: Omit<LeaseRenewal, 'kind' | 'times'>, log: (line: string) => void): Promise<void> {
    this.#stopRenewal = (await startRenewalThread())({ ...renewal, kind: 'lease', times: this.#times }, log);
  }

  stopRenewing(): void {
    this.#stopRenewal?.();
  }

  /** By a request of the consumer's own. */
  renewed(sentAtMs: number): void {
    this.#renewedAtMs = sentAtMs;
  }

  validAt(nowMs: number): boolean {
    const earliestMs = nowMs - LEASE_MS + MARGIN_MS;
    return this.#renewedAtMs > earliestMs || Number(Atomics.load(this.#times, RENEWED_AT)) > earliestMs;
  }

  showResponsive(): void {
    Atomics.store(this.#times, RESPONSIVE_AT, BigInt(Math.floor(uptimeMs())));
  }
}
