import { EXIT, Failure } from '../../core/failure.ts';
import { plural } from '../../core/text.ts';
import { printable } from '../printable.ts';
import { removeFailed } from '../store/failed.ts';
import { purgeQueue } from '../store/purge.ts';
import { isCalled, type Namespaces } from './namespaces.ts';
import { print } from './output.ts';

export async function purge(
  namespaces: Namespaces,
  name: string | undefined,
  flags: { readonly failed?: boolean },
): Promise<void> {
  if (flags.failed) {
    let count = 0;
    for (const store of namespaces.stores) count += await removeFailed(store, (entry) => isCalled(entry.queue, name));
    return print(`Deleted ${plural(count, 'failed message')}.`);
  }
  if (name === undefined) throw new Failure('Name the queue to purge, or give --failed.', EXIT.usage);
  const { store, queue } = namespaces.locate(name);
  const { waiting, delayed } = await purgeQueue(store, queue);
  await print(`Deleted ${waiting} waiting and ${plural(delayed, 'delayed message')} of ${printable(queue)}.`);
}
