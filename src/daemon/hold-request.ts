import type { Results } from '../control/protocol.ts';
import type { RequestOf } from '../control/requests.ts';
import { Failure } from '../core/failure.ts';
import { instancesOf } from '../core/fleet/group.ts';
import { holdOf } from '../core/fleet/holds.ts';
import { groupOf } from '../core/fleet/queries.ts';
import { finishingOf } from '../core/fleet/report.ts';
import { monotonicMs } from '../os/clock.ts';
import { readLiving } from '../os/procfs.ts';
import type { Supervisor } from './supervisor.ts';

/** Asks the machine for a hold, and tells how far that has come. */
export function answerHold(
  { machine, processes, ports, saver }: Supervisor,
  { borrowed, ...request }: RequestOf<'hold'>,
): Results['hold'] {
  const { name, holder } = request;
  const refuse = (cause: string): Failure => new Failure(`${name} cannot be held: ${cause}`);
  const seen = readLiving(holder);
  if (!seen) throw refuse('the supervisor cannot see this process, so it could not tell when that ends');
  const { hasTerminal } = seen;
  machine.ask(
    { type: 'hold', ...request, hasTerminal, borrowed: borrowed?.value ?? null },
    processes.tracker.markOf(holder.pid),
  );
  if (saver.failures.state !== null) throw refuse(`the next supervisor would not know: ${saver.failures.state}`);
  const group = groupOf(machine.fleet, name);
  const hold = group && holdOf(group, holder);
  if (!group || !hold) throw refuse('it is being stopped');
  // If no other instance needs the port, the caller is about to bind it.
  ports.ifLoaded?.closeUnused();
  const { index, mark, isGranted } = hold;
  const pending = instancesOf(group, index).flatMap((instance) => finishingOf(group, instance, monotonicMs()) ?? []);
  return { index, mark, isGranted, pending };
}
