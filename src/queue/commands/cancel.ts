import { Failure } from '../../core/failure.ts';
import type { CancelOutcome } from '../../core/queue-state.ts';
import { nonEmptyText } from '../options.ts';
import { printable } from '../printable.ts';
import { cancelMessage } from '../store/cancel.ts';
import type { Namespaces } from './namespaces.ts';
import { print } from './output.ts';

const TOO_LATE: Readonly<Record<Exclude<CancelOutcome, 'cancelled' | 'unknown'>, string>> = {
  running: 'it is running',
  done: 'it is done',
  failed: 'it has failed',
};

export async function cancel(namespaces: Namespaces, id: string, flags: { readonly queue?: string }): Promise<void> {
  nonEmptyText('The id', id);
  for (const { store, queue } of namespaces.placesOf(flags.queue)) {
    const outcome = await cancelMessage(store, id, queue);
    if (outcome === 'cancelled') return print(`Message ${printable(id)} is cancelled.`);
    if (outcome !== 'unknown') throw new Failure(`Message ${printable(id)} was not cancelled: ${TOO_LATE[outcome]}.`);
  }
  throw new Failure(
    `No message has the id ${printable(id)}. One that has finished is known only if it was tracked, and its result is still kept.`,
  );
}
