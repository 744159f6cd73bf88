/** How much work a consumer claims ahead of its handlers with Redis nearby. A kill repeats about this much. */
const NEAR = { aheadMs: 4, most: 256, roundTripMs: 1 } as const;
/** With one request in flight, a claim must last while the next waits for its turn and travels. The rest is margin. */
const FAR = { roundTrips: 2.5, most: 2000 } as const;
/** Messages that have not started by then are behind a slow one: others should have them. */
export const STALE = { ms: 100, roundTrips: 4 } as const;
/** What a request costs a consumer that has slept, beside the round trip. */
const WAKING_MS = 1;
/** A handler may wait for Redis for this share of its time before a message is claimed ahead to spare it that. */
const BEARABLE_WAIT = 0.03;
/** The weight of each message in the average. */
const WEIGHT = 0.2;

/** Measures the handler and the way to Redis, to tell how many messages to claim before a handler is free. Pure. */
export class Prefetch {
  readonly #concurrency: number;
  #averageMs: number | null = null;
  #roundTripMs: number | null = null;
  #isStalled = false;
  /** Since the last give-back. */
  #handled = 0;
  /** About how many messages are handled between two give-backs. Null before the first. */
  #usualRun: number | null = null;

  constructor(concurrency: number) {
    this.#concurrency = concurrency;
  }

  handled(elapsedMs: number): void {
    // Slow until shown otherwise: the first to finish are the fastest.
    this.#averageMs ??= 2 * this.#leadMs * this.#concurrency;
    this.#averageMs += WEIGHT * (elapsedMs - this.#averageMs);
    this.#isStalled = false;
    this.#handled++;
  }

  /** What was claimed ahead has waited this long in vain. Without this, it would be claimed ahead again. */
  stalled(elapsedMs: number): void {
    this.handled(elapsedMs * this.#concurrency);
    this.#isStalled = true;
  }

  /** From now on it claims no more ahead than it gets through between give-backs, so few messages travel twice. */
  gaveBack(): void {
    this.#usualRun = Math.floor(((this.#usualRun ?? 0) + this.#handled) / 2);
    this.#handled = 0;
  }

  /** The shortest counts, since a handler that blocks the event loop makes a request look slow. */
  requested(elapsedMs: number): void {
    this.#roundTripMs = Math.min(elapsedMs, this.#roundTripMs ?? elapsedMs);
  }

  /** The next connection may lead somewhere else. */
  disconnected(): void {
    this.#roundTripMs = null;
  }

  get staleMs(): number {
    return STALE.ms + STALE.roundTrips * this.#distanceMs;
  }

  /** Of what is claimed ahead, the part that bridges the way to Redis. With no more than this left, it is time to ask. */
  get reserve(): number {
    return this.#startsIn(FAR.roundTrips * this.#distanceMs, FAR.most);
  }

  /** `runsOlderThan` counts the messages that have been running for longer than that. */
  ahead(runsOlderThan: (ageMs: number) => number): number {
    const averageMs = this.#averageMs;
    if (averageMs === null || this.#isStalled) return 0;
    const least = (this.#roundTripMs ?? 0) + WAKING_MS < BEARABLE_WAIT * averageMs ? 0 : 1;
    const count = Math.max(least, this.#startsIn(this.#leadMs, NEAR.most + this.reserve));
    if (count === 0 || averageMs < this.staleMs / 2) return count;
    // Slow messages that started together also end together, so only those near their end get a successor.
    return averageMs <= this.#leadMs ? count : Math.min(count, runsOlderThan(averageMs - this.#leadMs));
  }

  get #distanceMs(): number {
    return Math.max(0, (this.#roundTripMs ?? 0) - NEAR.roundTripMs);
  }

  get #leadMs(): number {
    return NEAR.aheadMs + FAR.roundTrips * this.#distanceMs;
  }

  #startsIn(periodMs: number, most: number): number {
    if (this.#averageMs === null || this.#isStalled || periodMs === 0) return 0;
    const earned = this.#usualRun === null ? most : Math.max(this.#usualRun, this.#handled);
    return Math.min(most, earned, Math.floor((periodMs * this.#concurrency) / this.#averageMs));
  }
}
