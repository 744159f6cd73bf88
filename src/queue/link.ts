import type { QueueSpec } from '../core/queue-spec.ts';
import {
  acquireLock,
  type LockAnswer,
  type LockOwner,
  type LockRequest,
  type LockTerm,
  releaseLock,
  renewLock,
} from './lock.ts';
import { Connection } from './redis/connection.ts';
import { Backlog } from './store/backlog.ts';
import type { Counts } from './store/counts.ts';
import { keyBase, queuesOf } from './store/keys.ts';
import { Store } from './store/store.ts';

/** All that the supervisor asks of Redis. While Redis is unreachable, each call rejects within three seconds. */
export interface Link {
  acquire(request: LockRequest): Promise<LockAnswer>;
  renew(term: LockTerm): Promise<boolean>;
  release(owner: LockOwner): Promise<void>;
  counts(queue: QueueSpec): Promise<Counts>;
  close(): void;
}

/** Throws if the URL is not valid. Connects at the first call. */
export function openLink(url: string): Link {
  const redis = new Connection(url);
  const backlogs = new Map<string, Backlog>();
  return {
    acquire: (request) => acquireLock(redis, request),
    renew: (term) => renewLock(redis, term),
    release: (owner) => releaseLock(redis, owner),
    counts(queue) {
      const backlog = backlogs.get(keyBase(queue)) ?? new Backlog(new Store(redis, queue));
      backlogs.set(keyBase(queue), backlog);
      return backlog.counts(queuesOf(queue));
    },
    close: () => redis.close(),
  };
}
