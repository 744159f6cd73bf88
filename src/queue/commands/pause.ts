import { Failure } from '../../core/failure.ts';
import { plural } from '../../core/text.ts';
import { printable } from '../printable.ts';
import { consumersOf, countsOf, readOverview } from '../store/counts.ts';
import { pausedQueues, setPaused } from '../store/state.ts';
import type { Namespaces } from './namespaces.ts';
import { print } from './output.ts';

export async function pause(namespaces: Namespaces, name: string, say: typeof print = print): Promise<void> {
  const { store, queue } = namespaces.locate(name);
  const isNews = await setPaused(store, queue, true);
  const overview = await readOverview(store, [queue]);
  const { running } = countsOf([queue], overview, {});
  const consumers = consumersOf(queue, overview);
  const rest = running > 0 ? ` Still running: ${plural(running, 'message')}.` : '';
  await say(`${printable(queue)} ${isNews ? 'is' : 'was already'} paused, on all hosts.${rest}`);

  const heedless = consumers.filter(({ heedsPause }) => !heedsPause).length;
  if (heedless > 0)
    throw new Failure(
      `Consumers of version 0.1 go on taking its messages, and it has ${heedless}. Stop or upgrade them.`,
    );
  // A mistyped name must not pass for the pause of the queue that was meant.
  if (consumers.length + overview.listed === 0 && !namespaces.configuredIn(store).includes(queue))
    await say('It has no consumer and no waiting message. If the name is wrong, resume it.');
}

export async function resume(namespaces: Namespaces, name: string, say: typeof print = print): Promise<void> {
  const { store, queue } = namespaces.locate(name);
  if (await setPaused(store, queue, false)) return say(`${printable(queue)} is resumed.`);
  const others = await pausedQueues(store);
  await say(printable(`${queue} was not paused.${others.length > 0 ? ` Paused: ${others.sort().join(', ')}.` : ''}`));
}
