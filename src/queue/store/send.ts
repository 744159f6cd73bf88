import { randomUUID } from 'node:crypto';
import { EXIT, Failure, messageOf } from '../../core/failure.ts';
import { formatSize } from '../../core/units.ts';
import { uptimeMs } from '../clock.ts';
import { MOST_MESSAGE_BYTES, newEnvelope } from '../envelope.ts';
import { PATIENCE_MS, RedisFailure } from '../redis/connection.ts';
import { type StateKeys, stateKeysOf, waitingLane } from './keys.ts';
import { pageLength, type Store } from './store.ts';

export interface Sending {
  readonly delayMs: number;
  readonly track: boolean;
  readonly unique: string | undefined;
}

interface Outgoing {
  readonly id: string;
  readonly text: string;
  readonly list: string;
  readonly delayMs: number;
  readonly stateKeys: StateKeys;
  readonly deadlineMs: number;
  readonly resolve: (id: string) => void;
  readonly reject: (error: RedisFailure) => void;
}

/** Sends in numbered batches, one at a time. So a batch can be repeated without a duplicate, and order is kept. */
export class Sender {
  readonly #store: Store;
  readonly #receiptKey: string;
  #waiting: Outgoing[] = [];
  #batches = 0;
  #busy = false;

  constructor(store: Store) {
    this.#store = store;
    this.#receiptKey = `${store.base}sent:${randomUUID()}`;
  }

  /** Resolves with the message's id once Redis has it, or with that of the first message with its unique key. */
  async send(queue: string, dataJson: string, { delayMs, unique, track }: Sending): Promise<string> {
    if (unique === '') throw new Failure('The unique key is empty. Give one, or leave the option out.', EXIT.usage);
    const message = {
      id: randomUUID(),
      queue,
      dataJson,
      delayMs,
      unique,
      track: track || unique !== undefined,
    };
    const text = newEnvelope(message);
    const bytes = Buffer.byteLength(text);
    if (bytes > MOST_MESSAGE_BYTES) {
      throw new Failure(
        `The message is ${bytes} bytes, over the limit of ${formatSize(MOST_MESSAGE_BYTES)}. Store the data elsewhere and send a reference to it.`,
      );
    }
    const list = waitingLane(this.#store.namespace, queue).key;
    const stateKeys = stateKeysOf(this.#store.base, message);
    const deadlineMs = uptimeMs() + PATIENCE_MS;
    return new Promise((resolve, reject) => {
      this.#waiting.push({ id: message.id, text, list, delayMs, stateKeys, deadlineMs, resolve, reject });
      if (!this.#busy) void this.#flush();
    });
  }

  async #flush(): Promise<void> {
    this.#busy = true;
    while (this.#waiting.length > 0) {
      const batch = this.#waiting.splice(
        0,
        pageLength(this.#waiting, ({ text }) => text.length),
      );
      try {
        await this.#sendBatch(batch);
      } catch (error) {
        const uncertain = error instanceof RedisFailure && error.uncertain;
        for (const { reject } of batch) reject(notSent(messageOf(error), uncertain));
        const nowMs = uptimeMs();
        for (const { reject, deadlineMs } of this.#waiting) if (deadlineMs < nowMs) reject(notSent(messageOf(error)));
        this.#waiting = this.#waiting.filter(({ deadlineMs }) => deadlineMs >= nowMs);
      }
    }
    this.#busy = false;
  }

  async #sendBatch(batch: readonly Outgoing[]): Promise<void> {
    const keys = new Set([this.#receiptKey, `${this.#store.base}delayed`]);
    const args: (string | number)[] = [++this.#batches];
    for (const { text, list, delayMs, stateKeys } of batch) {
      keys.add(list).add(stateKeys[0]).add(stateKeys[1]);
      args.push(text, list, delayMs, ...stateKeys);
    }
    const options = { deadlineMs: batch[0]?.deadlineMs };
    const exceptions = await this.#store.run<[number, Buffer, Buffer][]>('send', [...keys], args, options);
    for (const [index, kind, detail] of exceptions) {
      if (String(kind) === 'duplicate') batch[index]?.resolve(String(detail));
      else batch[index]?.reject(notSent(`Redis refused a request: ${detail}.`));
    }
    for (const { id, resolve } of batch) resolve(id);
  }
}

function notSent(cause: string, uncertain: boolean = false): RedisFailure {
  const fate = uncertain ? 'The message may or may not have been queued.' : 'The message was not queued.';
  return new RedisFailure(`${cause} ${fate}`, uncertain);
}

/** The stored JSON of a tracked message: `state`, `result` and `error`. Null if unknown or expired. */
export function readState(store: Store, id: string): Promise<string | null> {
  return store.connection.call((client) => client.get(`${store.base}result:${id}`));
}
