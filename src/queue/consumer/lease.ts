import { uptimeMs } from '../clock.ts';
import { type LeaseRenewal, type Notice, SHARED, startRenewalThread } from '../renewal/thread.ts';
import { CUT_OFF_MS, LEASE_MS, SERIAL_LEASE_MS } from '../store/lease.ts';

/** A consumer's own view of its lease. It errs towards "expired". */
export class Lease {
  readonly lengthMs: number;
  /** No message is started later than this after a renewal. */
  readonly #trustedMs: number;
  readonly #shared = new BigInt64Array(new SharedArrayBuffer(8 * Object.keys(SHARED).length));
  #renewedAtMs = Number.NEGATIVE_INFINITY;
  #stopRenewal: (() => unknown) | undefined;

  constructor(serial: boolean) {
    this.lengthMs = serial ? SERIAL_LEASE_MS : LEASE_MS;
    this.#trustedMs = serial ? CUT_OFF_MS : LEASE_MS - 500;
  }

  async startRenewing(renewal: Omit<LeaseRenewal, 'kind' | 'shared'>, hear: (notice: Notice) => void): Promise<void> {
    this.#stopRenewal = (await startRenewalThread())({ ...renewal, kind: 'lease', shared: this.#shared }, hear);
  }

  stopRenewing(): void {
    this.#stopRenewal?.();
  }

  /** By a request of the consumer's own. */
  renewed(sentAtMs: number): void {
    this.#renewedAtMs = sentAtMs;
    Atomics.store(this.#shared, SHARED.renewedAt, BigInt(Math.floor(sentAtMs)));
  }

  get renewedAtMs(): number {
    return Math.max(this.#renewedAtMs, Number(Atomics.load(this.#shared, SHARED.renewedAt)));
  }

  validAt(nowMs: number): boolean {
    return nowMs - this.#renewedAtMs < this.#trustedMs || nowMs - this.renewedAtMs < this.#trustedMs;
  }

  /** It has run messages under the serial turn that it has now. */
  get hasTurn(): boolean {
    return Atomics.load(this.#shared, SHARED.hasTurn) === 1n;
  }

  set hasTurn(has: boolean) {
    Atomics.store(this.#shared, SHARED.hasTurn, has ? 1n : 0n);
  }

  /** While it is idle, the lease is renewed less often. */
  showIdle(isIdle: boolean): void {
    Atomics.store(this.#shared, SHARED.isIdle, isIdle ? 1n : 0n);
  }

  showResponsive(): void {
    Atomics.store(this.#shared, SHARED.responsiveAt, BigInt(Math.floor(uptimeMs())));
  }
}
