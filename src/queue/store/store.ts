import type { Argument, Connection } from '../redis/connection.ts';
import { keyBase, type Lane, type Namespace } from './keys.ts';

/** One namespace on one Redis. */
export class Store {
  readonly connection: Connection;
  readonly namespace: Namespace;
  readonly base: string;
  readonly delayedKey: string;
  readonly failedKey: string;

  constructor(connection: Connection, namespace: Namespace) {
    this.connection = connection;
    this.namespace = namespace;
    this.base = keyBase(namespace);
    this.delayedKey = `${this.base}delayed`;
    this.failedKey = `${this.base}failed`;
  }

  /** Naming the lanes lets a Cluster refuse one in another slot before the script has changed anything. */
  run<T>(script: string, args: readonly Argument[], lanes: readonly Lane[] = []): Promise<T> {
    return this.connection.run(script, [this.delayedKey, this.failedKey, ...lanes.map((lane) => lane.key)], args);
  }
}
