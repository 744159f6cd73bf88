import { Failure } from '../../core/failure.ts';
import type { Namespace } from '../../core/queue-spec.ts';
import { type Argument, type CallOptions, Connection } from '../redis/connection.ts';
import type { OnChange } from '../redis/tracking.ts';
import { keyBase } from './keys.ts';

/** What one request carries at most, beyond a single message: Redis serves nobody else meanwhile. */
export const PAGE = { messages: 2000, bytes: 1024 * 1024 } as const;
const MOST_DECLARATIONS = 100;

/** One namespace on one Redis. */
export class Store {
  readonly connection: Connection;
  readonly namespace: Namespace;
  readonly base: string;
  /** The keys that each script last asked for. It usually needs the same ones again. */
  readonly #requested = new Map<string, readonly Buffer[]>();

  constructor(url: string, { prefix, keys }: Namespace, patienceMs?: number, onChange?: OnChange) {
    this.namespace = { prefix, keys };
    this.base = keyBase(this.namespace);
    this.connection = new Connection(url, `${this.base}absent`, patienceMs, onChange);
  }

  keys(...names: readonly string[]): string[] {
    return names.map((name) => this.base + name);
  }

  /** Runs a script with these keys, empty names aside, and any more that it asks for: see `lua/includes/declare.lua`. */
  async run<T>(script: string, keys: readonly string[], args: readonly Argument[], options?: CallOptions): Promise<T> {
    const given = [`${this.base}absent`, ...keys.filter((key) => key !== '')];
    let requested = this.#requested.get(script) ?? [];
    // Forgotten if the script fails, since one of them may be the cause.
    this.#requested.delete(script);
    for (let round = 0; round < MOST_DECLARATIONS; round++) {
      const reply = await this.connection.run<T>(script, [...given, ...requested], args, options);
      if (!Array.isArray(reply) || !Buffer.isBuffer(reply[0]) || String(reply[0]) !== 'undeclared') {
        if (requested.length > 0) this.#requested.set(script, requested);
        return reply;
      }
      requested = round === 0 ? reply[1] : [...requested, ...reply[1]];
    }
    throw new Failure('The queue changes faster than it can be read. Try again.');
  }
}

/** How many of the items, from the first, fit in one request. */
export function pageLength<Item>(
  items: readonly Item[],
  bytesOf: (item: Item) => number,
  messagesOf: (item: Item) => number = () => 1,
): number {
  let length = 0;
  let messages = 0;
  let bytes = 0;
  for (const item of items) {
    if (messages >= PAGE.messages || bytes >= PAGE.bytes) break;
    length++;
    messages += messagesOf(item);
    bytes += bytesOf(item);
  }
  return length;
}
