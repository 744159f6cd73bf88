import { keepsFailing } from '../life/condition.ts';
import { type Backlog, initialScaling, scale } from '../scaling.ts';
import type { Draft } from './draft.ts';
import type { Answer } from './events.ts';
import { resize } from './group.ts';
import { occupiedIndexes } from './order.ts';
import { isInTheWay } from './ports.ts';
import { consumerTrouble, readsBacklog } from './queries.ts';
import { ALERT_AFTER_MS } from './state.ts';

/** A rise is confirmed this soon, however seldom the backlog is read otherwise. */
const CONFIRM_AFTER_MS = 1000;

/** For a backlog that the worker's own program consumes. A `backlog` event follows. */
export function askForBacklog(draft: Draft, name: string): void {
  const group = draft.group(name);
  const { definition } = group;
  if (!definition.spec.backlog || !group.inUse) return;
  if (readsBacklog(draft.fleet, group)) draft.emit({ type: 'readBacklog', name, definition });
  else draft.remind('backlogDue', name, CONFIRM_AFTER_MS);
}

export function takeBacklog(draft: Draft, { name, definition, reading }: Extract<Answer, { type: 'backlog' }>): void {
  const { fleet, clock } = draft;
  const group = draft.group(name);
  const { backlog } = group.definition.spec;
  if (!backlog || definition !== group.definition || !readsBacklog(fleet, group)) {
    draft.remind('backlogDue', name, 0);
    return;
  }
  const before = fleet.backlogs.get(name);
  const error = 'error' in reading ? `cannot read its backlog: ${reading.error}` : null;
  const trouble = error === null ? null : { text: error, since: before?.trouble?.since ?? clock.now };
  fleet.backlogs = new Map(fleet.backlogs).set(name, { waiting: 'error' in reading ? null : reading.waiting, trouble });
  if (!before || !before.trouble !== !trouble) draft.touch(name);
  if (trouble && !before?.trouble) draft.note(name, `${name} ${trouble.text}`);
  if (trouble && clock.now - trouble.since >= ALERT_AFTER_MS)
    draft.alert(name, 'queue_failing', `${name} ${trouble.text}`);

  const count = group.instances.length;
  if (!('error' in reading)) followBacklog(draft, name, reading);
  const isRising = draft.group(name).instances.length > count || fleet.scaling.get(name)?.trend?.direction === 'up';
  draft.remind(
    'backlogDue',
    name,
    isRising && !trouble ? Math.min(CONFIRM_AFTER_MS, backlog.everyMs) : backlog.everyMs,
  );
}

/** Sets the number of a worker's instances. Without counts, as when Redis is down, it stays as it is. */
export function followBacklog(draft: Draft, name: string, counts: Backlog | null): void {
  const { fleet, clock } = draft;
  const group = draft.group(name);
  const { instances: min, maxInstances: max, perInstance, queue, backlog } = group.definition.spec;
  const isOn = group.inUse && group.enabled && fleet.role.kind === 'supervising' && fleet.pausedAt === null;
  if (!counts || max === null || !isOn || group.override !== null) return;
  // An instance whose predecessor is still finishing a long job does no work, so another is started beyond it.
  const occupied = occupiedIndexes(group);
  const before = group.instances.filter(({ index }) => !occupied.has(index)).length;
  // More instances would not mend a handler that is failing, or a program that cannot stay up.
  const isCrashing = before > 0 && group.instances.every(({ life }) => life.failures > 0 && keepsFailing(life));
  if (isCrashing || group.instances.some((instance) => consumerTrouble(fleet, instance))) return;

  const sampledEveryMs = backlog ? backlog.everyMs + backlog.timeoutMs : 0;
  const limits = { min, max, concurrency: perInstance ?? queue?.concurrency ?? 1, sampledEveryMs };
  const earlier = fleet.scaling.get(name) ?? initialScaling(before, clock.now);
  const scaling = scale({ ...earlier, instances: before }, counts, limits, clock.now);
  fleet.scaling = new Map(fleet.scaling).set(name, scaling);
  let count = 0;
  for (let working = 0; working < scaling.instances && count < max; count += 1) working += Number(!occupied.has(count));
  if (
    scaling.instances === before ||
    count === group.instances.length ||
    group.instances.some((one) => isInTheWay(group, one))
  )
    return;
  draft.note(name, `${name} goes from ${group.instances.length} to ${count} instances, with ${counts.waiting} waiting`);
  resize(draft, name, count);
}
