import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../core/failure.ts';
import type { Config } from '../core/spec.ts';
import type { Status } from '../core/status.ts';
import { monotonicMs } from '../os/clock.ts';
import type { Client } from './client.ts';
import { configUpdates } from './log-writers.ts';
import { lastConfig } from './setup.ts';

export const SAMPLE_MS = 1000;
/** Being watched takes at most about a tenth of the supervisor's time, however many workers it has. */
const REST_PER_WORK = 10;
const MOST_REST_MS = 5000;
const SLOW_ANSWER_MS = 3000;

/** The supervisor's state, kept fresh. It outlasts a supervisor that dies or is replaced. */
export class StatusFeed {
  /** While this is set, it asks only that often, whatever changes. */
  slowMs: number | null = null;
  private error: string | null = null;
  private askedAt: number | null = null;
  private wake = (): void => {};
  /** Resolves when something has changed since the status was last asked for. */
  private news = Promise.resolve();

  private constructor(
    private readonly client: Client,
    private readonly newConfig: () => Config | undefined,
    public config: Config,
    public status: Status,
  ) {}

  static async open(client: Client): Promise<StatusFeed> {
    const newConfig = configUpdates(client.location);
    const status = await client.status();
    return new StatusFeed(client, newConfig, await lastConfig(client.location), status);
  }

  /** Why what is shown is out of date. */
  get staleness(): string | null {
    const isSlow = this.askedAt !== null && monotonicMs() - this.askedAt > SLOW_ANSWER_MS;
    return this.error ?? (isSlow ? 'the supervisor is slow to answer; this is out of date' : null);
  }

  async run(onUpdate: () => void): Promise<never> {
    void this.client.subscribe(() => this.slowMs === null && this.hurry());
    for (let tookMs = 0; ; ) {
      const restMs = Math.min(MOST_REST_MS, tookMs * REST_PER_WORK);
      await Promise.all([sleep(restMs), Promise.race([this.news, sleep(this.slowMs ?? SAMPLE_MS)])]);
      this.news = new Promise((resolve) => {
        this.wake = resolve;
      });
      this.askedAt = monotonicMs();
      try {
        this.status = await this.client.status();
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
}
