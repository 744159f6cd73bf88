import { createHash } from 'node:crypto';
import { type HostStatus, listHosts } from '../core/hosts.ts';
import { QUEUE_DEFAULTS, type QueueSpec } from '../core/queue-spec.ts';
import { plainText } from '../core/text.ts';
import { monotonicMs } from '../os/clock.ts';
import { MALFORMED } from '../queue/commands/failed.ts';
import { isCalled, Namespaces } from '../queue/commands/namespaces.ts';
import { attemptsOf, dataJsonOf, scalarText } from '../queue/envelope.ts';
import { decodeOutput, shortened } from '../queue/printable.ts';
import { type FailedEntry, failedPages } from '../queue/store/failed.ts';
import { Hosts } from '../queue/store/hosts.ts';
import { keyBase, queuesOf } from '../queue/store/keys.ts';
import { Store } from '../queue/store/store.ts';
import type { FailedMessage, Paged } from './api.ts';
import { HttpError, unknown } from './guards.ts';

const PAGE_SIZE = 20;
const MOST_CHARACTERS = 10_000;
/** A search may read the whole failed list. An open page then takes at most about a twentieth of Redis's time. */
const REST_PER_WORK = 20;
const MOST_READINGS = 8;
const HOSTS_EVERY_MS = 1000;

export function keyOf({ raw }: FailedEntry): string {
  return createHash('sha1').update(raw).digest('hex');
}

/** A message that is too malformed to name its queue may be anyone's. */
export function ownFailures(namespaces: Namespaces, store: Store): (entry: FailedEntry) => boolean {
  const isConfigured = namespaces.chooseQueues(store, undefined, false);
  return ({ queue }) => queue === '' || isConfigured(queue);
}

/** What the dashboard reads from the config's Redis itself, and so also without a supervisor. */
export class Redis {
  private readonly byWorker = new Map<string, Namespaces>();
  private readonly hostStore: Store;
  private known: { readonly hosts: readonly HostStatus[]; goodUntil: number } = { hosts: [], goodUntil: 0 };
  private readonly readings = new Map<string, { readonly page: Promise<Paged<FailedMessage>>; goodUntil: number }>();

  constructor(
    private readonly redisUrl: string,
    /** By worker. */
    private readonly queues: ReadonlyMap<string, QueueSpec>,
    private readonly hide: (text: string) => string,
  ) {
    this.hostStore = new Store(redisUrl, QUEUE_DEFAULTS);
  }

  /** Those of one worker, or with '' of all. Other apps may share the Redis, so only the config's queues can be named. */
  namespacesOf(worker: string, queue: string | undefined): Namespaces {
    const queues = [...this.queues].flatMap(([name, spec]) => (name === (worker || name) ? spec : []));
    if (worker && queues.length === 0) throw unknown('queue worker', worker);
    const namespaces = this.byWorker.get(worker) ?? new Namespaces({ redisUrl: this.redisUrl, queues });
    this.byWorker.set(worker, namespaces);
    if (queue === undefined) return namespaces;
    if (!namespaces.configuredNames.includes(queue)) throw unknown('queue', queue);
    const places = new Set(queues.filter((spec) => queuesOf(spec).some((one) => isCalled(one, queue))).map(keyBase));
    if (places.size > 1) throw new HttpError(400, `Several prefixes have a queue "${queue}". Name its "worker" too.`);
    return namespaces;
  }

  async hosts(): Promise<HostStatus[]> {
    return listHosts(await new Hosts(this.hostStore).read());
  }

  /** Never waits for Redis, so it is up to one reading behind. */
  latestHosts(): readonly HostStatus[] {
    const { known } = this;
    if (monotonicMs() < known.goodUntil) return known.hosts;
    known.goodUntil = Number.POSITIVE_INFINITY;
    const take = (hosts: readonly HostStatus[]): void => {
      this.known = { hosts, goodUntil: monotonicMs() + HOSTS_EVERY_MS };
    };
    this.hosts().then(take, () => take(known.hosts));
    return known.hosts;
  }

  failed(worker: string, queue: string | undefined, search: string, page: number): Promise<Paged<FailedMessage>> {
    const namespaces = this.namespacesOf(worker, queue);
    const [key, startedAt] = [JSON.stringify([worker, queue, search, page]), monotonicMs()];
    const known = this.readings.get(key);
    if (known && startedAt < known.goodUntil) return known.page;
    if (this.readings.size >= MOST_READINGS) this.forgetReadings();
    const reading = { page: this.readFailed(namespaces, queue, search, page), goodUntil: Number.POSITIVE_INFINITY };
    this.readings.set(key, reading);
    reading.page.then(
      () => {
        reading.goodUntil = startedAt + (monotonicMs() - startedAt) * REST_PER_WORK;
      },
      () => this.readings.delete(key),
    );
    return reading.page;
  }

  forgetReadings(): void {
    this.readings.clear();
  }

  close(): void {
    for (const namespaces of this.byWorker.values()) namespaces.close();
    this.hostStore.connection.close();
  }

  private async readFailed(
    namespaces: Namespaces,
    queue: string | undefined,
    search: string,
    page: number,
  ): Promise<Paged<FailedMessage>> {
    const rows: FailedMessage[] = [];
    let toSkip = (page - 1) * PAGE_SIZE;
    for (const store of namespaces.stores) {
      const isOwn = ownFailures(namespaces, store);
      for await (const entries of failedPages(store)) {
        for (const entry of entries) {
          if (!isOwn(entry) || !isCalled(entry.queue, queue) || !entry.raw.includes(search) || toSkip-- > 0) continue;
          if (rows.length === PAGE_SIZE) return { rows, page, has_more: true };
          rows.push(this.describe(entry));
        }
      }
    }
    return { rows, page, has_more: false };
  }

  private describe(entry: FailedEntry): FailedMessage {
    const { envelope, raw, id, queue } = entry;
    const shown = (text: string): string =>
      shortened(this.hide(plainText(text.slice(0, 2 * MOST_CHARACTERS))), MOST_CHARACTERS);
    const { failed_at: seconds, error, stack } = envelope?.fields ?? {};
    return {
      key: keyOf(entry),
      id: shown(id),
      queue: shown(queue),
      attempts: envelope ? attemptsOf(envelope) : 0,
      failed_at: typeof seconds === 'number' ? seconds * 1000 : null,
      error: envelope ? shown(scalarText(error)) : MALFORMED,
      stack: shown(scalarText(stack)),
      data: shown(envelope ? dataJsonOf(envelope) : decodeOutput(raw)),
    };
  }
}
