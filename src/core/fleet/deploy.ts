import { type Definition, describeDifferences, inRelease, movedFolder, needsNewProcess } from '../definition.ts';
import { withDependencies } from '../dependencies.ts';
import { isEqual } from '../equal.ts';
import { finishedAs, isReady, isStable } from '../life/state.ts';
import { mostInstances } from '../spec.ts';
import type { PlanEntry, Trouble } from '../status.ts';
import type { Draft } from './draft.ts';
import { fit, resize, retire, want, whole, withStoppedDependencies } from './group.ts';
import { send } from './instance.ts';
import { endsByItself, isUnreplaced, rewire } from './order.ts';
import {
  allInstances,
  findFrom,
  groupOf,
  isDeploying,
  isLiving,
  isPaused,
  isRelief,
  isStartedByHand,
} from './queries.ts';
import { enlist, setStage } from './rollout.ts';
import { type Deploy, type Fleet, type Group, type Instance, newGroup, newJob, type Wait } from './state.ts';
import { isRolling, replacesRuns, report } from './waits.ts';

/** What a reload to these definitions would do. */
export function planOf(fleet: Fleet, definitions: readonly Definition[]): PlanEntry[] {
  const names = new Set(definitions.map(({ spec }) => spec.name));
  const removed = fleet.groups.filter(({ inUse, name }) => inUse && !names.has(name));
  return [
    ...definitions.map((to) => planEntry(fleet, groupOf(fleet, to.spec.name), to)),
    ...removed.map(({ name }): PlanEntry => ({ name, action: 'removed', differences: [] })),
  ];
}

function planEntry(fleet: Fleet, group: Group | undefined, to: Definition): PlanEntry {
  const { name } = to.spec;
  if (!group?.inUse) return { name, action: 'added', differences: [] };
  const stale = staleInstance(group, to)?.launched;
  // Without a migration, each new run follows the symlink anyway, so a moved link alone needs no reload.
  const hasFollowed =
    !fleet.hasMigration && !group.change && group.instances.every(({ life }) => group.job || life.failures === 0);
  const from = stale ?? (hasFollowed ? { ...group.definition, folders: to.folders } : group.definition);
  const isNew = needsNewProcess(from, to);
  const isHeld = group.change !== null && !isDeploying(fleet);
  if (!isNew && !isHeld && isEqual(from.spec, to.spec))
    return { name, action: hasFailedToMigrate(group) ? 'retried' : 'untouched', differences: [] };
  const isOverridden = group.override !== null && mostInstances(from.spec) !== mostInstances(to.spec);
  const differences = describeDifferences(from, to).concat(
    isOverridden ? `"scale ${name} ${group.override}" still holds` : [],
  );
  return {
    name,
    action: isNew && !runsOnDemand(to) ? 'changed' : 'updated',
    differences: isHeld && differences.length === 0 ? ['no longer rolled back'] : differences,
  };
}

/** One that waits to start is not stale, since its run will come from the group's definition. */
function staleInstance({ definition, instances }: Group, to: Definition): Instance | undefined {
  const isStale = ({ wanted, launched, life }: Instance): boolean =>
    wanted && launched !== null && (life.phase.kind !== 'pending' || !life.blocked) && needsNewProcess(launched, to);
  return runsOnDemand(definition) ? undefined : instances.find(isStale);
}

/** A deploy leaves its run alone, and begins none. */
function runsOnDemand({ spec }: Definition): boolean {
  return spec.job !== null || (spec.ready.kind === 'exit' && isStartedByHand(spec));
}

/** What the latest config and symlinks asked for, whether or not it came to that. */
export function targetOf({ change, inUse, definition }: Group): Definition | null {
  return change ? change.to : inUse ? definition : null;
}

/** Puts the groups in the order of the config, with a new one for each new name. Returns the definition that each is to get. */
function lineUp(draft: Draft, definitions: readonly Definition[]): Map<string, Definition | null> {
  const { fleet } = draft;
  const targets = new Map<string, Definition | null>(definitions.map((to) => [to.spec.name, to]));
  const others = fleet.groups.filter(({ name }) => !targets.has(name));
  const groups = [...definitions.map((to) => groupOf(fleet, to.spec.name) ?? newGroup(to)), ...others];
  if (groups.some((group, position) => group !== fleet.groups[position])) draft.setGroups(groups);
  for (const { name } of others) targets.set(name, null);
  return targets;
}

function setDeploy(draft: Draft, deploy: Deploy): void {
  draft.fleet.deploy = deploy;
  draft.save('now');
  // The deploy's state decides whether a rollout may go on, and so when its dependents may.
  for (const { name, rollout, extras, order } of draft.fleet.groups)
    if (rollout || extras.size > 0 || order.needs.length > 0 || draft.fleet.pausedAt !== null) draft.touch(name);
}

/** Takes a config as it is, with nothing to go back to: for a start at which nothing runs. */
export function define(draft: Draft, definitions: readonly Definition[]): void {
  setDeploy(draft, { kind: 'steady' });
  for (const [name, to] of lineUp(draft, definitions)) {
    const before = draft.touch(name);
    before.change = null;
    // A migration that a deploy had moved, and that has not run to its end since, has succeeded only on the old release.
    before.hasSucceeded &&=
      to !== null && !needsNewProcess(before.definition, to) && !before.instances.some(isUnreplaced);
    const group = adoptDefinition(draft, name, to);
    for (const instance of to && !runsOnDemand(to) ? group.instances : []) {
      const isStale = to && instance.launched && needsNewProcess(instance.launched, to);
      const cleared = draft.update(instance, { replacement: null });
      if (isStale && isLiving(instance)) enlist(draft, cleared, { purpose: 'restart' });
      else if (isStale) send(draft, instance, { type: 'stop' });
    }
  }
  rewire(draft);
}

export function deployConfig(draft: Draft, definitions: readonly Definition[]): void {
  deploy(draft, lineUp(draft, definitions), true);
}

/** Begins a deploy of what differs, in place of any that is in progress. What it goes back to stays the last good state. */
export function deploy(draft: Draft, targets: ReadonlyMap<string, Definition | null>, replacesAll: boolean): void {
  const { fleet } = draft;
  const differing = [...targets].filter(([name, to]) => {
    const group = draft.group(name);
    if (group.change) return !isDeploying(fleet) || !isEqual(group.change.to, to);
    return !isEqual(targetOf(group), to) || (replacesAll && to && staleInstance(group, to));
  });
  const isWider = replacesAll && 'replacesAll' in fleet.deploy && !fleet.deploy.replacesAll;
  if (differing.length === 0 && !isWider && !(replacesAll && fleet.groups.some(hasFailedToMigrate))) return;

  const followed = releasesFollowed(fleet);
  const moving: string[] = [];
  for (const [name, to] of differing) {
    const group = draft.touch(name);
    // If the deploy in progress has this release too, its migration is not run a second time.
    const isUnderWay = isDeploying(fleet) && isEqual(group.change?.to?.folders, to?.folders);
    if (!group.change) {
      const release = followed.get(group.definition.release);
      if (release) group.definition = inRelease(group.definition, release);
      group.change = { from: group.inUse ? group.definition : null, to, isEarly: false };
    }
    group.change = { ...group.change, to };
    if (
      to &&
      !isUnderWay &&
      (group.definition.folders[0] !== to.folders[0] ||
        group.definition.release !== to.release ||
        movedFolder(group.definition, to))
    )
      moving.push(name);
  }
  const wasMigrating = fleet.deploy.kind === 'migrating';
  setDeploy(draft, { kind: 'migrating', replacesAll });
  beginMigrations(draft, moving, wasMigrating);
  // Without migrations, no rollout is paused even for a moment.
  advanceDeploy(draft);
}

/** Workers that recycle follow a symlink by themselves. Once all have proved a newer release, that is the one to go back to. */
function releasesFollowed({ groups }: Fleet): Map<string | null, string> {
  const followed = new Map<string | null, string>();
  const kept = new Set<string | null>();
  for (const { job, definition, instances } of groups) {
    for (const { wanted, life, launched } of job || definition.release === null ? [] : instances) {
      const release = isStable(life) ? launched?.release : null;
      if (release && release !== definition.release) followed.set(definition.release, release);
      else if (wanted && !finishedAs(life)) kept.add(definition.release);
    }
  }
  for (const release of kept) followed.delete(release);
  return followed;
}

/** Moves the migrations, and what they need that is not running. `moving` names the groups that get a new release. */
function beginMigrations(draft: Draft, moving: readonly string[], wasMigrating: boolean): void {
  const { fleet } = draft;
  const dependenciesOf = (name: string): readonly string[] => targetOf(draft.group(name))?.spec.dependsOn ?? [];
  const isServing = ({ instances, inUse }: Group): boolean => inUse && instances.some(({ life }) => isReady(life));
  const isMigration = (group: Group): boolean => (targetOf(group)?.spec.isMigration ?? false) && !isServing(group);
  wantNewDependencies(draft);

  // New code needs its migration, even where the migration's own folder is the same.
  const failed = fleet.groups.filter(hasFailedToMigrate).map(({ name }) => name);
  const again = [...withDependencies(moving, dependenciesOf), ...failed].filter((name) =>
    isMigration(draft.group(name)),
  );
  for (const name of again) {
    const group = draft.touch(name);
    group.change ??= { from: group.definition, to: group.definition, isEarly: false };
  }
  const migrations = fleet.groups.filter((group) => group.change && isMigration(group)).map(({ name }) => name);
  // A migration that was stopped by name still runs in the next deploy.
  const stopped = migrations.filter((name) => isStoppedOneOff(draft.group(name)));
  want(
    draft,
    stopped.map((name) => whole({ name })),
    true,
  );
  const needed = withDependencies(migrations, dependenciesOf);
  if (fleet.deploy.kind === 'migrating') fleet.deploy = { ...fleet.deploy, needed: [...needed] };
  for (const { name, change } of fleet.groups) {
    if (!change) continue;
    // What the previous deploy moved for its migration moves again now, or it would start on a release that was never migrated.
    const isEarly = (needed.has(name) || (wasMigrating && change.isEarly)) && !isServing(draft.group(name));
    draft.touch(name).change = { ...change, isEarly };
    if (isEarly) moveForward(draft, name, true);
  }
  for (const name of again)
    for (const instance of draft.group(name).instances)
      if (instance.wanted && instance.replacement?.stage !== 'due') enlist(draft, instance, { purpose: 'deploy' });
  rewire(draft);
}

/** It has run before and was then stopped. One that `start OTHER` never started does not count. */
function isStoppedOneOff({ instances, hasSucceeded }: Group): boolean {
  const hasBegun = hasSucceeded || instances.some(({ launched }) => launched?.spec.ready.kind === 'exit');
  return hasBegun && instances.every(({ wanted }) => !wanted);
}

function hasFailedToMigrate({ definition, inUse, instances }: Group): boolean {
  return inUse && definition.spec.isMigration && instances.some(({ life }) => life.phase.kind === 'failed');
}

/** As at a start, a worker comes up with one that has begun to depend on it. */
function wantNewDependencies(draft: Draft): void {
  const added = draft.fleet.groups.flatMap(({ change, enabled }) =>
    enabled && change?.to ? change.to.spec.dependsOn.filter((name) => !change.from?.spec.dependsOn.includes(name)) : [],
  );
  const stopped = added.filter((name) => draft.group(name).instances.every(({ wanted }) => !wanted));
  const targets = stopped.map((name) => whole({ name }));
  want(draft, withStoppedDependencies(draft.fleet, targets), true);
}

/** Makes a definition the one that new runs start from, and applies what needs no new process. */
export function adoptDefinition(draft: Draft, name: string, to: Definition | null): Group {
  const group = draft.touch(name);
  group.inUse = to !== null;
  group.hasSucceeded &&= to?.spec.isMigration ?? true;
  group.definition = to ?? group.definition;
  if (to && (to.spec.job || to.spec.restart === 'never')) group.override = null;
  if (to && !to.spec.job !== !group.job) {
    resize(draft, name, 0);
    group.job = to.spec.job && newJob(draft.clock.wall);
  }
  fit(draft, name);
  for (const extra of [...group.extras.values()].filter(isRelief))
    if (!to || (extra.launched && needsNewProcess(extra.launched, to))) retire(draft, extra);
  // A job's run in progress keeps the settings that it began with.
  for (const instance of to && !group.job ? [...allInstances(group)] : [])
    if (to && instance.launched && !needsNewProcess(instance.launched, to)) draft.update(instance, { launched: to });
  return group;
}

function moveForward(draft: Draft, name: string, replacesAll: boolean): void {
  const before = draft.group(name);
  const {
    inUse: wasInUse,
    definition,
    instances: { length: count },
  } = before;
  const to = targetOf(before);
  const group = adoptDefinition(draft, name, to);
  if (!to || runsOnDemand(to)) return;
  const isNew = !wasInUse || needsNewProcess(definition, to);
  // A worker that has scaled to nothing must still show that its release starts.
  if (isNew && to.spec.maxInstances !== null && group.instances.length === 0 && group.override === null)
    resize(draft, name, 1);
  for (const instance of group.instances.filter(({ wanted }) => wanted)) {
    const { life, launched, replacement } = instance;
    const isUntried = isNew || instance.index >= count;
    if (launched && launched !== to) {
      if (replacesAll && (isNew || !isUnreplaced(instance) || replacement?.purpose === 'rollback'))
        enlist(draft, instance, {
          purpose: replacement?.purpose === 'restart' && isUnreplaced(instance) ? 'restart' : 'deploy',
        });
    } else if (life.phase.kind !== 'alive') {
      if (isUntried && !(life.phase.kind === 'done' && wasInUse)) enlist(draft, instance, { purpose: 'deploy' });
    } else if (replacement?.purpose !== 'restart' || !isUnreplaced(instance)) {
      // It already runs this, having followed the symlink by itself or been left by an earlier deploy.
      if (isUntried) enlist(draft, instance, { purpose: 'deploy', stage: 'starting', afterRun: life.runs - 1 });
    }
  }
}

function moveBack(draft: Draft, name: string): void {
  const before = draft.group(name);
  const { inUse: wasInUse } = before;
  const to = before.change?.from ?? null;
  const group = adoptDefinition(draft, name, to);
  if (!to || runsOnDemand(to)) return;
  for (const instance of group.instances.filter(({ wanted }) => wanted)) {
    const { life, launched, replacement } = instance;
    const isDown = life.phase.kind !== 'alive' && !finishedAs(life) && (replacement !== null || !wasInUse);
    const hasRunAgain =
      replacement?.wasFinished && (replacement.wasFinished !== life.phase.kind || endsByItself(group, instance));
    if ((launched && launched !== to) || isDown || hasRunAgain) enlist(draft, instance, { purpose: 'rollback' });
    else if (replacement) setStage(draft, instance, 'over');
  }
}

/** Every worker and job of the deploy goes back to what it had. */
export function rollBack(draft: Draft, trouble: Trouble): void {
  const { fleet } = draft;
  const cause = `${trouble.label}: ${trouble.text}`;
  const hasMigrated = fleet.deploy.kind === 'rolling';
  const names = fleet.groups.flatMap(({ name, change }) => (change ? name : []));
  const isInDeploy = (wait: Wait): boolean => wait.kind !== 'restart' || names.some((name) => wait.scope.has(name));
  report(draft, trouble, (wait) => replacesRuns(wait) && isInDeploy(wait), { isRolledBack: true });
  setDeploy(draft, { kind: 'returning', cause, hasMigrated });
  for (const name of names) moveBack(draft, name);
  rewire(draft);
  const consequence = hasMigrated ? 'all go back to the previous definition' : 'nothing else is changed';
  draft.note(trouble.label.replace(/\.\d+$/, ''), `the deploy has failed, and ${consequence}`);
  draft.note(null, `reload failed: ${cause}`);
  draft.emit({ type: 'alert', event: 'reload_failed', name: null, summary: `reload failed: ${cause}`, exit: null });
}

/** Takes a deploy to its next state, once no group is left in the present one. */
export function advanceDeploy(draft: Draft): void {
  const { fleet } = draft;
  const { deploy } = fleet;
  if (deploy.kind === 'steady' || deploy.kind === 'held' || fleet.role.kind !== 'supervising') return;
  const isUnfinished = (group: Group): boolean =>
    group.change !== null &&
    (deploy.kind === 'migrating'
      ? group.change.isEarly && !isPaused(fleet, group) && group.instances.some(isUnreplaced)
      : isRolling(fleet, group));
  const cursor = findFrom(fleet.groups, fleet.cursor, isUnfinished);
  fleet.cursor = Math.max(0, cursor);
  if (cursor >= 0) return;

  const names = fleet.groups.flatMap(({ name, change }) => (change ? name : []));
  if (deploy.kind === 'migrating') {
    setDeploy(draft, { ...deploy, kind: 'rolling' });
    for (const name of names) moveForward(draft, name, deploy.replacesAll);
  } else {
    for (const name of names) {
      const group = draft.touch(name);
      if (deploy.kind === 'rolling' || isEqual(group.change?.from, group.change?.to)) group.change = null;
    }
    const isHeld = 'cause' in deploy && fleet.groups.some(({ change }) => change);
    setDeploy(draft, isHeld ? { ...deploy, kind: 'held' } : { kind: 'steady' });
  }
  rewire(draft);
}
