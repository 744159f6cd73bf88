import { setImmediate as nextTurn } from 'node:timers/promises';
import type { QueueSpec } from '../../core/queue-spec.ts';
import { uptimeMs } from '../clock.ts';
import type { HeldMessages } from './held.ts';
import type { Answer, Delivery, Runner } from './runner.ts';

/** How much work a consumer claims ahead of its handlers. A kill repeats about this much. */
const AHEAD_MS = 4;
const MOST_AHEAD = 256;
/** The weight of each message in the average. */
const WEIGHT = 0.2;

/** Measures the handler, to tell how many messages may be claimed before a handler is free for them. */
export class Prefetch {
  readonly #concurrency: number;
  #averageMs: number;

  constructor(concurrency: number) {
    this.#concurrency = concurrency;
    // Slow until shown otherwise.
    this.#averageMs = 2 * AHEAD_MS * concurrency;
  }

  record(messages: number, elapsedMs: number): void {
    const weight = 1 - (1 - WEIGHT) ** messages;
    this.#averageMs += weight * (elapsedMs / messages - this.#averageMs);
  }

  get ahead(): number {
    return Math.min(MOST_AHEAD, Math.floor((AHEAD_MS * this.#concurrency) / this.#averageMs));
  }
}

/** A handler that never waits would block the event loop, so the pool yields this often. */
const LONGEST_TURN_MS = 5;
/** What has been written to a handler cannot be taken back, even if it turns out slow or a stop comes. */
const LONGEST_PIPELINE = 16;

export interface PoolEvents {
  mayStart(nowMs: number): boolean;
  onAnswer(delivery: Delivery, answer: Answer): void;
  onFree(): void;
  onFatal(error: unknown): void;
}

/** A consumer's runners, which work through the messages that are ready. */
export class RunnerPool {
  readonly #idle: Runner[];
  readonly #busy = new Set<Runner>();
  readonly #interrupted = new Set<Runner>();
  readonly #prefetch: Prefetch;
  readonly #spec: QueueSpec;
  readonly #held: HeldMessages;
  readonly #events: PoolEvents;
  #prepared = false;

  constructor(spec: QueueSpec, newRunner: () => Runner, held: HeldMessages, events: PoolEvents) {
    this.#idle = Array.from({ length: spec.serial ? 1 : spec.concurrency }, newRunner);
    this.#prefetch = new Prefetch(this.#idle.length);
    this.#spec = spec;
    this.#held = held;
    this.#events = events;
  }

  get busy(): boolean {
    return this.#busy.size > 0;
  }

  get hasIdle(): boolean {
    return this.#idle.length > 0;
  }

  /** How many more messages could start at once. */
  get free(): number {
    return Math.max(0, this.#idle.length - this.#held.ready.length);
  }

  /** A rate counts a message when it is claimed, so under one each must start at once. */
  get #ahead(): number {
    return this.#spec.rate ? 0 : this.#prefetch.ahead;
  }

  /** How many more messages to claim. */
  get wanted(): number {
    return Math.max(0, this.#idle.length + this.#ahead - this.#held.ready.length);
  }

  /** Very fast handlers with most of a batch to go: their answers can wait a millisecond, and share a request. */
  get hasLongBatch(): boolean {
    return this.#held.ready.length > Math.max(LONGEST_PIPELINE, this.#ahead / 2);
  }

  /** With nothing to do, tries one handler, so that a release whose handler cannot start fails at once. */
  prepare(): void {
    if (this.#prepared) return;
    this.#prepared = true;
    this.#idle
      .at(-1)
      ?.prepare?.()
      .catch((error) => this.#events.onFatal(error));
  }

  dispatch(): void {
    while (this.#held.ready.length > 0) {
      const runner = this.#idle.pop();
      if (!runner) return;
      void this.#work(runner);
    }
  }

  /** The running messages are slow. Without this, what was given back would be claimed ahead again. */
  stalled(elapsedMs: number): void {
    this.#prefetch.record(1, elapsedMs * this.#spec.concurrency);
  }

  interrupt(reason: string): void {
    for (const runner of this.#busy) {
      if (this.#interrupted.has(runner)) continue;
      this.#interrupted.add(runner);
      runner.interrupt(reason);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#idle, ...this.#busy].map((runner) => runner.close()));
  }

  async #work(runner: Runner): Promise<void> {
    // A failure that we caused by interrupting the handler does not count against the message.
    const settle = (delivery: Delivery, answer: Answer): void => {
      if (answer.kind === 'done' || !this.#interrupted.has(runner)) this.#events.onAnswer(delivery, answer);
    };
    this.#busy.add(runner);
    let startMs = uptimeMs();
    for (let turnEndsMs = startMs + LONGEST_TURN_MS, deliveries = this.#take(runner, startMs); deliveries; ) {
      try {
        await runner.run(deliveries, settle);
      } catch (error) {
        this.#events.onFatal(error);
      }
      this.#held.abandon(deliveries);
      this.#interrupted.delete(runner);
      let endMs = uptimeMs();
      this.#prefetch.record(deliveries.length, endMs - startMs);
      if (endMs > turnEndsMs && this.#held.ready.length > 0) {
        await nextTurn();
        endMs = uptimeMs();
        turnEndsMs = endMs + LONGEST_TURN_MS;
      }
      startMs = endMs;
      deliveries = this.#take(runner, startMs);
    }
    this.#busy.delete(runner);
    this.#idle.push(runner);
    this.#events.onFree();
  }

  #take(runner: Runner, nowMs: number): [Delivery, ...Delivery[]] | null {
    const { ready } = this.#held;
    if (ready.length === 0) return null;
    if (!this.#events.mayStart(nowMs)) {
      this.#held.giveBackReady();
      return null;
    }
    // A serial message may not even be on its way to the handler while the one before it can still fail.
    const share = runner.pipelined && !this.#spec.serial ? Math.floor(this.#ahead / this.#spec.concurrency) : 1;
    return this.#held.start(Math.max(1, Math.min(share, LONGEST_PIPELINE))) as [Delivery, ...Delivery[]];
  }
}
