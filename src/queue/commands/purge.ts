import { EXIT, Failure } from '../../core/failure.ts';
import { plural } from '../../core/text.ts';
import { printable } from '../printable.ts';
import { countsOf, readOverview } from '../store/counts.ts';
import { removeFailed } from '../store/failed.ts';
import { purgeQueue } from '../store/purge.ts';
import type { Namespaces } from './namespaces.ts';
import { print } from './output.ts';

export async function purge(
  namespaces: Namespaces,
  name: string | undefined,
  flags: { readonly failed?: boolean; readonly allQueues?: boolean },
): Promise<void> {
  const allQueues = flags.allQueues ?? false;
  if (allQueues && (!flags.failed || name !== undefined)) {
    throw new Failure('--all-queues goes with --failed, and with no name.', EXIT.usage);
  }
  if (flags.failed) {
    if (name === undefined && !allQueues && namespaces.configuredNames.length === 0) {
      throw new Failure('No queue is configured. Name one, or give --all-queues for those of every app.', EXIT.usage);
    }
    let count = 0;
    for (const store of namespaces.stores) {
      const isChosen = namespaces.chooseQueues(store, name, allQueues);
      count += await removeFailed(store, ({ queue }) => isChosen(queue));
    }
    return print(`Deleted ${plural(count, 'failed message')}.`);
  }
  if (name === undefined) throw new Failure('Name the queue to purge, or give --failed.', EXIT.usage);
  const { store, queue } = namespaces.locate(name);
  const { waiting, delayed } = await purgeQueue(store, queue);
  await print(`Deleted ${waiting} waiting and ${plural(delayed, 'delayed message')} of ${printable(queue)}.`);
  const { running } = countsOf([queue], await readOverview(store, [queue]), {});
  if (running > 0) await print(`Consumers have already claimed ${plural(running, 'message')}, which will still run.`);
}
