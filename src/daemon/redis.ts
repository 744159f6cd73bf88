import { messageOf } from '../core/failure.ts';
import type { Event, LockEffect } from '../core/fleet/events.ts';
import type { QueueSpec } from '../core/queue-spec.ts';
import type { Config } from '../core/spec.ts';
import type { Link } from '../entries/queue-link.ts';
import { monotonicMs } from '../os/clock.ts';
import type { Errands } from './errands.ts';
import { holdBundle } from './held-bundle.ts';

const RELEASE_AGAIN_MS = 2000;

/** The supervisor's use of Redis. The client weighs more than all the rest, so it is loaded only when something needs it. */
export class RedisAccess {
  private readonly client = holdBundle<typeof import('../entries/queue-link.ts')>('queue-link.cjs');
  private url: string | null = null;
  private current: Link | null = null;
  /** By job. Its next lock must not be asked for before the last one is back. */
  private readonly releases = new Map<string, Promise<void>>();

  constructor(
    private readonly tell: (event: Event) => void,
    private readonly errands: Errands,
  ) {}

  /** Without a URL the last one stays, for a run that still holds a lock there. */
  configure({ redisUrl, specs }: Config): void {
    if (redisUrl !== null && redisUrl !== this.url) {
      this.current?.close();
      this.current = null;
      this.url = redisUrl;
    }
    // A job's first slot should not wait for it to load.
    if (specs.some(({ job }) => job?.oneHost)) this.use(async () => {}).catch(() => {});
  }

  async use<Result>(call: (link: Link) => Promise<Result>): Promise<Result> {
    if (this.url === null) throw new Error('the config has no "redis"');
    this.current ??= this.client().openLink(this.url);
    return call(this.current);
  }

  async countBacklog(name: string, queue: QueueSpec): Promise<void> {
    this.tell({ type: 'backlog', name, counts: await this.use((link) => link.counts(queue)).catch(() => null) });
  }

  async lock(effect: LockEffect): Promise<void> {
    const { name, lock, ttlMs } = effect;
    const { token } = lock;
    const term = { name: lock.name, token, ttlMs };
    if (effect.type === 'acquire') {
      await this.releases.get(name);
      const request = { ...term, ...(effect.slot !== null && { slot: effect.slot }) };
      const answer = await this.use((link) => link.acquire(request)).catch((error) => ({ error: messageOf(error) }));
      this.tell({ type: 'acquired', name, token, answer });
    } else if (effect.type === 'renew') {
      const askedAt = monotonicMs();
      this.tell({
        type: 'renewed',
        name,
        token,
        askedAt,
        isOurs: await this.use((link) => link.renew(term)).catch(() => null),
      });
    } else {
      // If Redis is down it is tried again, or the job would be blocked until the lock expires.
      const released = this.use((link) => link.release(term)).catch(() => {
        if (monotonicMs() - lock.renewedAt < ttlMs) setTimeout(() => void this.lock(effect), RELEASE_AGAIN_MS);
      });
      this.releases.set(name, released);
      this.errands.add(released);
    }
  }
}
