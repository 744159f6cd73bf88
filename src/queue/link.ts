import type { ConsumerReport, QueueReport, QueueSpec, RedisReport } from '../core/queue-spec.ts';
import { localPidOf } from './identity.ts';
import { type LockAnswer, type LockOwner, type LockRequest, Locks, type LockTerm } from './lock.ts';
import { Backlog } from './store/backlog.ts';
import { type Counts, readOverview } from './store/counts.ts';
import { keyBase, type Namespace, queuesOf } from './store/keys.ts';
import { inspectServer } from './store/server.ts';
import { Store } from './store/store.ts';

type LocalConsumer = ConsumerReport & { readonly unproven: boolean };

/** All that the supervisor asks of Redis. While Redis is unreachable, each call rejects within three seconds. */
export interface Link {
  acquire(request: LockRequest): Promise<LockAnswer>;
  renew(term: LockTerm): Promise<boolean>;
  release(owner: LockOwner): Promise<void>;
  recordSuccess(lockName: string): Promise<void>;
  successAgeMs(lockName: string): Promise<number | null>;
  counts(queue: QueueSpec): Promise<Counts>;
  /** Cheap enough for every second: it reads no failed message. */
  report(queue: QueueSpec): Promise<Omit<QueueReport, 'consumers'> & { consumers: readonly LocalConsumer[] }>;
  inspect(namespace: Namespace): Promise<RedisReport>;
  close(): void;
}

/** Throws if the URL is not valid. Connects at the first call. */
export function openLink(url: string): Link {
  const locks = new Locks(url);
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
    recordSuccess: (name) => locks.recordSuccess(name),
    successAgeMs: (name) => locks.successAgeMs(name),
    async counts(queue) {
      const [{ store, backlog }, queues] = [open(queue), queuesOf(queue)];
      return backlog.counts(queues, await readOverview(store, queues), ['due', 'later', 'failed']);
    },
    async report(queue) {
      const [{ store, backlog }, queues] = [open(queue), queuesOf(queue)];
      const overview = await readOverview(store, queues);
      const { waiting, running } = await backlog.counts(queues, overview, ['due']);
      const consumers = overview.consumers.flatMap((consumer): LocalConsumer[] => {
        const pid = consumer.alive ? localPidOf(consumer) : null;
        return pid === null ? [] : [{ pid, failing: consumer.failing ?? null, unproven: consumer.unproven ?? false }];
      });
      return { waiting, running, consumers };
    },
    inspect: (namespace) => inspectServer(open(namespace).store),
    close() {
      locks.close();
      for (const { store } of stores.values()) store.connection.close();
    },
  };
}
