import { inspect } from 'node:util';
import type { QueueSpec } from '../../core/queue-spec.ts';
import { after } from '../clock.ts';
import { type Answer, type Delivery, type Runner, type Settle, timedOut } from '../consumer/runner.ts';
import { attemptsOf, scalarText } from '../envelope.ts';
import type { Handler, Message } from '../handler.ts';
import { errorName, type NotYet } from '../handler.ts';
import { stringifyExact } from '../json.ts';

/** How long a handler has to heed its signal after the timeout. */
export const ABORT_GRACE_MS = 1000;

/** A function cannot be stopped, but its process can: these let the owner of one do that. */
export interface Escalation {
  onRunaway(): void;
  onInterrupt(reason: string): void;
}

/** Calls a function in this process. */
export class FunctionRunner implements Runner {
  readonly #handler: Handler;
  readonly #spec: QueueSpec;
  readonly #escalation: Escalation | undefined;
  #current: HandlerMessage | undefined;

  constructor(handler: Handler, spec: QueueSpec, escalation?: Escalation) {
    this.#handler = handler;
    this.#spec = spec;
    this.#escalation = escalation;
  }

  async run(delivery: Delivery, settle: Settle): Promise<void> {
    const { timeoutMs, serial } = this.#spec;
    const message = new HandlerMessage(delivery);
    this.#current = message;
    const call = this.#call(message);
    if (timeoutMs === null) return settle(delivery, await call);

    const answer = await within(timeoutMs, call);
    if (answer) return settle(delivery, answer);
    const failure = timedOut(timeoutMs);
    HandlerMessage.abort(message, failure.error);
    settle(delivery, failure);
    void within(ABORT_GRACE_MS, call).then((late) => late ?? this.#escalation?.onRunaway());
    if (serial) await call;
  }

  interrupt(reason: string): void {
    if (this.#current) HandlerMessage.abort(this.#current, reason);
    this.#escalation?.onInterrupt(reason);
  }

  async close(): Promise<void> {}

  async #call(message: HandlerMessage): Promise<Answer> {
    const handler = this.#handler;
    try {
      const result = await handler(message.data, message);
      return { kind: 'done', resultJson: () => stringifyExact(result) };
    } catch (error) {
      return answerOf(error);
    }
  }
}

class HandlerMessage implements Message {
  readonly id: Message['id'];
  readonly queue: string;
  readonly time: number;
  readonly delay: number;
  readonly attempts: number;
  readonly data: unknown;
  // Made on demand: one for every message would cost more than all the rest.
  #controller: AbortController | undefined;

  constructor({ lane, envelope }: Delivery) {
    const { id, time, delay, data } = envelope.fields;
    this.id = typeof id === 'number' || typeof id === 'bigint' ? id : scalarText(id);
    this.queue = lane.queue;
    this.time = typeof time === 'number' ? time : 0;
    this.delay = typeof delay === 'number' ? delay : 0;
    this.attempts = attemptsOf(envelope);
    this.data = data;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  static abort(message: HandlerMessage, reason: string): void {
    message.#controller ??= new AbortController();
    message.#controller.abort(new Error(reason));
  }
}

function within(limitMs: number, call: Promise<Answer>): Promise<Answer | null> {
  return new Promise((resolve) => {
    const timer = after(limitMs, () => resolve(null));
    void call.then((answer) => {
      clearTimeout(timer);
      resolve(answer);
    });
  });
}

function answerOf(thrown: unknown): Answer {
  const { message, stack, delayMs, cause } = Object(thrown) as Partial<NotYet>;
  const name = errorName(thrown);
  if (name === 'NotYet') return { kind: 'not_yet', delayMs: Number.isSafeInteger(delayMs) ? delayMs : undefined };
  const text = typeof thrown === 'string' ? thrown : scalarText(message) || inspect(thrown).split('\n    at ')[0] || '';
  const trace = [scalarText(stack), scalarText(Object(cause).stack)].filter(Boolean).join('\nCaused by: ');
  if (name === 'Discard') return { kind: 'discard', error: text, stack: trace };
  // "fetch failed" says nothing without its cause.
  const error = cause instanceof Error ? `${text}: ${cause.message}` : text;
  return { kind: 'error', error, stack: trace, where: /^ +(at .*)$/m.exec(scalarText(stack))?.[1] };
}
