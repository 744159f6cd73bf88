import type { QueueSpec } from '../../core/queue-spec.ts';
import type { Probe } from '../store/exchange.ts';

/** This many different messages failing in a row are the handler's fault. A serial queue gets through few. */
export const STREAK = { parallel: 5, serial: 2 } as const;
const PROBE_DELAY = { firstMs: 20, factor: 1.12, longestMs: 10_000 } as const;
/** Any message that has not failed yet may be a good one, so the search through those stays brisk. */
const LONGEST_UNTRIED_DELAY_MS = 250;
/** A run of bad messages is not reported if a good one turns up within so many probes, or so soon. */
const REPORT_AFTER = { probes: 3, ms: 300 } as const;
/** Long enough for a supervisor to see the report. */
const SHORTEST_REPORT_MS = 5000;

/** How a streak may grow while failures look like bad messages, and how long that lasts after a hold. */
const TOLERANCE = { factor: 4, forMs: 60_000 } as const;
/** Its multiples spread evenly over a queue, so a run of good messages is found about as soon as it can be. */
const GOLDEN_RATIO = 0.618_033_988_75;

export interface FailedRun {
  /** The same for each run of one message. */
  readonly key: string;
  readonly queue: string;
  readonly error: string;
  readonly isFirstRun: boolean;
  /** An earlier failure was counted against it. */
  readonly wasBlamed: boolean;
  readonly isProbe: boolean;
  /** It goes to the failed list whatever its attempts. */
  readonly isFinal: boolean;
  readonly isLastAttempt: boolean;
  /** The handler failed before it had read the message. */
  readonly isUnread: boolean;
  /** It uses no attempt, so it never ends in the failed list. */
  readonly isBlameless: boolean;
}

/** Tells a broken handler from bad messages, and then paces the probes that find out when it works again. Pure. */
export class HoldBack {
  /** The error to report, while the handler gets no work done. */
  failing: string | undefined;
  readonly #spec: Pick<QueueSpec, 'serial' | 'retryDelayMs'>;
  readonly #keys = new Set<string>();
  /** By queue, what has failed since a success in that queue. */
  readonly #keysByQueue = new Map<string, Set<string>>();
  #lastSucceededIn: string | undefined;
  #streak = 0;
  #sharedStreak = 0;
  #last: { run: FailedRun; atMs: number } | undefined;
  #hold: { sinceMs: number; probes: number; nextProbeMs: number } | undefined;
  #headFreeUntilMs = 0;
  #tolerance = { streak: 0, untilMs: 0 };
  #placesTried = 0;
  #news: { succeeded: boolean; failures: string[] } = { succeeded: false, failures: [] };

  constructor(spec: Pick<QueueSpec, 'serial' | 'retryDelayMs'>) {
    this.#spec = spec;
  }

  get holding(): boolean {
    return this.#hold !== undefined;
  }

  /** Of a failure that no success has followed. Another consumer's would clear it. */
  get lastError(): string | undefined {
    return this.#last?.run.error;
  }

  /** So much has failed, here or elsewhere, that one more failure proves nothing about its message. */
  get blamesHandler(): boolean {
    return Math.max(this.#streak, this.#sharedStreak) >= STREAK.parallel;
  }

  /** A probe would cost a message, so Redis paces those of all consumers together. */
  get probesAreCostly(): boolean {
    return this.holding && this.#last?.run.isFinal === true && this.blamesHandler;
  }

  /**
   * A hold that ends while no failed message has succeeded may have been for a run of bad messages. Then the next
   * streak may be longer, to get through that run, as long as it sends nothing to the failed list.
   */
  succeeded(queue: string, isFirstRun: boolean): void {
    if (!isFirstRun) this.#tolerance.untilMs = 0;
    else if (this.#hold && this.#last?.run.queue === queue) {
      const streak = TOLERANCE.factor * this.#limitAt(this.#hold.sinceMs);
      this.#tolerance = { streak, untilMs: this.#last.atMs + TOLERANCE.forMs };
    }
    this.#lastSucceededIn = queue;
    this.#keysByQueue.delete(queue);
    this.#news.succeeded = true;
    this.#sharedStreak = 0;
    if (this.#last) this.#reset();
  }

  /** Returns whether the failure counts as one of the message's attempts. */
  failed(run: FailedRun, nowMs: number): boolean {
    // A message that was blamed before says nothing about the handler, or a few bad ones would hold it again and again.
    const isNew = run.isFirstRun || (!this.#keys.has(run.key) && (this.#spec.serial || !run.wasBlamed));
    const inQueue = this.#keysByQueue.get(run.queue) ?? new Set();
    if (inQueue.size < STREAK.parallel) this.#keysByQueue.set(run.queue, inQueue.add(run.key));
    // Past the limit only the number matters, and the sets must not grow with an outage.
    if (isNew && (this.#spec.serial || this.#streak < 4 * STREAK.parallel)) {
      this.#keys.add(run.key);
      this.#news.failures.push(run.key);
    }
    if (isNew) this.#streak++;
    // Otherwise a lone message would be retried for ever, with no report.
    if (run.isBlameless && this.#last?.run.isBlameless) this.failing = run.error;
    this.#last = { run, atMs: nowMs };
    if (run.isUnread && this.#lastSucceededIn === undefined) this.failing = run.error;
    this.#holdIfDue(nowMs);
    const hold = this.#hold;
    if (!hold) return true;

    if (run.isProbe) {
      if (hold.probes % 3 !== 0 || !run.isFirstRun) this.#placesTried++;
      const { firstMs, factor, longestMs } = PROBE_DELAY;
      const delayMs = firstMs * factor ** hold.probes++;
      hold.nextProbeMs = nowMs + Math.min(delayMs, run.isFirstRun ? LONGEST_UNTRIED_DELAY_MS : longestMs);
    }
    if (!this.#spec.serial) return false;
    // Nothing may overtake the head of a serial queue. So that bad messages cannot block it for ever, each is tried
    // for free only for a while, twice as long as the one before it.
    const firstFreeMs = Math.max(250, 2 * this.#spec.retryDelayMs);
    if (isNew) this.#headFreeUntilMs = nowMs + firstFreeMs * 2 ** Math.max(0, this.#streak - STREAK.serial);
    return nowMs >= this.#headFreeUntilMs;
  }

  /** What to add to the streak that the queue's consumers share. */
  takeNews(): { succeeded: boolean; failures: string[] } {
    const news = this.#news;
    this.#news = { succeeded: false, failures: [] };
    return news;
  }

  /** `idle` if the queue had nothing for a consumer that runs nothing. */
  heard(sharedStreak: number, idle: boolean, nowMs: number): void {
    if (!this.#news.succeeded) this.#sharedStreak = sharedStreak;
    if (!this.#last) return;
    // Another consumer has succeeded since, and has left no message with which this one could show that it works.
    if (idle && sharedStreak === 0 && nowMs - this.#last.atMs >= SHORTEST_REPORT_MS) this.#reset();
    else this.#holdIfDue(nowMs);
  }

  /** While holding: which message to try now, if any. A new one need not wait behind those that are known to fail. */
  probeAt(nowMs: number): Probe | 'oldest' | null {
    if (!this.#hold || !this.#last) return null;
    const { isFirstRun, isFinal } = this.#last.run;
    if (nowMs < this.#hold.nextProbeMs) return this.#spec.serial || isFirstRun || isFinal ? null : 'untried';
    if (this.#spec.serial) return 'oldest';
    return this.#hold.probes % 3 === 0 ? 'newest' : 'any';
  }

  /** Where in the queue the next probe of any message looks, from 0 to 1. */
  get probePlace(): number {
    return ((this.#placesTried + 1) * GOLDEN_RATIO) % 1;
  }

  /** A handler that is still running may yet succeed, so `idle` is whether none is. */
  review(idle: boolean, nowMs: number): void {
    const hold = this.#hold;
    if (!hold || !this.#last) return;
    if (hold.probes >= REPORT_AFTER.probes || (idle && nowMs - hold.sinceMs >= REPORT_AFTER.ms)) {
      this.failing = this.#last.run.error;
    }
  }

  #limitAt(nowMs: number): number {
    return nowMs < this.#tolerance.untilMs ? this.#tolerance.streak : STREAK.parallel;
  }

  /** A handler may need something else for each queue, so its successes in one do not vouch for another. */
  #isQueueBroken(): boolean {
    const queue = this.#last?.run.queue;
    if (queue === undefined || queue === this.#lastSucceededIn || this.#lastSucceededIn === undefined) return false;
    return this.#keysByQueue.get(queue)?.size === STREAK.parallel;
  }

  #holdIfDue(nowMs: number): void {
    const { isFinal, isLastAttempt } = this.#last?.run ?? {};
    const limit = isFinal || isLastAttempt ? STREAK.parallel : this.#limitAt(nowMs);
    const isDue = this.#spec.serial ? this.#streak >= STREAK.serial : this.#isQueueBroken();
    if (isDue || Math.max(this.#streak, this.#sharedStreak) >= limit) {
      this.#hold ??= { sinceMs: nowMs, probes: 0, nextProbeMs: nowMs };
    }
  }

  #reset(): void {
    this.#keys.clear();
    this.#streak = 0;
    this.#news.failures = [];
    this.#last = this.#hold = this.failing = undefined;
  }
}
