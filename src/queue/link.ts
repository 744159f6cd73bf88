import { type ConsumerReport, QUEUE_DEFAULTS, type QueueSpec, type RedisReport } from '../core/queue-spec.ts';
import { figuresOf, type QueueState, withinRate } from '../core/queue-state.ts';
import type { Backlog as Startable } from '../core/scaling.ts';
import type { QueueCounts, QueueFigures } from '../core/status.ts';
import { ForeignLists } from './foreign-lists.ts';
import { localPidOf } from './identity.ts';
import { type LockAnswer, type LockOwner, type LockRequest, Locks, type LockTerm } from './lock.ts';
import { Backlog } from './store/backlog.ts';
import { readOverview } from './store/counts.ts';
import { Hosts } from './store/hosts.ts';
import { keyBase, type Namespace, queuesOf } from './store/keys.ts';
import { inspectServer } from './store/server.ts';
import { readQueueStates } from './store/state.ts';
import { Store } from './store/store.ts';
import { WorkerLocks } from './worker-locks.ts';

/** Its counts leave out what a pause or the rate keeps from starting. */
interface QueueReport extends Startable {
  readonly states: readonly QueueState[];
  readonly consumers: readonly ConsumerReport[];
}

/** All that the supervisor asks of Redis. While Redis is unreachable, each call rejects within three seconds. */
export interface Link {
  acquire(request: LockRequest): Promise<LockAnswer>;
  renew(term: LockTerm): Promise<boolean>;
  release(owner: LockOwner): Promise<void>;
  readonly workerLocks: WorkerLocks;
  recordSuccess(lockName: string): Promise<void>;
  successAgeMs(lockName: string): Promise<number | null>;
  counts(queue: QueueSpec): Promise<QueueCounts>;
  figures(queue: QueueSpec): Promise<QueueFigures>;
  /** Cheap enough for every second: it reads no failed message. */
  report(queue: QueueSpec): Promise<QueueReport>;
  inspect(namespace: Namespace): Promise<RedisReport>;
  readonly hosts: Hosts;
  readonly foreignLists: ForeignLists;
  close(): void;
}

/** Throws if the URL is not valid. Connects at the first call. */
export function openLink(url: string): Link {
  const locks = new Locks(url);
  const foreignLists = new ForeignLists(url);
  const stores = new Map<string, { store: Store; backlog: Backlog }>();
  const open = (namespace: Namespace): { store: Store; backlog: Backlog } => {
    const known = stores.get(keyBase(namespace));
    if (known) return known;
    const store = new Store(url, namespace, 0);
    stores.set(store.base, { store, backlog: new Backlog(store) });
    return open(namespace);
  };
  return {
    acquire: (request) => locks.acquire(request),
    renew: (term) => locks.renew(term),
    release: (owner) => locks.release(owner),
    workerLocks: new WorkerLocks(locks),
    foreignLists,
    recordSuccess: (name) => locks.recordSuccess(name),
    successAgeMs: (name) => locks.successAgeMs(name),
    async counts(queue) {
      const [{ store, backlog }, queues] = [open(queue), queuesOf(queue)];
      return backlog.counts(queues, await readOverview(store, queues), ['due', 'later', 'failed']);
    },
    figures: async (queue) => figuresOf(await readQueueStates(open(queue).store, queuesOf(queue), true), queue),
    async report(queue) {
      const { store, backlog } = open(queue);
      const states = await readQueueStates(store, queuesOf(queue), queue.maxWaitMs !== null);
      const unpaused = states.flatMap(({ name, isPaused }) => (isPaused ? [] : name));
      const overview = await readOverview(store, unpaused);
      const counts = await backlog.counts(unpaused, overview, ['due']);
      const consumers = overview.consumers.flatMap((consumer): ConsumerReport[] => {
        const { alive, failing = null, unproven = false, rateWaitMs } = consumer;
        const pid = alive ? localPidOf(consumer) : null;
        return pid === null ? [] : [{ pid, failing, unproven, rateWaitMs }];
      });
      return { ...withinRate(counts, queue.rate, states), states, consumers };
    },
    hosts: new Hosts(open(QUEUE_DEFAULTS).store),
    inspect: (namespace) => inspectServer(open(namespace).store),
    close() {
      locks.close();
      foreignLists.close();
      for (const { store } of stores.values()) store.connection.close();
    },
  };
}
