import type { HostEntry, HostReport } from '../../core/hosts.ts';
import type { Store } from './store.ts';

/** The reports of the supervisors on one Redis. No supervisor ever reads them. */
export class Hosts {
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
  }

  /** An `up` is not repeated, since a late one would undo a `stopped`. */
  async publish(id: string, state: 'up' | 'stopped', report: HostReport): Promise<void> {
    const keys = this.#store.keys('hosts', 'stopped-hosts');
    await this.#store.run('report-host', keys, [id, state, JSON.stringify(report)], { once: state === 'up' });
  }

  async read(): Promise<HostEntry[]> {
    // By id, as a scan may give one twice.
    const entries = new Map<string, HostEntry>();
    let cursor = '0';
    do {
      const [nowMs, next, pairs] = await this.#store.run<[number, Buffer, Buffer[]]>(
        'read-hosts',
        this.#store.keys('hosts'),
        [cursor],
      );
      cursor = String(next);
      for (let at = 0; at < pairs.length; at += 2) {
        const id = String(pairs[at]);
        const [, time = 0, state, json = ''] = /^(\d{1,15}) (\w+) (.*)$/s.exec(String(pairs[at + 1])) ?? [];
        const seenAtMs = Number(time);
        entries.set(id, { id, json, seenAtMs, silentMs: Math.abs(nowMs - seenAtMs), isStopped: state === 'stopped' });
      }
    } while (cursor !== '0');
    return [...entries.values()];
  }

  async forget(id: string): Promise<void> {
    await this.#store.connection.call((client) => client.hdel(`${this.#store.base}hosts`, id));
  }
}
