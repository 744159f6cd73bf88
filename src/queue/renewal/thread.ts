import { once } from 'node:events';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { LockTerm } from '../lock.ts';
import type { Namespace } from '../store/keys.ts';

export type Renewal = LeaseRenewal | LockRenewal;

export interface LeaseRenewal {
  readonly kind: 'lease';
  readonly url: string;
  readonly namespace: Namespace;
  readonly consumer: string;
  /** Shared memory, in `uptimeMs`: see `RENEWED_AT` and `RESPONSIVE_AT`. */
  readonly times: BigInt64Array;
  /** Kill the process when its main thread is blocked for longer. */
  readonly killWhenBlockedMs: number | null;
}

/** When the renewal thread sent its last renewal that succeeded. */
export const RENEWED_AT = 0;
/** When the main thread last ran a timer. */
export const RESPONSIVE_AT = 1;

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

/** For a lease, a line to log. For a lock, why it was lost. */
export interface Notice {
  readonly id: number;
  readonly text: string;
}

/** Starts a renewal, and returns the function that ends it. */
export type RenewalThread = (renewal: Renewal, onNotice: (text: string) => void) => () => void;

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
  const listeners = new Map<number, (text: string) => void>();
  thread.on('message', ({ id, text }: Notice) => listeners.get(id)?.(text));
  thread.unref();
  let lastId = 0;
  return (renewal, onNotice) => {
    const id = ++lastId;
    listeners.set(id, onNotice);
    thread.postMessage({ id, renewal } satisfies Order);
    return () => {
      listeners.delete(id);
      thread.postMessage({ id, renewal: null } satisfies Order);
    };
  };
}
