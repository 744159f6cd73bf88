import { createHash, randomUUID } from 'node:crypto';
import { dataJsonOf, type Envelope, editEnvelope, readEnvelope, scalarText } from '../envelope.ts';
import { entryLane, waitingLane } from './keys.ts';
import type { Store } from './store.ts';

export interface FailedEntry {
  readonly raw: Buffer;
  /** Null for a malformed message. */
  readonly envelope: Envelope | null;
  readonly id: string;
  readonly queue: string;
}

export type Choice = (entry: FailedEntry) => boolean;

const PAGE = 500;

/** Newest first. */
export async function* failedEntries(store: Store): AsyncGenerator<FailedEntry> {
  for (let end = await failedCount(store); end > 0; end -= PAGE) {
    yield* await readPage(store, Math.max(0, end - PAGE), end);
  }
}

/** Sends the chosen messages again, oldest first, with no attempts counted. A malformed one has nowhere to go. */
export function retryFailed(store: Store, choose: Choice): Promise<number> {
  return take(store, (entry) => {
    const { envelope, queue } = entry;
    if (!envelope || queue === '' || !choose(entry)) return null;
    // A bare value would lose the id that someone is polling.
    const lane = (envelope.fields.track === true ? waitingLane : entryLane)(store.namespace, queue);
    if (lane.bare) return [lane.key, 'RPUSH', dataJsonOf(envelope)];
    return [lane.key, 'LPUSH', editEnvelope(envelope.text, { attempts: 0, error: undefined, max_attempts: undefined })];
  });
}

export function removeFailed(store: Store, choose: Choice): Promise<number> {
  return take(store, (entry) => (choose(entry) ? ['', '', ''] : null));
}

type Destination = readonly [key: string, push: string, replacement: string];

// Only as many as were there at the start, or messages that fail again at once would go round for ever.
async function take(store: Store, destinationOf: (entry: FailedEntry) => Destination | null): Promise<number> {
  const total = await failedCount(store);
  let taken = 0;
  for (let seen = 0; seen < total; seen += PAGE) {
    const kept = seen - taken;
    const oldestFirst = (await readPage(store, kept, kept + Math.min(PAGE, total - seen))).reverse();
    const moves = oldestFirst.flatMap((entry, offset) => {
      const destination = destinationOf(entry);
      return destination ? [-(kept + offset + 1), digestOf(entry.raw), ...destination] : [];
    });
    if (moves.length > 0) taken += await store.run<number>('take-failed', [randomUUID(), ...moves]);
  }
  return taken;
}

function failedCount(store: Store): Promise<number> {
  return store.connection.call((client) => client.llen(store.failedKey));
}

/** `from` and `end` count from the oldest; the page has the newest first. */
async function readPage(store: Store, from: number, end: number): Promise<FailedEntry[]> {
  const page = await store.connection.call((client) => client.lrangeBuffer(store.failedKey, -end, -from - 1));
  return page.map((raw) => {
    const envelope = readEnvelope(raw);
    return { raw, envelope, id: scalarText(envelope?.fields.id), queue: scalarText(envelope?.fields.queue) };
  });
}

function digestOf(raw: Buffer): string {
  return createHash('sha1').update(raw).digest('hex');
}
