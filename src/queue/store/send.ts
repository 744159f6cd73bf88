import { randomUUID } from 'node:crypto';
import { messageOf } from '../../core/failure.ts';
import { uptimeMs } from '../clock.ts';
import { type Argument, PATIENCE_MS, RedisFailure } from '../redis/connection.ts';
import { stateKeysOf, waitingLane } from './keys.ts';
import { bytesOf, type Outgoing } from './outgoing.ts';
import { PAGE, pageLength, type Store } from './store.ts';

/** Messages that are queued together or not at all. */
interface Sending {
  readonly queue: string;
  readonly messages: readonly Outgoing[];
  readonly deadlineMs: number;
  readonly resolve: (ids: string[]) => void;
  readonly reject: (error: RedisFailure) => void;
}

/** Sends in numbered batches, one at a time. So a batch can be repeated without a duplicate, and order is kept. */
export class Sender {
  readonly #store: Store;
  readonly #receiptKey: string;
  #waiting: Sending[] = [];
  #batches = 0;
  #busy = false;

  constructor(store: Store) {
    this.#store = store;
    this.#receiptKey = `${store.base}sent:${randomUUID()}`;
  }

  /**
   * Queues messages of one queue, all or none. Resolves once Redis has them: for each with its id, or with that of the
   * first message with its unique key.
   */
  send(messages: readonly Outgoing[]): Promise<string[]> {
    const queue = messages[0]?.queue;
    if (queue === undefined) return Promise.resolve([]);
    return new Promise((resolve, reject) => {
      this.#waiting.push({ queue, messages, deadlineMs: uptimeMs() + PATIENCE_MS, resolve, reject });
      if (!this.#busy) void this.#flush();
    });
  }

  async #flush(): Promise<void> {
    this.#busy = true;
    while (this.#waiting.length > 0) {
      const length = pageLength(
        this.#waiting,
        ({ messages }) => bytesOf(messages),
        ({ messages }) => messages.length,
      );
      const batch = this.#waiting.splice(0, length);
      try {
        await this.#sendBatch(batch);
      } catch (error) {
        const [cause, nowMs] = [messageOf(error), uptimeMs()];
        for (const sending of batch) fail(sending, cause, error instanceof RedisFailure && error.uncertain);
        for (const sending of this.#waiting) if (sending.deadlineMs < nowMs) fail(sending, cause);
        this.#waiting = this.#waiting.filter(({ deadlineMs }) => deadlineMs >= nowMs);
      }
    }
    this.#busy = false;
  }

  async #sendBatch(batch: readonly Sending[]): Promise<void> {
    const { base, namespace } = this.#store;
    const keys = new Set([this.#receiptKey, `${base}delayed`]);
    const args: Argument[] = [++this.#batches];
    for (const { queue, messages } of batch) {
      const list = waitingLane(namespace, queue).key;
      keys.add(list);
      args.push(list, messages.length);
      // Where the length of the current run of plain messages stands. Lua can pass on only so many at once.
      let runAt = 0;
      for (const message of messages) {
        if (message.track || message.delayMs > 0) {
          const stateKeys = stateKeysOf(base, message);
          keys.add(stateKeys[0]).add(stateKeys[1]);
          args.push(message.delayMs, message.text, ...stateKeys);
          runAt = 0;
        } else {
          if (runAt === 0 || args.length - runAt > PAGE.messages) runAt = args.push(0) - 1;
          args[runAt] = runAt + 1 - args.push(message.text);
        }
      }
    }
    const options = { deadlineMs: batch[0]?.deadlineMs };
    const exceptions = await this.#store.run<[number, number, Buffer, Buffer][]>('send', [...keys], args, options);
    const ids = batch.map(({ messages }) => messages.map(({ id }) => id));
    for (const [index, number, kind, detail] of exceptions) {
      const sending = batch[index];
      if (String(kind) === 'duplicate') ids[index]?.splice(number, 1, String(detail));
      else if (sending) fail(sending, `Redis refused a request: ${detail}.`);
    }
    for (const [index, { resolve }] of batch.entries()) resolve(ids[index] ?? []);
  }
}

function fail({ messages, reject }: Sending, cause: string, uncertain: boolean = false): void {
  const fate =
    messages.length === 1
      ? `The message ${uncertain ? 'may or may not have been' : 'was not'} queued.`
      : `${uncertain ? 'Either all or none' : 'None'} of the ${messages.length} messages were queued.`;
  reject(new RedisFailure(`${cause} ${fate}`, uncertain));
}

/** The stored JSON of a tracked message: `state`, `result` and `error`. Null if unknown or expired. */
export async function readState(store: Store, id: string): Promise<string | null> {
  return (await readStates(store, [id]))[0] ?? null;
}

export function readStates(store: Store, ids: readonly string[]): Promise<(string | null)[]> {
  // One request for each: while a Cluster moves the slot, it refuses one for several keys.
  return store.connection.call((client) => Promise.all(ids.map((id) => client.get(`${store.base}result:${id}`))));
}
