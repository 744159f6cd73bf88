import type { Redis } from 'ioredis';

/** Gets a key that has changed since it was read. Null if any may have: the connection was lost, or Redis emptied. */
export type OnChange = (key: string | null) => void;

/** ioredis drops the pushes that it does not know, and has no event for them. */
interface PushHandler {
  returnPush(push: [kind: Buffer, keys: Buffer[] | null]): void;
}

/** Redis's `CLIENT TRACKING` for one session: it tells once of the next change to each key that was read. */
export class Tracking {
  readonly onChange: OnChange;
  /** For each server, whether it has agreed. */
  readonly #agreed = new Map<Redis, Promise<boolean>>();

  constructor(onChange: OnChange) {
    this.onChange = onChange;
  }

  /** Null if a server will not tell of changes. A Cluster node is known only once a request has gone to it. */
  async read<T>(carriers: readonly Redis[], request: () => Promise<T>): Promise<T | null> {
    const ready = (): Redis[] => carriers.filter(({ status }) => status === 'ready');
    for (;;) {
      const asked = ready();
      const agreements = asked.map((server) => this.#agreed.get(server) ?? this.#ask(server));
      const reply = await request();
      if ((await Promise.all(agreements)).includes(false)) return null;
      if (ready().every((server) => asked.includes(server))) return reply;
    }
  }

  #ask(server: Redis): Promise<boolean> {
    const handler: PushHandler = Reflect.get(server, 'dataHandler');
    handler.returnPush = ([kind, keys]) => {
      if (String(kind) === 'invalidate') for (const key of keys ?? [null]) this.onChange(key && String(key));
    };
    server.once('end', () => this.onChange(null));
    // With the older protocol a server would agree, and then send nothing.
    const agreed =
      server.condition?.protocol === 3
        ? server.call('CLIENT', 'TRACKING', 'ON').then(Boolean, () => false)
        : Promise.resolve(false);
    this.#agreed.set(server, agreed);
    return agreed;
  }
}
