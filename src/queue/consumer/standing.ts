import { pidSpace } from '../identity.ts';
import type { ExchangeReply, Registration } from '../store/exchange.ts';
import type { Lane } from '../store/keys.ts';
import type { FailedRun } from './hold-back.ts';

/** A deploy waits for a rate by the minute to give the new consumer a message, but not for one by the hour. */
const LONGEST_RATE_WAIT_MS = 65_000;

type Report = Pick<Registration, 'failing' | 'unproven' | 'rateWaitMs' | 'hasOnlyFailed'>;

/** What a consumer tells its supervisor, through its registration in Redis: whether its handler gets work done. */
export class Standing {
  registration: Report & { readonly json: string; recorded: boolean };
  readonly #lanes: readonly Lane[];
  /** Its handler has given an answer that was no failure. */
  #hasProvedItself = false;
  #hasFailedNewMessage = false;
  #isIdle = false;
  #rateWaitMs: number | undefined;

  constructor(lanes: readonly Lane[]) {
    this.#lanes = lanes;
    this.registration = this.#register({ unproven: true });
  }

  /** `run` is null unless the answer was a failure. */
  answered(run: FailedRun | null): void {
    this.#hasProvedItself ||= run === null;
    this.#hasFailedNewMessage ||= run?.isFirstRun === true;
  }

  /** After a request for messages. `nowMs` counts from the start of the process. */
  heard({ waitMs, standsBy, paused, rateWaitMs }: ExchangeReply, holdsNothing: boolean, nowMs: number): void {
    const awaitsRate = rateWaitMs > 0 && nowMs + rateWaitMs <= LONGEST_RATE_WAIT_MS;
    if (awaitsRate) this.#rateWaitMs = Math.ceil(nowMs + rateWaitMs);
    // A handler that has only failed is not cleared because a retry, a pause or the rate keeps further messages from it.
    const isKeptWaiting = (waitMs > 0 && !standsBy) || paused.length > 0 || rateWaitMs > 0;
    this.#isIdle = holdsNothing && !awaitsRate && !(isKeptWaiting && this.#hasFailedNewMessage);
  }

  /** `lastError` is of a failure that no success has followed, here or in another consumer. */
  update(holding: boolean, failing: string | undefined, isChecking: boolean, lastError: string | undefined): void {
    const hasOnlyFailed = !this.#hasProvedItself && this.#hasFailedNewMessage && this.#isIdle ? lastError : undefined;
    const unproven =
      (!this.#hasProvedItself && (holding || isChecking || !this.#isIdle || hasOnlyFailed !== undefined)) || undefined;
    const rateWaitMs = unproven && this.#rateWaitMs;
    const last = this.registration;
    if (
      failing !== last.failing ||
      unproven !== last.unproven ||
      rateWaitMs !== last.rateWaitMs ||
      hasOnlyFailed !== last.hasOnlyFailed
    )
      this.registration = this.#register({ failing, unproven, rateWaitMs, hasOnlyFailed });
  }

  #register(report: Report): Standing['registration'] {
    const registration: Registration = { lanes: this.#lanes, pidSpace, heedsPause: true, ...report };
    return { ...report, json: JSON.stringify(registration), recorded: false };
  }
}
