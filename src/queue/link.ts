import { type Namespace, QUEUE_DEFAULTS, type QueueSpec, type RedisReport } from '../core/queue-spec.ts';
import { figuresOf } from '../core/queue-state.ts';
import type { QueueCounts, QueueFigures } from '../core/status.ts';
import { ForeignLists } from './foreign-lists.ts';
import { type LockAnswer, type LockOwner, type LockRequest, Locks, type LockTerm } from './lock.ts';
import { Backlog } from './store/backlog.ts';
import { readOverview } from './store/counts.ts';
import { Hosts } from './store/hosts.ts';
import { keyBase, queuesOf } from './store/keys.ts';
import { type QueueReport, Reports } from './store/report.ts';
import { inspectServer } from './store/server.ts';
import { readQueueStates } from './store/state.ts';
import { Store } from './store/store.ts';
import { WorkerLocks } from './worker-locks.ts';

interface Place {
  readonly store: Store;
  readonly backlog: Backlog;
  readonly reports: Reports;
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
  const stores = new Map<string, Place>();
  const open = (namespace: Namespace): Place => {
    const known = stores.get(keyBase(namespace));
    if (known) return known;
    const store = new Store(url, namespace, 0);
    const backlog = new Backlog(store);
    stores.set(store.base, { store, backlog, reports: new Reports(url, store, backlog) });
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
    report: async (queue) => open(queue).reports.read(queue),
    hosts: new Hosts(open(QUEUE_DEFAULTS).store),
    inspect: (namespace) => inspectServer(open(namespace).store),
    close() {
      locks.close();
      foreignLists.close();
      for (const { store, reports } of stores.values()) {
        store.connection.close();
        reports.close();
      }
    },
  };
}
