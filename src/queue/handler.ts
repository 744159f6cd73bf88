import { durationMs } from './options.ts';

/** What a handler is told about its message. */
export interface Message<Data = unknown> {
  /** The producer's. Those of PHP producers are not always unique. */
  readonly id: string | number | bigint;
  readonly queue: string;
  /** When it was sent, in Unix seconds. */
  readonly time: number;
  /** The delay that it was sent with, in seconds. */
  readonly delay: number;
  /** Failed runs so far. */
  readonly attempts: number;
  readonly data: Data;
  /** Aborts at the timeout, and when the consumer has lost its lease or serial turn. */
  readonly signal: AbortSignal;
}

/** What it returns is the result. It throws to retry, or throws `NotYet` or `Discard`. */
export type Handler<Data = unknown> = (data: Data, message: Message<Data>) => unknown;

// The handler's copy of this file is not the consumer's, so `instanceof` cannot tell these errors.
const KIND = Symbol.for('tsup-ervisor.verdict');

/** Throw it from a handler to have the message again later, without counting an attempt. */
export class NotYet extends Error {
  override name = 'NotYet';
  /** Undefined for the queue's retry delay. */
  readonly delayMs: number | undefined;

  constructor(message: string = 'not yet', options: { readonly delay?: string } = {}) {
    super(message);
    this.delayMs = options.delay === undefined ? undefined : durationMs('delay', options.delay);
  }
}

/** Throw it from a handler to move the message to the failed list at once, with this reason. */
export class Discard extends Error {
  override name = 'Discard';

  constructor(reason: string = 'discarded') {
    super(reason);
  }
}

Object.defineProperty(NotYet.prototype, KIND, { value: 'NotYet' });
Object.defineProperty(Discard.prototype, KIND, { value: 'Discard' });

/** A handler that cannot import this package may throw any error with the same `name`. */
export function errorName(error: unknown): unknown {
  return Reflect.get(Object(error), KIND) ?? Reflect.get(Object(error), 'name');
}
