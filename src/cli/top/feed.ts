import type { Client } from '../../client/client.ts';
import { SAMPLE_MS, StatusFeed } from '../../client/status-feed.ts';
import { monotonicMs } from '../../os/clock.ts';
import { type History, withSample } from './history.ts';
import { rowsOf, Selection } from './rows.ts';

/** The supervisor's state, as rows and their charts. */
export class Feed {
  readonly selection = new Selection();
  history: History = new Map();
  private sampledAt = Number.NEGATIVE_INFINITY;

  private constructor(readonly source: StatusFeed) {
    this.take();
  }

  static async open(client: Client): Promise<Feed> {
    return new Feed(await StatusFeed.open(client));
  }

  run(onUpdate: () => void): Promise<never> {
    return this.source.run(() => {
      if (this.source.staleness === null) this.take();
      onUpdate();
    });
  }

  private take(): void {
    this.selection.update(rowsOf(this.source.status));
    // The charts have a point a second, however often something changes.
    if (monotonicMs() - this.sampledAt < SAMPLE_MS) return;
    this.sampledAt = monotonicMs();
    this.history = withSample(this.history, this.selection.rows);
  }
}
