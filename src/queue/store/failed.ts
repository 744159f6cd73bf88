import { createHash, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { dataJsonOf, type Envelope, editEnvelope, readEnvelope, scalarText, waitsSince } from '../envelope.ts';
import { POLL_MS } from './exchange.ts';
import { entryLane, type StateKeys, stateKeysOf, waitingLane } from './keys.ts';
import { PAGE, type Store } from './store.ts';

export interface FailedEntry {
  readonly raw: Buffer;
  /** Null for a malformed message. */
  readonly envelope: Envelope | null;
  readonly id: string;
  readonly queue: string;
}

export type Choice = (entry: FailedEntry) => boolean;

/** The arguments of `lua/includes/requeue.lua`. */
type Destination = readonly [list: string, push: string, text: string, ...StateKeys];
const NOWHERE: Destination = ['', '', '', '', ''];

/** Up to this many are removed where they are. Each costs a search, of 20 ms for a million messages. */
const MOST_SEARCHES = 20;
const LONGEST_SEARCHED_LIST = 2_000_000;

/** A page at a time, newest first. */
export async function* failedPages(store: Store): AsyncGenerator<FailedEntry[]> {
  const read = (left: number, most: number): Promise<[number, Buffer[]]> =>
    store.run('read-failed', store.keys('failed'), [left, most]);
  // The first pages are short, for a caller that wants only the newest.
  for (let most = 50, next: ReturnType<typeof read> | null = read(Number.MAX_SAFE_INTEGER, most); next; most *= 2) {
    const [left, page]: [number, Buffer[]] = await next;
    // Redis reads on while this page is parsed. Nobody waits for that if the caller stops here.
    next = left > 0 ? read(left, Math.min(most, PAGE.messages)) : null;
    next?.catch(() => {});
    yield page.map(entryOf);
  }
}

/** Sends the chosen messages again, oldest first, with no attempts counted. A malformed one has nowhere to go. */
export function retryFailed(store: Store, choose: Choice): Promise<number> {
  const destinationOf = ({ envelope, queue }: FailedEntry): Destination => {
    if (!envelope) return NOWHERE;
    // A bare value would lose the id that someone is polling.
    const lane = (envelope.fields.track === true ? waitingLane : entryLane)(store.namespace, queue);
    if (lane.bare) return [lane.key, 'RPUSH', dataJsonOf(envelope), '', ''];
    const failure = { error: undefined, max_attempts: undefined, failed_at: undefined, stack: undefined };
    const text = editEnvelope(envelope.text, { ...failure, attempts: 0, waits_since: waitsSince(0) });
    return [lane.key, 'LPUSH', text, ...stateKeysOf(store.base, envelope.fields)];
  };
  return take(store, (entry) => entry.queue !== '' && choose(entry), destinationOf);
}

export function removeFailed(store: Store, choose: Choice): Promise<number> {
  return take(store, choose, () => NOWHERE);
}

async function take(store: Store, choose: Choice, destinationOf: (entry: FailedEntry) => Destination): Promise<number> {
  const found: { entry: FailedEntry; depth: number }[] = [];
  let length = 0;
  for await (const page of failedPages(store)) {
    for (const entry of page) {
      if (choose(entry)) found.push({ entry, depth: length });
      length++;
    }
    if (found.length > MOST_SEARCHES || length > LONGEST_SEARCHED_LIST) return sweep(store, choose, destinationOf);
  }
  let taken = 0;
  for (const { entry, depth } of found.reverse()) {
    const destination = destinationOf(entry);
    const args = [entry.raw, depth < length / 2 ? 1 : -1, ...destination];
    taken += await store.run<number>('take-failed', [...store.keys('failed'), ...keysOf(destination)], args, {
      once: true,
    });
  }
  return taken;
}

// Only as many as were there at the start, or messages that fail again at once would go round for ever.
async function sweep(
  store: Store,
  choose: Choice,
  destinationOf: (entry: FailedEntry) => Destination,
): Promise<number> {
  const token = randomUUID();
  let taken = 0;
  let page: Buffer[] = [];
  for (let resumed = false; ; ) {
    const keys = new Set(store.keys('failed', 'sweep'));
    const digest = createHash('sha1').update(Buffer.concat(page.flatMap((raw) => [NEWLINE, raw]).slice(1)));
    const args: (string | number)[] = [token, page.length, digest.digest('hex')];
    page.map(entryOf).forEach((entry, index) => {
      if (!choose(entry)) return;
      const destination = destinationOf(entry);
      for (const key of keysOf(destination)) keys.add(key);
      args.push(index + 1, ...destination);
    });
    const reply = await store.run<[Buffer, number, Buffer[]]>('sweep-failed', [...keys], args, { once: true });
    const status = String(reply[0]);
    taken += reply[1];
    page = reply[2];
    resumed ||= status === 'resumed';
    if (status === 'busy') await sleep(POLL_MS);
    else if (page.length === 0 && !resumed) return taken;
    // That was the rest of an interrupted round. A whole one follows.
    else if (page.length === 0) resumed = false;
  }
}

const NEWLINE = Buffer.from('\n');

function keysOf([list, , , ...stateKeys]: Destination): string[] {
  return [list, ...stateKeys];
}

function entryOf(raw: Buffer): FailedEntry {
  const envelope = readEnvelope(raw);
  return { raw, envelope, id: scalarText(envelope?.fields.id), queue: scalarText(envelope?.fields.queue) };
}
