import { randomUUID } from 'node:crypto';
import { EXIT, Failure } from '../../core/failure.ts';
import { formatSize } from '../../core/units.ts';
import { MOST_MESSAGE_BYTES, newEnvelope } from '../envelope.ts';
import { RedisFailure } from '../redis/connection.ts';
import { waitingLane } from './keys.ts';
import type { Store } from './store.ts';

export interface Sending {
  readonly delayMs: number;
  readonly track: boolean;
  readonly unique: string | undefined;
}

/** Resolves with the message's id once Redis has it, or with that of the first message with its unique key. */
export async function sendMessage(store: Store, queue: string, dataJson: string, sending: Sending): Promise<string> {
  const { delayMs, unique } = sending;
  if (unique === '') throw new Failure('The unique key is empty. Give one, or leave the option out.', EXIT.usage);
  const id = randomUUID();
  const text = newEnvelope({ id, queue, dataJson, delayMs, unique, track: sending.track || unique !== undefined });
  const bytes = Buffer.byteLength(text);
  if (bytes > MOST_MESSAGE_BYTES) {
    throw new Failure(
      `The message is ${bytes} bytes, over the limit of ${formatSize(MOST_MESSAGE_BYTES)}. Store the data elsewhere and send a reference to it.`,
    );
  }
  try {
    const lane = waitingLane(store.namespace, queue);
    return String(await store.run<Buffer>('send', [id, queue, text, delayMs, unique ?? ''], [lane]));
  } catch (error) {
    if (!(error instanceof RedisFailure)) throw error;
    const fate = error.uncertain ? 'The message may or may not have been queued.' : 'The message was not queued.';
    throw new RedisFailure(`${error.message} ${fate}`, error.uncertain);
  }
}

/** The stored JSON of a tracked message: `state`, `result` and `error`. Null if unknown or expired. */
export function readState(store: Store, id: string): Promise<string | null> {
  return store.connection.call((client) => client.get(`${store.base}result:${id}`));
}
