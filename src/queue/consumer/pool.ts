import { setImmediate as nextTurn } from 'node:timers/promises';
import type { QueueSpec } from '../../core/queue-spec.ts';
import { uptimeMs } from '../clock.ts';
import type { HeldMessages } from './held.ts';
import type { Prefetch } from './prefetch.ts';
import type { Answer, Delivery, Runner } from './runner.ts';

/** A handler that never waits would block the event loop, so the pool yields this often. */
const LONGEST_TURN_MS = 5;
/** With no more than this ready, answers are recorded at once. */
const SHORT_BATCH = 16;

export interface PoolEvents {
  mayStart(next: Delivery, nowMs: number): boolean;
  onAnswer(delivery: Delivery, answer: Answer): void;
  onFree(): void;
  onFatal(error: unknown): void;
}

/** A consumer's runners, which work through the messages that are ready. */
export class RunnerPool {
  readonly #idle: Runner[];
  /** Each with the time at which its message started. */
  readonly #busy = new Map<Runner, number>();
  readonly #interrupted = new Set<Runner>();
  readonly #prefetch: Prefetch;
  readonly #spec: QueueSpec;
  readonly #held: HeldMessages;
  readonly #events: PoolEvents;
  #preparation: 'due' | 'running' | 'over' = 'due';

  constructor(spec: QueueSpec, newRunner: () => Runner, held: HeldMessages, prefetch: Prefetch, events: PoolEvents) {
    this.#idle = Array.from({ length: spec.serial ? 1 : spec.concurrency }, newRunner);
    this.#prefetch = prefetch;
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
    return this.#spec.rate ? 0 : this.#prefetch.ahead(this.#runsOlderThan);
  }

  readonly #runsOlderThan = (ageMs: number): number => {
    const latestMs = uptimeMs() - ageMs;
    let count = 0;
    for (const startMs of this.#busy.values()) if (startMs < latestMs) count++;
    return count;
  };

  /** So few are ready that more should be claimed, though there is nothing to report. */
  get isRunningLow(): boolean {
    return this.hasIdle || this.#held.ready.length <= this.#prefetch.reserve;
  }

  /** How many more messages to claim. */
  get wanted(): number {
    return Math.max(0, this.#idle.length + this.#ahead - this.#held.ready.length);
  }

  /** Very fast handlers with most of a batch to go: their answers can wait a millisecond, and share a request. */
  get hasLongBatch(): boolean {
    const { length } = this.#held.ready;
    return length > SHORT_BATCH && length > (this.#ahead + this.#prefetch.reserve) / 2;
  }

  /** With nothing to do, tries one handler, so that a release whose handler cannot start fails at once. */
  prepare(): void {
    if (this.#preparation !== 'due') return;
    this.#preparation = 'running';
    this.#idle
      .at(-1)
      ?.prepare?.()
      .then(
        () => (this.#preparation = 'over'),
        (error) => this.#events.onFatal(error),
      );
  }

  /** The script of a `process` handler has not passed its syntax check yet. */
  get isChecking(): boolean {
    return this.#preparation === 'running' && this.#spec.handler === 'process';
  }

  dispatch(): void {
    while (this.#held.ready.length > 0) {
      const runner = this.#idle.pop();
      if (!runner) return;
      void this.#work(runner);
    }
  }

  interrupt(reason: string): void {
    for (const runner of this.#busy.keys()) {
      if (this.#interrupted.has(runner)) continue;
      this.#interrupted.add(runner);
      runner.interrupt(reason);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#idle, ...this.#busy.keys()].map((runner) => runner.close()));
  }

  async #work(runner: Runner): Promise<void> {
    // A failure that we caused by interrupting the handler does not count against the message.
    const settle = (delivery: Delivery, answer: Answer): void => {
      if (answer.kind === 'done' || !this.#interrupted.has(runner)) this.#events.onAnswer(delivery, answer);
    };
    let startMs = uptimeMs();
    for (let turnEndsMs = startMs + LONGEST_TURN_MS, delivery = this.#take(startMs); delivery; ) {
      this.#busy.set(runner, startMs);
      try {
        await runner.run(delivery, settle);
      } catch (error) {
        this.#events.onFatal(error);
      }
      this.#held.abandon(delivery);
      this.#interrupted.delete(runner);
      let endMs = uptimeMs();
      this.#prefetch.handled(endMs - startMs);
      if (endMs > turnEndsMs && this.#held.ready.length > 0) {
        await nextTurn();
        endMs = uptimeMs();
        turnEndsMs = endMs + LONGEST_TURN_MS;
      }
      startMs = endMs;
      delivery = this.#take(startMs);
    }
    this.#busy.delete(runner);
    this.#idle.push(runner);
    this.#events.onFree();
  }

  #take(nowMs: number): Delivery | null {
    const [next] = this.#held.ready;
    if (!next) return null;
    if (!this.#events.mayStart(next, nowMs)) {
      this.#held.giveBackReady();
      return null;
    }
    this.#held.start();
    return next;
  }
}
