import { Failure } from '../../core/failure.ts';
import { QUEUE_DEFAULTS } from '../../core/queue-spec.ts';
import type { CancelOutcome } from '../../core/queue-state.ts';
import { type Envelope, readEnvelope, scalarText } from '../envelope.ts';
import { printable } from '../printable.ts';
import { readOverview } from './counts.ts';
import { heldKey, stateKeysOf, waitingLane } from './keys.ts';
import { readState } from './send.ts';
import { scanWaitingLists } from './stats.ts';
import type { Store } from './store.ts';

/** `failed`, since those who poll a message know no other way for it to end without a result. */
const CANCELLED = JSON.stringify({ state: 'failed', result: null, error: 'cancelled' });
/** A message may move to a place that has already been searched. */
const MOST_SEARCHES = 3;

interface Match {
  readonly key: string;
  readonly raw: Buffer;
  readonly envelope: Envelope;
}

/** Removes the waiting or delayed message with this id, from the one queue or from any. */
export async function cancelMessage(store: Store, id: string, queue: string | null): Promise<CancelOutcome> {
  const search = new Search(store, id, queue);
  for (let round = 0; round < MOST_SEARCHES; round++) {
    const state = await readState(store, id);
    if (state === CANCELLED) return 'cancelled';
    const tracked: string | null = state && JSON.parse(state).state;
    if (tracked === 'done' || tracked === 'failed') return tracked;

    // Not by its state: a consumer has a message for a moment before that says so.
    if (await search.isHeld()) return 'running';
    const match = await search.queued(tracked !== null);
    if (match && (await remove(store, match))) return 'cancelled';
    if (await search.isHeld()) return 'running';
    if (!match && tracked === null) return (await search.hasFailed()) ? 'failed' : 'unknown';
  }
  throw new Failure(
    `Message ${printable(id)} was not cancelled: it is unfinished, but was not found ${queue === null ? 'in any queue' : `in ${printable(queue)}`}. It may be moving between retries, or be with a consumer of another program.`,
  );
}

async function remove(store: Store, { key, raw, envelope }: Match): Promise<boolean> {
  const stateKeys = stateKeysOf(store.base, envelope.fields);
  const args = [raw, ...stateKeys, CANCELLED, QUEUE_DEFAULTS.resultTtlMs];
  return (
    (await store.run<number>(
      'cancel',
      [key, `${store.base}pause:${scalarText(envelope.fields.queue)}`, ...stateKeys],
      args,
      { once: true },
    )) > 0
  );
}

/** Looks for an id a page at a time, so that Redis is never busy for long. */
class Search {
  readonly #store: Store;
  readonly #id: string;
  readonly #queue: string | null;

  constructor(store: Store, id: string, queue: string | null) {
    this.#store = store;
    this.#id = id;
    this.#queue = queue;
  }

  /** The id of a tracked message is unique. Any other may be shared, and then cancelling could hit the wrong message. */
  async queued(isUnique: boolean): Promise<Match | undefined> {
    const store = this.#store;
    const delayed = `${store.base}delayed`;
    const matches = new Map<string, Match>();
    const searchIn = async (keys: readonly string[]): Promise<void> => {
      if (isUnique && matches.size > 0) return;
      for await (const match of this.#matchesIn(keys)) {
        if (matches.set(match.envelope.text, match).size > 1 || isUnique) return;
      }
    };
    // In the order in which a message moves: it falls due, waits, and may be delayed again for a retry.
    await searchIn([delayed]);
    const queues = this.#queue === null ? await scanWaitingLists(store) : [this.#queue];
    await searchIn(queues.map((queue) => waitingLane(store.namespace, queue).key));
    if (matches.size === 0) await searchIn([delayed]);
    if (matches.size <= 1) return [...matches.values()][0];
    const advice = this.#queue === null ? ' If they are in different queues, name the queue.' : '';
    throw new Failure(`Several messages have the id ${printable(this.#id)}, so none was cancelled.${advice}`);
  }

  async isHeld(): Promise<boolean> {
    const { consumers } = await readOverview(this.#store, []);
    const keys = consumers.flatMap(({ id, held }) =>
      held.flatMap((count, index) => (count > 0 ? heldKey(this.#store.base, id, index) : [])),
    );
    return !(await this.#matchesIn(keys).next()).done;
  }

  async hasFailed(): Promise<boolean> {
    return !(await this.#matchesIn(this.#store.keys('failed')).next()).done;
  }

  async *#matchesIn(keys: readonly string[]): AsyncGenerator<Match> {
    // A producer may have escaped any other character.
    const start = /^[a-z\d]*/i.exec(this.#id)?.[0] ?? '';
    for (const key of keys) {
      for (let from = 0; ; ) {
        const [read, found] = await this.#store.run<[number, Buffer[]]>('find-message', [key], [from, start]);
        if (read === 0) break;
        from += read;
        for (const raw of found) {
          const envelope = readEnvelope(raw);
          if (!envelope || scalarText(envelope.fields.id) !== this.#id) continue;
          if (this.#queue === null || scalarText(envelope.fields.queue) === this.#queue) yield { key, raw, envelope };
        }
      }
    }
  }
}
