import { EXIT, Failure } from '../core/failure.ts';
import type { Namespace } from '../core/queue-spec.ts';
import type { CancelOutcome, QueueState, QueueStats } from '../core/queue-state.ts';
import { parseRedisUrl } from '../core/redis-url.ts';
import type { Consumer } from '../queue/consumer/consumer.ts';
import { attemptsOf, scalarText } from '../queue/envelope.ts';
import type { Handler } from '../queue/handler.ts';
import { parseExact } from '../queue/json.ts';
import { nonEmptyText, requireFunction, requireKnownOptions, wholeNumber } from '../queue/options.ts';
import type { Outgoing } from '../queue/store/outgoing.ts';
import { PEEK_LIMIT } from '../queue/store/peek.ts';
import type { Sender } from '../queue/store/send.ts';
import type { Store } from '../queue/store/store.ts';
import {
  type MessageState,
  type MessageToSend,
  namespaceOf,
  type PeekedMessage,
  type QueueOptions,
  type SendDefaults,
  type SendOptions,
  type SubscribeOptions,
  specOf,
} from './queue-options.ts';
import { allOutgoingOf, outgoingOf, SEND_OPTIONS } from './sending.ts';
import { watchWait } from './watch-wait.ts';

type Client = typeof import('../entries/queue-client.ts');

/** Sends to and consumes from the queues on one Redis. It connects when first used. */
export class Queue {
  readonly #url: string;
  readonly #namespace: Namespace;
  readonly #log: (line: string) => void;
  readonly #loaded: Promise<{ client: Client; store: Store; sender: Sender }>;
  readonly #subscriptions = new Map<string, Promise<Consumer>>();
  /** What `close` must wait for. */
  readonly #unfinished = new Set<Promise<unknown>>();
  #closing: Promise<void> | undefined;

  constructor(url: string, options: QueueOptions = {}) {
    parseRedisUrl(url);
    this.#url = url;
    this.#namespace = namespaceOf(options);
    this.#log = options.log ?? ((line) => console.error(line));
    requireFunction('log', this.#log);
    // Not at the top, so that a program that imports only `runLoop` loads no Redis client.
    this.#loaded = import('../entries/queue-client.ts').then((client) => {
      const store = new client.Store(url, this.#namespace);
      return { client, store, sender: new client.Sender(store) };
    });
  }

  /** Resolves with the message's id once Redis has it. Rejects within seconds if Redis is unreachable. */
  async send(name: string, data: unknown, options: SendOptions = {}): Promise<string> {
    requireKnownOptions(options, SEND_OPTIONS);
    const [id = ''] = await this.#send([outgoingOf(queueName(name), data, options)]);
    return id;
  }

  /** Queues all of the messages, in order, or none. Resolves with their ids. At most 10,000, and 16 MB together. */
  async sendMany(name: string, messages: readonly MessageToSend[], defaults: SendDefaults = {}): Promise<string[]> {
    return this.#send(allOutgoingOf(queueName(name), messages, defaults));
  }

  /** The state of a message sent with `track` or `unique`. Null if there is none, or its result has expired. */
  async result<Result = unknown>(id: string): Promise<MessageState<Result> | null> {
    nonEmptyText('The id', id);
    const json = await this.#ask((client, store) => client.readState(store, id));
    return json === null ? null : { result: null, error: null, ...(parseExact(json) as Pick<MessageState, 'state'>) };
  }

  /** No consumer on any host starts another of its messages until `resume`. Running ones finish. */
  async pause(name: string): Promise<void> {
    await this.#ask((client, store) => client.setPaused(store, queueName(name), true));
  }

  async resume(name: string): Promise<void> {
    await this.#ask((client, store) => client.setPaused(store, queueName(name), false));
  }

  stats(name: string): Promise<QueueStats> {
    return this.#ask((client, store) => client.readQueueStats(store, queueName(name)));
  }

  /** The next waiting messages, then the delayed ones that are due soonest: up to `limit` (20) of each. */
  async peek<Data = unknown>(name: string, options: { readonly limit?: number } = {}): Promise<PeekedMessage<Data>[]> {
    requireKnownOptions(options, ['limit']);
    const limit = wholeNumber('limit', options.limit ?? PEEK_LIMIT.usual, 1, PEEK_LIMIT.most);
    return this.#ask(async (client, store) => {
      const messages: PeekedMessage<Data>[] = [];
      for (const peek of [client.peekWaiting, client.peekDelayed]) {
        for await (const { envelope, dueAtMs } of peek(store, queueName(name), limit)) {
          if (!envelope) continue;
          messages.push({
            id: scalarText(envelope.fields.id),
            state: dueAtMs === null ? 'waiting' : 'delayed',
            dueAt: dueAtMs === null ? null : new Date(dueAtMs),
            attempts: attemptsOf(envelope),
            data: envelope.fields.data as Data,
          });
        }
      }
      return messages;
    });
  }

  /** Removes a waiting or delayed message, and frees its unique key. Otherwise it says why that is too late. */
  async cancel(id: string, options: { readonly queue?: string } = {}): Promise<CancelOutcome> {
    requireKnownOptions(options, ['queue']);
    const queue = options.queue === undefined ? null : queueName(options.queue);
    return this.#ask((client, store) => client.cancelMessage(store, nonEmptyText('The id', id), queue));
  }

  /** Lets a unique key be sent again. False if its message is still waiting or running, and so keeps it. */
  async free(name: string, unique: string): Promise<boolean> {
    const { outcome } = await this.#ask((client, store) =>
      client.freeUnique(store, queueName(name), nonEmptyText('The unique key', unique)),
    );
    return outcome === 'freed' || outcome === 'unused';
  }

  /**
   * Starts consuming one queue, or several in order of priority. If Redis is down it says so and keeps trying; it
   * rejects only for wrong settings, such as the password.
   */
  async subscribe<Data = unknown>(
    name: string | readonly string[],
    handler: Handler<Data>,
    options: SubscribeOptions = {},
  ): Promise<void> {
    const names = namesOf(name);
    requireFunction('The handler', handler);
    const spec = specOf(names, this.#namespace, options);
    if (this.#closing) throw new Failure('This Queue has been closed.', EXIT.usage);
    const taken = names.find((one) => this.#subscriptions.has(one));
    if (taken) throw new Failure(`Already subscribed to "${taken}". Unsubscribe first.`, EXIT.usage);

    const subscription = this.#loaded.then(({ client }) => {
      const newRunner = (): InstanceType<Client['FunctionRunner']> =>
        new client.FunctionRunner(handler as Handler, spec);
      return new client.Consumer({
        url: this.#url,
        spec,
        newRunner,
        log: this.#log,
        killWhenBlockedMs: null,
        supervised: false,
      });
    });
    for (const one of names) this.#subscriptions.set(one, subscription);
    const consumer = await subscription;
    this.#tracked(consumer.finished).catch(() => this.#forget(subscription));
    if (spec.maxWaitMs !== null) {
      const read = (): Promise<QueueState[]> =>
        this.#ask((client, store) => client.readQueueStates(store, names, true));
      const endWatch = watchWait(read, spec.maxWaitMs, this.#log);
      consumer.finished.then(endWatch, endWatch);
    }
    await consumer.started;
  }

  /** Finishes what is running, and returns what was only claimed. Ends the whole subscription that has this name. */
  async unsubscribe(name: string | readonly string[]): Promise<void> {
    const subscriptions = namesOf(name).flatMap((one) => this.#subscriptions.get(one) ?? []);
    for (const subscription of subscriptions) this.#forget(subscription);
    await Promise.all(subscriptions.map(async (subscription) => (await subscription).stop()));
  }

  /** Unsubscribes from everything, waits for sends in progress, and disconnects. */
  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    try {
      await Promise.all([...this.#subscriptions.keys()].map((name) => this.unsubscribe(name)));
    } finally {
      while (this.#unfinished.size > 0) await Promise.allSettled(this.#unfinished);
      (await this.#loaded).store.connection.close();
    }
  }

  #send(messages: readonly Outgoing[]): Promise<string[]> {
    return this.#tracked(this.#loaded.then(({ sender }) => sender.send(messages)));
  }

  #ask<T>(request: (client: Client, store: Store) => Promise<T>): Promise<T> {
    return this.#tracked(this.#loaded.then(({ client, store }) => request(client, store)));
  }

  #tracked<T>(work: Promise<T>): Promise<T> {
    const untrack = (): boolean => this.#unfinished.delete(work);
    this.#unfinished.add(work);
    work.then(untrack, untrack);
    return work;
  }

  #forget(subscription: Promise<Consumer>): void {
    for (const [name, other] of this.#subscriptions) if (other === subscription) this.#subscriptions.delete(name);
  }
}

function queueName(name: unknown): string {
  return nonEmptyText('The queue name', name);
}

function namesOf(name: string | readonly string[]): string[] {
  const names: readonly unknown[] = Array.isArray(name) && name.length > 0 ? name : [name];
  return [...new Set(names.map(queueName))];
}
