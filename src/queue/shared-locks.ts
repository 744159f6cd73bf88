import { Locks } from './lock.ts';

const KEPT_MS = 10_000;

interface Shared {
  readonly locks: Locks;
  users: number;
  timer?: NodeJS.Timeout;
}

const connections = new Map<string, Shared>();

/** Lends this thread's connection to `url`. It is kept a while, as connecting takes longer than a short lock. */
export async function usingLocks<T>(url: string, use: (locks: Locks) => Promise<T>, patienceMs?: number): Promise<T> {
  const id = `${patienceMs} ${url}`;
  const shared = connections.get(id) ?? { locks: new Locks(url, { patienceMs, isUrgent: true }), users: 0 };
  connections.set(id, shared);
  clearTimeout(shared.timer);
  shared.users++;
  try {
    return await use(shared.locks);
  } finally {
    const close = (): void => {
      connections.delete(id);
      shared.locks.close();
    };
    if (--shared.users === 0) shared.timer = setTimeout(close, KEPT_MS).unref();
  }
}
