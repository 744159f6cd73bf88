import { EXIT, Failure } from '../../core/failure.ts';
import { type Namespace, QUEUE_DEFAULTS, type QueueSpec } from '../../core/queue-spec.ts';
import { keyBase, LIST_MARK, queuesOf } from '../store/keys.ts';
import { Store } from '../store/store.ts';

/** What a command knows from its options and the config file. */
export interface Setting extends Partial<Namespace> {
  readonly redisUrl: string;
  readonly queues: readonly QueueSpec[];
}

/** The namespaces that a command works on: the one that its options name, else those of the configured workers. */
export class Namespaces {
  readonly stores: readonly [Store, ...Store[]];
  readonly #specs: readonly QueueSpec[];

  constructor({ redisUrl, queues, prefix, keys }: Setting) {
    const byBase = new Map<string, Namespace>();
    for (const spec of queues.length > 0 ? queues : [QUEUE_DEFAULTS]) {
      const namespace = { prefix: prefix ?? spec.prefix, keys: keys ?? spec.keys };
      byBase.set(keyBase(namespace), namespace);
    }
    const [first = QUEUE_DEFAULTS, ...others] = byBase.values();
    this.stores = [new Store(redisUrl, first), ...others.map((namespace) => new Store(redisUrl, namespace))];
    this.#specs = queues;
  }

  /** Every name that a configured worker's queue may be called by. */
  get configuredNames(): string[] {
    return this.#specs.flatMap((spec) => [...(spec.list === null ? [] : [spec.list]), ...queuesOf(spec)]);
  }

  configuredIn(store: Store): string[] {
    return this.#specs.filter((spec) => keyBase(spec) === store.base).flatMap(queuesOf);
  }

  /**
   * Which failed messages a command may change: those of the queue called NAME; with no name, those of the configured
   * queues, since other apps may share the failed list; or all.
   */
  chooseQueues(store: Store, name: string | undefined, all: boolean): (queue: string) => boolean {
    if (name !== undefined || all) return (queue) => isCalled(queue, name);
    const configured = new Set(this.configuredIn(store));
    return (queue) => configured.has(queue);
  }

  /** The one queue that NAME means. A configured plain list may be called by its own name. */
  locate(name: string): { store: Store; queue: string } {
    if (name === '') throw new Failure('The queue name is empty.', EXIT.usage);
    const storesWith = (queue: string): Store[] => this.stores.filter((one) => this.configuredIn(one).includes(queue));
    const queue = [name, LIST_MARK + name].find((one) => storesWith(one).length > 0) ?? name;
    const [store, ...others] = storesWith(queue).length > 0 ? storesWith(queue) : this.stores;
    if (store && others.length === 0) return { store, queue };
    throw new Failure(
      `The workers use several key prefixes, and "${name}" could be under more than one. Say which with --prefix and --keys.`,
      EXIT.usage,
    );
  }

  /** Where to look for messages: in the queue that NAME means, or with no name in any queue of each namespace. */
  placesOf(name: string | undefined): { store: Store; queue: string | null }[] {
    return name === undefined ? this.stores.map((store) => ({ store, queue: null })) : [this.locate(name)];
  }

  close(): void {
    for (const { connection } of this.stores) connection.close();
  }
}

/** Whether a failed message's queue is the one called NAME, or NAME was left out. */
export function isCalled(queue: string, name: string | undefined): boolean {
  return name === undefined || queue === name || queue === LIST_MARK + name;
}
