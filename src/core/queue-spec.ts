import { parseDuration } from './units.ts';

/** The `queue:` key of a worker, with every default filled in. */
export interface QueueSpec {
  /** In order of priority. Empty when `list` is set. */
  readonly names: readonly string[];
  readonly list: string | null;
  readonly handler: 'module' | 'process' | 'lines';
  readonly concurrency: number;
  readonly serial: boolean;
  readonly maxAttempts: number;
  readonly retryDelayMs: number;
  /** When set, the retry delay doubles up to this. */
  readonly retryDelayMaxMs: number | null;
  readonly rate: Rate | null;
  readonly maxWaitMs: number | null;
  /** The final states that free a message's unique key at once. Otherwise it is kept as long as the result. */
  readonly freeUnique: readonly FinalState[];
  readonly timeoutMs: number | null;
  readonly prefix: string;
  readonly keys: 'current' | 'legacy';
  readonly resultTtlMs: number;
  /** What a `process` handler writes to stdout. */
  readonly result: 'json' | 'text';
}

export const FINAL_STATES = ['done', 'failed'] as const;
export type FinalState = (typeof FINAL_STATES)[number];

/** No more than `count` messages start within any `periodMs`. */
export interface Rate {
  readonly count: number;
  readonly periodMs: number;
}

/** Redis remembers the time of each start. */
const HIGHEST_RATE_COUNT = 1_000_000;
export const A_RATE = 'a count from 1 to 1000000 and a duration, such as 100/1m';

/** `100/1m`, or `100/m`; undefined for anything else. */
export function parseRate(text: string): Rate | undefined {
  const [, digits, period = ''] = /^(\d+) ?\/ ?(.+)$/.exec(text.trim()) ?? [];
  const [count, periodMs] = [Number(digits), parseDuration(/^[a-z]+$/i.test(period) ? `1${period}` : period)];
  return count >= 1 && count <= HIGHEST_RATE_COUNT && periodMs ? { count, periodMs } : undefined;
}

export const QUEUE_DEFAULTS = {
  concurrency: 1,
  serial: false,
  maxAttempts: 5,
  retryDelayMs: 5000,
  retryDelayMaxMs: null,
  rate: null,
  maxWaitMs: null,
  freeUnique: [],
  timeoutMs: null,
  prefix: '',
  keys: 'current',
  resultTtlMs: 86_400_000,
  result: 'json',
} as const satisfies Partial<QueueSpec>;

/** A consumer gets its settings as JSON in this variable: any user can read argv, and the URL may hold a password. */
export const CONSUMER_VARIABLE = 'TSUP_ERVISOR_CONSUMER';

/** For a consumer that runs no user code. What V8 would keep for speed counts against the worker's `memory_limit`. */
export const LEAN_CONSUMER_FLAG = '--max-semi-space-size=2';

export interface ConsumerSettings {
  readonly redisUrl: string;
  readonly queue: QueueSpec;
  /** The signal that asks for a graceful stop, such as `SIGTERM`. */
  readonly stopSignal: string;
  /** A stop is to end, with TERM, what its handlers' processes have left behind. */
  readonly endsLeftovers?: boolean;
}

/** A consumer on this host that has a lease. */
export interface ConsumerReport {
  readonly pid: number;
  /** The last error, while its handler gets no work done. */
  readonly failing: string | null;
  /** It has work, and its handler has yet to show that it can do any. */
  readonly unproven?: boolean;
  /** The last error, while it has failed each message that it got, and none is left to try. */
  readonly hasOnlyFailed?: string | undefined;
  /** Until when after its start the queue's rate gave it nothing to show that with. */
  readonly rateWaitMs?: number | undefined;
}

export interface RedisReport {
  /** Why it takes no writes. */
  readonly refusal: string | null;
  /** Null if our user may not run INFO. */
  readonly settings: {
    readonly evictionPolicy: string;
    readonly evictedKeys: number;
    readonly appendOnly: boolean;
  } | null;
}

/** Which set of keys a queue lives in. */
export type Namespace = Pick<QueueSpec, 'prefix' | 'keys'>;
