import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '../client/client.ts';
import { storedFleet } from '../client/offline-status.ts';
import { StatusFeed } from '../client/status-feed.ts';
import { splitByName } from '../client/why.ts';
import { attempt } from '../core/failure.ts';
import { allInstances } from '../core/fleet/queries.ts';
import { hideValues, secretsIn } from '../core/secrets.ts';
import { secretsInCommand } from '../core/shown-command.ts';
import type { Config, Environment } from '../core/spec.ts';
import type { ExitRecord, Status } from '../core/status.ts';
import { monotonicMs } from '../os/clock.ts';
import { readHistory } from '../store/history.ts';
import type { Location } from '../store/location.ts';
import { loadSetup } from '../store/setup.ts';
import type { History, WorkerRow } from './api.ts';
import { Logs } from './logs.ts';
import { Redis } from './redis.ts';
import { failingFirst, workerRow } from './rows.ts';
import { type Range, Samples } from './samples.ts';

/** With no page open, the supervisor is asked only this often, for the charts. */
const UNWATCHED_MS = 15_000;
const WATCHED_FOR_MS = 3000;
const MOST_CATCH_UP_MS = 1500;
const MOST_HISTORIES = 40;

/** All that is made from one config, and made anew after a reload. */
interface Sources {
  readonly config: Config;
  readonly logs: Logs;
  readonly redis: Redis | null;
}

/** Follows one project, and keeps the history of its figures, which the supervisor does not. */
export class Monitor {
  /** The status by worker or job. */
  parts: ReadonlyMap<string, Status> = new Map();
  workers: readonly WorkerRow[] = [];
  private readonly samples = { worker: new Map<string, Samples>(), queue: new Map<string, Samples>() };
  private readonly histories = new Map<string, { readonly stamp: string; readonly exits: ExitRecord[] }>();
  private readonly since = Date.now();
  private watchedAt = monotonicMs();
  private isBehind = false;
  private updated = Promise.resolve();
  private known: Sources | undefined;
  private secrets: readonly string[] = [];
  private secretsOf: Config | undefined;

  private constructor(
    readonly client: Client,
    readonly feed: StatusFeed,
  ) {
    let announce = (): void => {};
    const take = (): void => {
      this.take();
      announce();
      this.updated = new Promise((resolve) => {
        announce = resolve;
      });
    };
    take();
    void feed.run(take);
  }

  static async open(location: Location): Promise<Monitor> {
    const client = new Client(location);
    return new Monitor(client, await StatusFeed.open(client));
  }

  get staleness(): string | null {
    return this.feed.staleness ?? (this.isBehind ? 'the supervisor has not answered yet' : null);
  }

  /** Someone looks. If nobody did, what is known is old, so this waits for news. */
  async watch(): Promise<void> {
    this.watchedAt = monotonicMs();
    if (this.feed.slowMs !== null) {
      this.feed.slowMs = null;
      this.isBehind = true;
      this.feed.hurry();
    }
    if (this.isBehind && !this.feed.staleness) await Promise.race([this.updated, sleep(MOST_CATCH_UP_MS)]);
  }

  get sources(): Sources {
    const { config } = this.feed;
    if (this.known?.config === config) return this.known;
    this.known?.logs.close();
    const [earlier, { redisUrl, specs }] = [this.known?.redis, config];
    // A retry of many messages may still be using it.
    setTimeout(() => earlier?.close(), 600_000).unref();
    const hide = (text: string): string => hideValues(text, this.secrets);
    const queues = new Map(specs.flatMap(({ name, queue }) => (queue ? [[name, queue] as const] : [])));
    this.known = { config, logs: new Logs(config, hide), redis: redisUrl ? new Redis(redisUrl, queues, hide) : null };
    return this.known;
  }

  /** Newest first. The file is read again only when the status tells of another exit. */
  exitsOf(name: string): readonly ExitRecord[] {
    const { workers = [], jobs = [], totals } = this.parts.get(name) ?? {};
    const ends = [workers.map(({ last_exit }) => last_exit?.at), jobs[0]?.last_run?.at, totals?.[name]];
    const [stamp, known] = [JSON.stringify(ends), this.histories.get(name)];
    if (known?.stamp === stamp) return known.exits;
    if (this.histories.size >= MOST_HISTORIES) this.histories.clear();
    const exits = readHistory(this.client.location.stateDir, name);
    this.histories.set(name, { stamp, exits });
    return exits;
  }

  /** A worker has memory and CPU. Its queue has waiting, the oldest wait, and the totals of done and failed. */
  historyOf(kind: 'worker' | 'queue', name: string, range: Range): History {
    return { times: [], columns: [], ...this.samples[kind].get(name)?.read(range), since: this.since };
  }

  /** None is forgotten: the log has what earlier definitions printed, and a rollback runs one of them again. */
  private learnSecrets(): void {
    const { config } = this.feed;
    if (this.secretsOf === config) return;
    this.secretsOf = config;
    const { stateDir } = this.client.location;
    const setup = loadSetup(stateDir);
    const stored = (setup && attempt(() => storedFleet(stateDir, setup).groups)) ?? [];
    const definitions = stored.flatMap((group) =>
      [group.definition, group.change?.from, ...allInstances(group).map(({ launched }) => launched)].flatMap(
        (one) => one ?? [],
      ),
    );
    const specs = new Set([...config.specs, ...definitions.map(({ spec }) => spec)]);
    const inherited = new Set([setup?.env ?? (process.env as Environment), ...definitions.map((one) => one.inherited)]);
    const ofSpecs = [...specs].flatMap(({ env, argv }) => [...secretsIn(env), ...secretsInCommand(argv)]);
    this.secrets = [...new Set([...this.secrets, ...[...inherited].flatMap(secretsIn), ...ofSpecs])];
  }

  private take(): void {
    const { status, staleness } = this.feed;
    this.learnSecrets();
    this.isBehind = false;
    this.parts = splitByName(status);
    this.workers = failingFirst([...this.parts].flatMap(([name, part]) => (part.jobs[0] ? [] : workerRow(name, part))));
    if (monotonicMs() - this.watchedAt > WATCHED_FOR_MS) this.feed.slowMs = UNWATCHED_MS;

    const atS = Date.now() / 1000;
    const add = (all: Map<string, Samples>, name: string, figures: readonly (number | null)[]): void => {
      const samples = all.get(name) ?? new Samples(figures.length);
      all.set(name, samples);
      samples.add(atS, staleness ? [] : figures);
    };
    for (const { name, memory_bytes, cpu_percent } of this.workers) {
      add(this.samples.worker, name, [memory_bytes, cpu_percent]);
      const queue = this.parts.get(name)?.queues[0];
      if (!queue && !this.samples.queue.has(name)) continue;
      const { oldest_wait_ms = null, done_total = null, failed_total = null } = queue ?? {};
      const waiting = queue && 'waiting' in queue ? queue.waiting : null;
      add(this.samples.queue, name, [waiting, oldest_wait_ms, done_total, failed_total]);
    }
    for (const all of Object.values(this.samples))
      for (const name of all.keys()) if (!this.parts.has(name)) all.delete(name);
  }
}
