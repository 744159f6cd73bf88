import { type Envelope, readEnvelope, scalarText } from '../envelope.ts';
import { lanesOf } from './keys.ts';
import type { Store } from './store.ts';

export const PEEK_LIMIT = { usual: 20, most: 1000 } as const;

export interface PeekedEntry {
  readonly queue: string;
  readonly raw: Buffer;
  /** Null for the value of a plain list, and for a malformed message. */
  readonly envelope: Envelope | null;
  /** In Unix milliseconds. Null for a message that is waiting. */
  readonly dueAtMs: number | null;
}

/** A queue's next messages, in the order in which they would run. */
export async function* peekWaiting(store: Store, queue: string, most: number): AsyncGenerator<PeekedEntry> {
  let left = most;
  for (const { key, bare } of lanesOf(store.namespace, [queue])) {
    for (let skipped = 0; left > 0; ) {
      const page = await store.run<Buffer[]>('peek-waiting', [key], [bare ? 1 : 0, skipped, left]);
      if (page.length === 0) break;
      skipped += page.length;
      left -= page.length;
      for (const raw of page) yield { queue, raw, envelope: bare ? null : readEnvelope(raw), dueAtMs: null };
    }
  }
}

/** The delayed messages that are due soonest, of one queue or of all. */
export async function* peekDelayed(store: Store, queue: string | null, most: number): AsyncGenerator<PeekedEntry> {
  for (let skipped = 0, left = most; left > 0; ) {
    const args = [queue ?? '', skipped, left];
    const [read, found] = await store.run<[number, [Buffer, Buffer][]]>('peek-delayed', store.keys('delayed'), args);
    if (read === 0) return;
    skipped += read;
    left -= found.length;
    for (const [raw, due] of found) {
      const envelope = readEnvelope(raw);
      yield { queue: scalarText(envelope?.fields.queue), raw, envelope, dueAtMs: Math.round(Number(due) * 1000) };
    }
  }
}
