import { once } from 'node:events';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { Namespace } from '../../core/queue-spec.ts';
import type { LockTerm } from '../lock.ts';
import type { LeaseTerm } from '../store/lease.ts';

export type Renewal = LeaseRenewal | LockRenewal;

export interface LeaseRenewal {
  readonly kind: 'lease';
  readonly url: string;
  readonly namespace: Namespace;
  readonly term: LeaseTerm;
  /** Shared memory: see `SHARED`. */
  readonly shared: BigInt64Array;
  /** Whether the process may be killed to stop a handler that blocks its main thread. */
  readonly mayKill: boolean;
  /** For how long it may block; in any case not past the end of a serial turn. */
  readonly killWhenBlockedMs: number | null;
}

/** Places in a lease's shared memory. Times are in `uptimeMs`. */
export const SHARED = {
  /** When the last renewal that succeeded was sent. */
  renewedAt: 0,
  /** When the main thread last ran a timer. */
  responsiveAt: 1,
  /** 1 while the consumer runs messages under a serial turn. */
  hasTurn: 2,
  /** 1 while it holds no message, and waits for no other consumer. */
  isIdle: 3,
} as const;

export interface LockRenewal {
  readonly kind: 'lock';
  readonly url: string;
  readonly term: LockTerm;
  readonly requestedAtMs: number;
}

/** A null renewal ends the one with that id. */
export interface Order {
  readonly id: number;
  readonly renewal: Renewal | null;
}

/** That the lease or lock is lost, and for a lock why; or else a line to log. */
export interface Notice {
  readonly lost: boolean;
  readonly text: string;
}

/** A null notice says that the renewal has ended. */
export interface Report {
  readonly id: number;
  readonly notice: Notice | null;
}

/** Starts a renewal, and returns the function that ends it. That resolves when no request is on its way any more. */
export type RenewalThread = (renewal: Renewal, onNotice: (notice: Notice) => void) => () => Promise<void>;

let started: Promise<RenewalThread> | undefined;

/** The process's one thread for renewing leases and locks. It goes on while a handler blocks the event loop. */
export function startRenewalThread(): Promise<RenewalThread> {
  started ??= start();
  return started;
}

async function start(): Promise<RenewalThread> {
  // The application's preloads have no business here.
  const thread = new Worker(join(__dirname, 'queue-renewal.cjs'), {
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: 1 },
    env: { ...process.env, NODE_OPTIONS: '' },
  });
  // A later error has no listener, and so ends the process: without the thread it must not hold messages.
  await once(thread, 'message');
  const listeners = new Map<number, (notice: Notice | null) => void>();
  thread.on('message', ({ id, notice }: Report) => listeners.get(id)?.(notice));
  thread.unref();
  let lastId = 0;
  return (renewal, onNotice) => {
    const id = ++lastId;
    // Work that only waits to hear of a loss must keep the process alive.
    if (listeners.size === 0) thread.ref();
    listeners.set(id, (notice) => notice && onNotice(notice));
    thread.postMessage({ id, renewal } satisfies Order);
    return async () => {
      thread.postMessage({ id, renewal: null } satisfies Order);
      await new Promise<void>((ended) => listeners.set(id, (notice) => (notice ? onNotice(notice) : ended())));
      listeners.delete(id);
      if (listeners.size === 0) thread.unref();
    };
  };
}
