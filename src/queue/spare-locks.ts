import { Locks } from './lock.ts';

const KEPT_MS = 10_000;

/** By URL. Connecting takes longer than all the rest of a short lock. */
const spares = new Map<string, { readonly locks: Locks; readonly timer: NodeJS.Timeout }>();

/** Lends a connection that nobody else uses meanwhile, and keeps it a while for the next. */
export async function usingLocks<T>(url: string, use: (locks: Locks) => Promise<T>, patienceMs?: number): Promise<T> {
  const id = `${patienceMs} ${url}`;
  const locks = takeSpare(id) ?? new Locks(url, patienceMs);
  try {
    return await use(locks);
  } finally {
    takeSpare(id)?.close();
    spares.set(id, { locks, timer: setTimeout(() => takeSpare(id)?.close(), KEPT_MS).unref() });
  }
}

function takeSpare(id: string): Locks | undefined {
  const spare = spares.get(id);
  spares.delete(id);
  clearTimeout(spare?.timer);
  return spare?.locks;
}
