import { withDependencies } from '../dependencies.ts';
import type { Target } from '../spec.ts';
import type { Draft } from './draft.ts';
import { planSchedule } from './job.ts';
import { allInstances, groupOf } from './queries.ts';
import type { Fleet, Group, Instance } from './state.ts';

/** Brings the number of instances, the scaling and the schedule in line with the definition. */
export function fit(draft: Draft, name: string): void {
  const group = draft.group(name);
  const { instances, maxInstances, queue, job, backlog } = group.definition.spec;
  if (queue || job?.oneHost) draft.remind(queue ? 'readingDue' : 'successDue', name, 0);
  if (group.definition.spec.restartAt.length > 0 || group.plannedRestart)
    draft.emit({ type: 'remind', event: { type: 'restartsDue' }, at: draft.clock.now });
  if (backlog) draft.remind('backlogDue', name, 0);
  if (draft.fleet.backlogs.has(name))
    draft.fleet.backlogs = new Map([...draft.fleet.backlogs].filter(([other]) => other !== name));
  if (group.job) planSchedule(draft, name);
  else if (!group.inUse) return;
  else if (group.override !== null) resize(draft, name, group.override);
  else if (maxInstances === null) resize(draft, name, instances);
  else resize(draft, name, Math.min(maxInstances, Math.max(instances, group.instances.length)));
}

export function resize(draft: Draft, name: string, count: number): void {
  const group = draft.touch(name);
  for (const instance of group.instances.splice(count)) retire(draft, instance);
  while (group.instances.length < count)
    group.instances.push(draft.createInstance(name, group.instances.length, group.enabled));
}

/** For an instance that has lost its place. It stays among the extras until its run has ended. */
export function retire(draft: Draft, instance: Instance): void {
  draft.touch(instance.name).extras.set(instance.serial, { ...instance, wanted: false, replacement: null });
}

/** Gives an extra the place of its index. */
export function promote(draft: Draft, successor: Instance): void {
  const group = draft.touch(successor.name);
  const old = group.instances[successor.index];
  group.extras.delete(successor.serial);
  group.instances[successor.index] = successor;
  if (old) retire(draft, old);
  // The next supervisor must know which of the two to keep.
  draft.save('now');
}

export function instancesOf(group: Group, index: number | null): readonly Instance[] {
  return index === null ? allInstances(group) : allInstances(group).filter((instance) => instance.index === index);
}

export function whole({ name }: { readonly name: string }): Target {
  return { name, instance: null };
}

/** Starts or stops workers and instances, and resumes or pauses jobs. */
export function want(draft: Draft, targets: readonly Target[], wanted: boolean): void {
  for (const { name, instance: index } of targets) {
    const group = draft.touch(name);
    if (index === null) group.enabled = wanted;
    for (const instance of instancesOf(group, index))
      if (!wanted || !(group.job || group.extras.has(instance.serial))) draft.update(instance, { wanted });
    if (group.job) planSchedule(draft, name);
  }
}

/** The targets, and all of each stopped worker that they depend on. */
export function withStoppedDependencies(fleet: Fleet, targets: readonly Target[]): Target[] {
  const named = new Set(targets.map(({ name }) => name));
  const needed = withDependencies(named, (name) => groupOf(fleet, name)?.definition.spec.dependsOn ?? []);
  const isMissing = (group: Group | undefined): boolean =>
    group !== undefined && !group.hasSucceeded && group.instances.every(({ wanted }) => !wanted);
  const stopped = [...needed].filter((name) => !named.has(name) && isMissing(groupOf(fleet, name)));
  return [...targets, ...stopped.map((name) => whole({ name }))];
}
