import { uniqueKey } from './keys.ts';
import type { Store } from './store.ts';

/** `waiting` and `running` are the state of the message that keeps the key. */
export type FreeOutcome = 'freed' | 'unused' | 'waiting' | 'running';

/** Lets a key be sent again, if its message has finished or failed. That message's result stays. */
export async function freeUnique(
  store: Store,
  queue: string,
  unique: string,
): Promise<{ outcome: FreeOutcome; id: string }> {
  // A repeat could free the key of the next message, if that is quick.
  const reply = await store.run<[Buffer, Buffer]>('free-unique', [uniqueKey(store.base, queue, unique)], [], {
    once: true,
  });
  return { outcome: String(reply[0]) as FreeOutcome, id: String(reply[1]) };
}
