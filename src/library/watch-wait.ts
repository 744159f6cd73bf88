import { describeOverdue, type QueueState } from '../core/queue-state.ts';
import { printable } from '../queue/printable.ts';

const READ_EVERY_MS = 1000;

/** With no supervisor to alert, a subscription's `maxWait` goes to its log. Returns the function that ends the watch. */
export function watchWait(
  read: () => Promise<QueueState[]>,
  maxWaitMs: number,
  log: (line: string) => void,
): () => void {
  let wasOverdue = false;
  let isOver = false;
  const look = async (): Promise<void> => {
    // The consumer reports an outage.
    const states = await read().catch(() => null);
    if (isOver) return;
    timer.refresh();
    if (!states || states.every(({ isPaused }) => isPaused)) return;
    const overdue = describeOverdue(states, maxWaitMs, wasOverdue);
    if (wasOverdue !== (overdue !== null))
      log(overdue ? printable(`The queue is behind: ${overdue}.`) : 'The queue has caught up.');
    wasOverdue = overdue !== null;
  };
  const timer = setTimeout(look, READ_EVERY_MS).unref();
  return () => {
    isOver = true;
    clearTimeout(timer);
  };
}
