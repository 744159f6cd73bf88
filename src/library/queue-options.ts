import { EXIT, Failure } from '../core/failure.ts';
import {
  A_RATE,
  FINAL_STATES,
  type FinalState,
  type Namespace,
  parseRate,
  QUEUE_DEFAULTS,
  type QueueSpec,
  type Rate,
} from '../core/queue-spec.ts';
import { type RetryDelay, retryDelayOf } from '../core/retry-delay.ts';
import { durationMs, positiveDurationMs, refuse, requireKnownOptions, wholeNumber } from '../queue/options.ts';
import { LIST_MARK } from '../queue/store/keys.ts';

export interface QueueOptions {
  /** Put before every key. */
  readonly prefix?: string;
  /** `legacy` for the keys of workerman/redis-queue before 1.0.5. */
  readonly keys?: 'current' | 'legacy';
  /** Gets a line for each failure and outage. Default: `console.error`. */
  readonly log?: (line: string) => void;
}

export interface SendOptions {
  /** Such as `10s`. */
  readonly delay?: string | 0;
  /** While a message with this key is queued or has a result, its id is returned and nothing is sent. Implies `track`. */
  readonly unique?: string;
  /** Keep the state and result, for `result`. */
  readonly track?: boolean;
}

/** For the messages of a `sendMany` that have none of their own. */
export type SendDefaults = Omit<SendOptions, 'unique'>;

export interface MessageToSend extends SendOptions {
  readonly data: unknown;
}

export interface SubscribeOptions {
  /** Messages at once. Default: 1. */
  readonly concurrency?: number;
  /** One message at a time, in order, across all processes and hosts. */
  readonly serial?: boolean;
  /** Retries before a message goes to the failed list. Default: 5. */
  readonly maxAttempts?: number;
  /** One duration is multiplied by the failures so far; a range doubles, with jitter. Default: `5s`. */
  readonly retryDelay?: string | 0 | { readonly min?: string; readonly max?: string };
  /** The most messages that start in a period, across all processes and hosts, such as `100/1m`. */
  readonly rate?: string;
  /** Logs when a message has waited longer, and when the queue has caught up. */
  readonly maxWait?: string;
  /** Free a message's unique key as soon as it has ended in this way. Default: when its result expires. */
  readonly freeUnique?: FinalState | readonly FinalState[];
  /** For one message; counts as a failure. Default: none. */
  readonly timeout?: string;
  /** How long the result of a tracked message is kept. Default: `24h`. */
  readonly resultTtl?: string;
}

export interface MessageState<Result = unknown> {
  readonly state: 'waiting' | 'running' | 'done' | 'failed';
  readonly result: Result | null;
  readonly error: string | null;
}

export interface PeekedMessage<Data = unknown> {
  /** As text, which is what `cancel` takes. */
  readonly id: string;
  readonly state: 'waiting' | 'delayed';
  /** Null unless it is delayed. */
  readonly dueAt: Date | null;
  readonly attempts: number;
  readonly data: Data;
}

export function namespaceOf(options: QueueOptions): Namespace {
  requireKnownOptions(options, ['prefix', 'keys', 'log']);
  const { prefix = QUEUE_DEFAULTS.prefix, keys = QUEUE_DEFAULTS.keys } = options;
  if (typeof prefix !== 'string') refuse('prefix', prefix, 'a string');
  if (keys !== 'current' && keys !== 'legacy') refuse('keys', keys, 'current or legacy');
  return { prefix, keys };
}

export function specOf(names: readonly string[], namespace: Namespace, options: SubscribeOptions): QueueSpec {
  requireKnownOptions(options, [
    'concurrency',
    'serial',
    'maxAttempts',
    'retryDelay',
    'rate',
    'maxWait',
    'freeUnique',
    'timeout',
    'resultTtl',
  ]);
  const { retryDelay, rate, maxWait, freeUnique = [], timeout, resultTtl } = options;
  if (maxWait !== undefined && names.some((name) => name.startsWith(LIST_MARK)))
    throw new Failure(
      'maxWait needs a named queue: the values of a plain list do not say when they were sent.',
      EXIT.usage,
    );
  const serial = Boolean(options.serial);
  const concurrency = wholeNumber('concurrency', options.concurrency ?? QUEUE_DEFAULTS.concurrency, 1);
  if (serial && concurrency > 1) throw new Failure('serial means one at a time. Leave out concurrency.', EXIT.usage);
  return {
    ...namespace,
    names,
    list: null,
    handler: 'module',
    result: 'json',
    concurrency,
    serial,
    maxAttempts: wholeNumber('maxAttempts', options.maxAttempts ?? QUEUE_DEFAULTS.maxAttempts, 0),
    ...retryDelayFrom(retryDelay),
    rate: rate === undefined ? QUEUE_DEFAULTS.rate : rateFrom(rate),
    maxWaitMs: maxWait === undefined ? QUEUE_DEFAULTS.maxWaitMs : positiveDurationMs('maxWait', maxWait),
    freeUnique: [freeUnique]
      .flat()
      .map((one) =>
        FINAL_STATES.includes(one) ? one : refuse('freeUnique', one, 'done, failed, or an array of them'),
      ),
    timeoutMs: timeout === undefined ? QUEUE_DEFAULTS.timeoutMs : positiveDurationMs('timeout', timeout),
    resultTtlMs: resultTtl === undefined ? QUEUE_DEFAULTS.resultTtlMs : positiveDurationMs('resultTtl', resultTtl),
  };
}

function retryDelayFrom(given: SubscribeOptions['retryDelay']): RetryDelay {
  const isRange = typeof given === 'object' && given !== null;
  if (isRange) requireKnownOptions(given, ['min', 'max']);
  const end = (name: 'min' | 'max'): number | undefined =>
    isRange && given[name] !== undefined ? positiveDurationMs(`retryDelay.${name}`, given[name]) : undefined;
  const parsed = isRange
    ? { min: end('min'), max: end('max') }
    : given === undefined
      ? undefined
      : durationMs('retryDelay', given);
  return retryDelayOf(parsed) ?? refuse('retryDelay', given, 'a range whose min is no higher than its max');
}

function rateFrom(given: unknown): Rate {
  return (typeof given === 'string' && parseRate(given)) || refuse('rate', given, A_RATE);
}
