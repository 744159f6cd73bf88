import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { formatDuration } from '../core/units.ts';
import { retryDelayMs } from '../core/webhook.ts';
import { monotonicMs, timerMs } from '../os/clock.ts';
import type { Errands } from './errands.ts';
import { postJson } from './http.ts';

export interface Post {
  readonly json: string;
  readonly timeoutMs: number;
  /** How long ago its event was. */
  readonly ageMs: number;
  failed(cause: string): void;
  /** It was delivered, or given up. */
  ended(): void;
}

const RETRY_FOR_MS = 60 * 60_000;
const MOST_QUEUED = 1000;
/** Once the supervisor wants to exit, no request begins later than this. */
const EXIT_GRACE_MS = 5000;
const EXIT_CHECK_MS = 200;

/** Posts to one URL, in order. An incident sends only one alert, so one that meets an outage is tried again. */
export class Webhook {
  private readonly queued: (Post & { readonly at: number })[] = [];
  private isPosting = false;
  private exitingSince: number | null = null;

  constructor(
    private readonly url: string,
    private readonly errands: Errands,
    private readonly isExiting: () => boolean,
  ) {}

  add(post: Post): void {
    this.queued.push({ ...post, at: monotonicMs() - post.ageMs });
    for (const dropped of this.queued.splice(0, this.queued.length - MOST_QUEUED)) {
      dropped.failed(`${MOST_QUEUED} later alerts are waiting`);
      dropped.ended();
    }
    if (!this.isPosting) this.errands.add(this.postQueued());
  }

  private async postQueued(): Promise<void> {
    this.isPosting = true;
    this.exitingSince = null;
    // The restart that follows a crash goes first.
    await nextTurn();
    for (let post = this.queued.shift(); post; post = this.queued.shift()) {
      await this.post(post, post.at + RETRY_FOR_MS).catch(() => post?.failed('the URL cannot be used'));
      post.ended();
    }
    this.isPosting = false;
  }

  private async post({ json, timeoutMs, failed }: Post, giveUpAt: number): Promise<void> {
    for (let failures = 1, dueAt = monotonicMs(); await this.waitUntil(dueAt); failures += 1) {
      const refusal = await postJson(this.url, json, AbortSignal.timeout(timerMs(timeoutMs)));
      if (!refusal) return;
      const delayMs = retryDelayMs(refusal, failures, Date.now());
      if (delayMs === null || monotonicMs() + delayMs > giveUpAt) return failed(refusal.cause);
      dueAt = monotonicMs() + delayMs;
      if (failures === 1) failed(`${refusal.cause}; trying again in ${formatDuration(delayMs)}`);
    }
    failed('not delivered before the supervisor exited');
  }

  /** False if the supervisor should be gone by then. */
  private async waitUntil(dueAt: number): Promise<boolean> {
    for (;;) {
      const now = monotonicMs();
      this.exitingSince = this.isExiting() ? (this.exitingSince ?? now) : null;
      if (this.exitingSince !== null && dueAt > this.exitingSince + EXIT_GRACE_MS) {
        // Those behind it must not overtake a wait that the server has asked for.
        this.exitingSince = Number.NEGATIVE_INFINITY;
        return false;
      }
      if (now >= dueAt) return true;
      await sleep(Math.min(EXIT_CHECK_MS, dueAt - now));
    }
  }
}
