import { finishedAs } from '../life/state.ts';
import { addressesOf, compete } from '../listen.ts';
import type { Spec } from '../spec.ts';
import { allInstances, hasRun, shouldRun } from './queries.ts';
import type { Fleet, Group, Instance } from './state.ts';

/**
 * A socket stays open while a run may accept on it, or one is yet to come: connections then wait for that.
 * `hasLeft` tells of a run that has said that it accepts no more.
 */
export function needsAddress(
  fleet: Fleet,
  group: Group,
  address: string,
  hasLeft: (instance: Instance) => boolean,
): boolean {
  return allInstances(group).some((instance) => {
    const { life, launched, index } = instance;
    const mayAccept = life.phase.kind === 'alive' || (hasRun(instance) && !hasLeft(instance));
    if (mayAccept && launched && addressesOf(launched.spec, index).includes(address)) return true;
    const isComing = shouldRun(fleet, group, instance) && !finishedAs(life);
    return isComing && addressesOf(group.definition.spec, index).includes(address);
  });
}

/** Its run holds a port or a lock, and a run of the group's present definition could not get its own beside that. */
export function isInTheWay({ definition }: Group, instance: Instance): boolean {
  return hasRun(instance) && instance.launched !== null && areRivals(instance.launched.spec, definition.spec);
}

export function areRivals(from: Spec, to: Spec): boolean {
  return from.oneHost !== to.oneHost || compete(from, to);
}
