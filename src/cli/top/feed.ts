import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '../../client/client.ts';
import { lastConfig } from '../../client/setup.ts';
import { messageOf } from '../../core/failure.ts';
import type { Config } from '../../core/spec.ts';
import type { Status } from '../../core/status.ts';
import { monotonicMs } from '../../os/clock.ts';
import { configUpdates } from '../logs/writers.ts';
import { type History, withSample } from './history.ts';
import { rowsOf, Selection } from './rows.ts';

const SAMPLE_MS = 1000;
/** Being watched takes at most about a tenth of the supervisor's time, however many workers it has. */
const REST_PER_WORK = 10;
const MOST_REST_MS = 5000;
const SLOW_ANSWER_MS = 3000;

/** The supervisor's state, kept fresh. It outlasts a supervisor that dies or is replaced. */
export class Feed {
  readonly selection = new Selection();
  history: History = new Map();
  private error: string | null = null;
  private askedAt: number | null = null;
  private wake = (): void => {};
  /** Resolves when something has changed since the status was last asked for. */
  private news = Promise.resolve();
  private sampledAt = Number.NEGATIVE_INFINITY;

  private constructor(
    private readonly client: Client,
    private readonly newConfig: () => Config | undefined,
    public config: Config,
    public status: Status,
  ) {
    this.take(status);
  }

  static async open(client: Client): Promise<Feed> {
    const newConfig = configUpdates(client.location);
    const status = await client.status();
    return new Feed(client, newConfig, await lastConfig(client.location), status);
  }

  /** Why what is shown is out of date. */
  get staleness(): string | null {
    const isSlow = this.askedAt !== null && monotonicMs() - this.askedAt > SLOW_ANSWER_MS;
    return this.error ?? (isSlow ? 'the supervisor is slow to answer; this is out of date' : null);
  }

  async run(onUpdate: () => void): Promise<never> {
    void this.client.subscribe(() => this.hurry());
    for (let tookMs = 0; ; ) {
      const restMs = Math.min(MOST_REST_MS, tookMs * REST_PER_WORK);
      await Promise.all([sleep(restMs), Promise.race([this.news, sleep(SAMPLE_MS)])]);
      this.news = new Promise((resolve) => {
        this.wake = resolve;
      });
      this.askedAt = monotonicMs();
      try {
        this.take(await this.client.status());
        this.config = this.newConfig() ?? this.config;
        this.error = null;
      } catch (error) {
        this.error = messageOf(error);
      }
      tookMs = monotonicMs() - this.askedAt;
      this.askedAt = null;
      onUpdate();
    }
  }

  hurry(): void {
    this.wake();
  }

  private take(status: Status): void {
    this.status = status;
    this.selection.update(rowsOf(status));
    // The charts have a point a second, however often something changes.
    if (monotonicMs() - this.sampledAt < SAMPLE_MS) return;
    this.sampledAt = monotonicMs();
    this.history = withSample(this.history, this.selection.rows);
  }
}
