import type { HeldMessages } from './held.ts';
import type { RunnerPool } from './pool.ts';
import type { Delivery } from './runner.ts';

/** Gives a suspect's last chance the consumer to itself, so that another death is known to be its doing. */
export class Isolation {
  readonly #held: HeldMessages;
  readonly #pool: RunnerPool;
  #current: { readonly delivery: Delivery; readonly lengthMs: number; untilMs: number } | undefined;

  constructor(held: HeldMessages, pool: RunnerPool) {
    this.#held = held;
    this.#pool = pool;
  }

  begin(delivery: Delivery, lengthMs: number, nowMs: number): void {
    this.#held.isolated = delivery;
    this.#current = { delivery, lengthMs, untilMs: nowMs + lengthMs };
  }

  /** Starts the suspect once it is alone, or has waited long enough. Returns whether the isolation goes on. */
  advance(nowMs: number): boolean {
    const [current, held] = [this.#current, this.#held];
    if (!current) return false;
    if (held.isolated && (held.count === 1 || nowMs >= current.untilMs) && this.#pool.hasIdle) {
      held.isolated.readySinceMs = nowMs;
      held.ready.push(held.isolated);
      held.isolated = undefined;
      current.untilMs = nowMs + current.lengthMs;
      this.#pool.dispatch();
    }
    if (held.isolated || (held.running.has(current.delivery) && nowMs < current.untilMs)) return true;
    this.#current = undefined;
    return false;
  }
}
