import type { ConsumerReport, QueueSpec } from '../../core/queue-spec.ts';
import { type QueueState, withinRate } from '../../core/queue-state.ts';
import type { Backlog as Startable } from '../../core/scaling.ts';
import type { QueueCounts } from '../../core/status.ts';
import { localPidOf } from '../identity.ts';
import type { Backlog } from './backlog.ts';
import { type Overview, readOverview } from './counts.ts';
import { lanesOf, queuesOf } from './keys.ts';
import { QuietReads } from './quiet-reads.ts';
import { readQueueStates } from './state.ts';
import type { Store } from './store.ts';

/** Its counts leave out what a pause or the rate keeps from starting. */
export interface QueueReport extends Startable {
  readonly states: readonly QueueState[];
  readonly consumers: readonly ConsumerReport[];
}

interface Facts {
  readonly states: readonly QueueState[];
  readonly overview: Overview;
  readonly counts: QueueCounts;
}

/** What a supervisor asks each second about its workers in one namespace. It reads no failed message. */
export class Reports {
  readonly #store: Store;
  readonly #backlog: Backlog;
  readonly #quiet: QuietReads<Facts>;

  constructor(url: string, store: Store, backlog: Backlog) {
    this.#store = store;
    this.#backlog = backlog;
    this.#quiet = new QuietReads(url, store.namespace);
  }

  async read(spec: QueueSpec): Promise<QueueReport> {
    const [store, queues, withWaits] = [this.#store, queuesOf(spec), spec.maxWaitMs !== null];
    const { value, ageMs } = await this.#quiet.get(JSON.stringify([queues, withWaits]), {
      keys: [
        ...store.keys('consumers', 'paused', ...queues.map((queue) => `history:${queue}`)),
        ...lanesOf(store.namespace, queues).map(({ key }) => key),
      ],
      read: () => this.#readFacts(queues, withWaits),
      isQuiet,
    });
    const states = value.states.map((state) => aged(state, ageMs));
    const consumers = value.overview.consumers.flatMap((consumer): ConsumerReport[] => {
      const { alive, failing = null, unproven = false, rateWaitMs, hasOnlyFailed } = consumer;
      const pid = alive ? localPidOf(consumer) : null;
      return pid === null ? [] : [{ pid, failing, unproven, rateWaitMs, hasOnlyFailed }];
    });
    return { ...withinRate(value.counts, spec.rate, states), states, consumers };
  }

  close(): void {
    this.#quiet.close();
  }

  async #readFacts(queues: readonly string[], withWaits: boolean): Promise<Facts> {
    const states = await readQueueStates(this.#store, queues, withWaits);
    const unpaused = states.flatMap(({ name, isPaused }) => (isPaused ? [] : name));
    const overview = await readOverview(this.#store, unpaused);
    return { states, overview, counts: await this.#backlog.counts(unpaused, overview, ['due']) };
  }
}

function isQuiet({ states, overview, counts }: Facts): boolean {
  return (
    counts.waiting + counts.running + overview.shared.due === 0 &&
    overview.consumers.every(({ alive }) => alive) &&
    states.every(({ isRateLimited, waitMs }) => !isRateLimited && !waitMs)
  );
}

function aged({ resumedAgoMs, lastFailure, ...state }: QueueState, ageMs: number): QueueState {
  return {
    ...state,
    resumedAgoMs: resumedAgoMs === null ? null : resumedAgoMs + ageMs,
    lastFailure: lastFailure && { ...lastFailure, agoMs: lastFailure.agoMs + ageMs },
  };
}
