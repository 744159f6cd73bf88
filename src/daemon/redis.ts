import { hostname } from 'node:os';
import { messageOf } from '../core/failure.ts';
import type { Effect, Event, LockEffect } from '../core/fleet/events.ts';
import { projectName } from '../core/paths.ts';
import type { Namespace, RedisReport } from '../core/queue-spec.ts';
import { redisTrouble } from '../core/redis-health.ts';
import type { Config } from '../core/spec.ts';
import type { Link } from '../entries/queue-link.ts';
import { holdBundle } from '../os/bundle.ts';
import { monotonicMs } from '../os/clock.ts';
import { readMark } from '../os/mark.ts';
import type { Errands } from './errands.ts';

const HOST = hostname();
const RELEASE_AGAIN_MS = 2000;
/** All queue workers on a Redis share one look at it. */
const INSPECT_EVERY_MS = 900;

/** The supervisor's use of Redis. The client weighs more than all the rest, so it is loaded only when something needs it. */
export class RedisAccess {
  private readonly client = holdBundle<typeof import('../entries/queue-link.ts')>('queue-link.cjs');
  private url: string | null = null;
  /** How the hosts that wait for a worker's lock name us. */
  private holder = '';
  /** By URL. A worker that was rolled back keeps the one that it had. */
  private readonly links = new Map<string, Link>();
  /** By lock. Its requests go one after the other: a late renewal would take again a lock that was released. */
  private readonly lockRequests = new Map<string, Promise<void>>();
  private readonly latestLockEffects = new Map<string, LockEffect>();
  private readonly inspections = new Map<string, { readonly at: number; readonly report: Promise<RedisReport> }>();

  constructor(
    private readonly tell: (event: Event) => void,
    private readonly errands: Errands,
  ) {}

  /** Without a URL the last one stays, for a run that still holds a lock there. */
  configure({ redisUrl, specs, file }: Config): void {
    this.holder = `${HOST} (${projectName(file)})`;
    if (redisUrl !== null && redisUrl !== this.url) {
      for (const link of this.links.values()) link.close();
      this.links.clear();
      this.url = redisUrl;
    }
    // A job's first slot should not wait for it to load.
    if (specs.some(({ job }) => job?.oneHost)) this.use(async () => {}).catch(() => {});
  }

  async use<Result>(call: (link: Link) => Promise<Result>, ownUrl: string | null = null): Promise<Result> {
    const url = ownUrl ?? this.url;
    if (url === null) throw new Error('the config has no "redis"');
    const link = this.links.get(url) ?? this.client().openLink(url);
    this.links.set(url, link);
    return call(link);
  }

  inspect({ prefix, keys }: Namespace, ownUrl: string | null, mostAgeMs: number): Promise<RedisReport> {
    const place = `${ownUrl} ${keys} ${prefix}`;
    const known = this.inspections.get(place);
    if (known && monotonicMs() - known.at <= mostAgeMs) return known.report;
    const report = this.use((link) => link.inspect({ prefix, keys }), ownUrl);
    this.inspections.set(place, { at: monotonicMs(), report });
    return report;
  }

  async readQueue({ name, queue, redisUrl }: Extract<Effect, { type: 'readQueue' }>): Promise<void> {
    try {
      const [report, server] = await Promise.all([
        this.use((link) => link.report(queue), redisUrl),
        this.inspect(queue, redisUrl, INSPECT_EVERY_MS),
      ]);
      const consumers = report.consumers.map(({ pid, ...standing }) => ({ mark: readMark(pid), ...standing }));
      // Consumers go on draining a Redis that is full.
      const keepsLeases = server.refusal === null || /\bOOM\b/.test(server.refusal);
      this.tell({
        type: 'reading',
        name,
        report: keepsLeases ? { ...report, consumers } : null,
        trouble: redisTrouble(server),
      });
    } catch (error) {
      this.tell({ type: 'reading', name, report: null, trouble: messageOf(error) });
    }
  }

  async shareSuccess({ type, name, lockName }: Extract<Effect, { lockName: string }>): Promise<void> {
    if (type === 'recordSuccess')
      return this.errands.add(this.use((link) => link.recordSuccess(lockName)).catch(() => {}));
    // From before the request, so that an earlier success never passes for a later one.
    const askedAt = Date.now();
    const ageMs = await this.use((link) => link.successAgeMs(lockName)).catch(() => null);
    this.tell({ type: 'lastSuccess', name, at: ageMs === null ? null : askedAt - ageMs });
  }

  lock(effect: LockEffect): void {
    const done = Promise.resolve(this.lockRequests.get(effect.lock.name)).then(() => this.requestLock(effect));
    this.lockRequests.set(effect.lock.name, done);
    this.latestLockEffects.set(effect.name, effect);
    if (effect.type === 'release') this.errands.add(done);
  }

  private async requestLock(effect: LockEffect): Promise<void> {
    const { name, lock, ttlMs } = effect;
    const { token } = lock;
    // A host that was cloned from another has its state, and must not pass for it.
    const term = { name: lock.name, token: effect.isForWorker ? `${token}@${HOST}` : token, ttlMs };
    if (effect.type === 'acquire') {
      const request = { ...term, ...(effect.slot !== null && { slot: effect.slot }) };
      const askedAt = monotonicMs();
      const result = await this.use(async (link) =>
        effect.isForWorker ? link.workerLocks.acquire(term, this.holder) : { answer: await link.acquire(request) },
      ).catch((error) => ({ answer: { error: messageOf(error) } }));
      this.tell({ type: 'acquired', name, token, askedAt, ttlMs, ...result });
    } else if (effect.type === 'renew') {
      const askedAt = monotonicMs();
      const isOurs = await this.use((link) => link.renew(term)).catch(() => null);
      this.tell({ type: 'renewed', name, token, askedAt, ttlMs, isOurs });
    } else {
      // If Redis is down it is tried again, or the job would be blocked until the lock expires.
      await this.use((link) => (effect.isForWorker ? link.workerLocks : link).release(term)).catch(() => {
        // A worker that has asked for it since has done so with the same token.
        const isOwed = (): boolean => !effect.isForWorker || this.latestLockEffects.get(name) === effect;
        if (monotonicMs() - lock.renewedAt < ttlMs) setTimeout(() => isOwed() && this.lock(effect), RELEASE_AGAIN_MS);
      });
    }
  }
}
