import { EXIT, Failure } from '../core/failure.ts';
import { QUEUE_DEFAULTS, type QueueSpec } from '../core/queue-spec.ts';
import { durationMs, positiveDurationMs, refuse, requireKnownOptions, wholeNumber } from '../queue/options.ts';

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

export interface SubscribeOptions {
  /** Messages at once. Default: 1. */
  readonly concurrency?: number;
  /** One message at a time, in order, across all processes and hosts. */
  readonly serial?: boolean;
  /** Retries before a message goes to the failed list. Default: 5. */
  readonly maxAttempts?: number;
  /** Multiplied by the failures so far. Default: `5s`. */
  readonly retryDelay?: string | 0;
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

type Namespace = Pick<QueueSpec, 'prefix' | 'keys'>;

export function namespaceOf(options: QueueOptions): Namespace {
  requireKnownOptions(options, ['prefix', 'keys', 'log']);
  const { prefix = QUEUE_DEFAULTS.prefix, keys = QUEUE_DEFAULTS.keys } = options;
  if (typeof prefix !== 'string') refuse('prefix', prefix, 'a string');
  if (keys !== 'current' && keys !== 'legacy') refuse('keys', keys, 'current or legacy');
  return { prefix, keys };
}

export function specOf(names: readonly string[], namespace: Namespace, options: SubscribeOptions): QueueSpec {
  requireKnownOptions(options, ['concurrency', 'serial', 'maxAttempts', 'retryDelay', 'timeout', 'resultTtl']);
  const { retryDelay, timeout, resultTtl } = options;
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
    retryDelayMs: retryDelay === undefined ? QUEUE_DEFAULTS.retryDelayMs : durationMs('retryDelay', retryDelay),
    timeoutMs: timeout === undefined ? QUEUE_DEFAULTS.timeoutMs : positiveDurationMs('timeout', timeout),
    resultTtlMs: resultTtl === undefined ? QUEUE_DEFAULTS.resultTtlMs : positiveDurationMs('resultTtl', resultTtl),
  };
}
