import { hasExitedCleanly } from '../life/condition.ts';
import { finishedAs, isReady, isStable, runOf } from '../life/state.ts';
import { isOneOff, labelOf } from '../spec.ts';
import type { Trouble } from '../status.ts';
import type { Draft } from './draft.ts';
import { promote, retire } from './group.ts';
import { send } from './instance.ts';
import { endsByItself, isStillNeeded, isUnreplaced, mayOverlap, type Upstream, upstreamOf } from './order.ts';
import { isInTheWay } from './ports.ts';
import {
  allInstances,
  consumerOf,
  consumerTrouble,
  hasRun,
  isHeld,
  isLockedOut,
  shouldRun,
  specOf,
  standsStill,
} from './queries.ts';
import type { Fleet, Group, Instance, Replacement, Rollout } from './state.ts';
import { hasProvedItself, troubleOf } from './waits.ts';

export interface FailedReplacement {
  readonly purpose: Replacement['purpose'];
  readonly trouble: Trouble;
}

/** Makes an instance part of its group's rollout. */
export function enlist(
  draft: Draft,
  instance: Instance,
  changes: Partial<Replacement> & Pick<Replacement, 'purpose'>,
): void {
  const group = draft.touch(instance.name);
  if (!group.rollout && group.definition.spec.queue) draft.remind('readingDue', group.name, 0);
  group.rollout ??= habitsOf(group, draft.clock.now);
  // Its successor so far has the definition of an earlier rollout.
  for (const extra of instance.replacement?.stage === 'overlapped' ? [...group.extras.values()] : [])
    if (extra.wanted && extra.index === instance.index) retire(draft, extra);
  const wasFinished = instance.replacement?.wasFinished ?? null;
  draft.update(instance, { replacement: { stage: 'due', afterRun: instance.life.runs, wasFinished, ...changes } });
}

function habitsOf({ instances, definition }: Group, now: number): Rollout {
  const habits = instances.flatMap(({ habit, life }) => (habit && habit !== 'suspect' ? { ...habit, life } : []));
  const uptimeOf = ({ life }: Instance): number => now - (runOf(life)?.startedAt ?? now);
  return {
    exitedEarly: habits.some(({ uptimeMs, life }) => uptimeMs < definition.spec.minUptimeMs && !isStable(life)),
    gotReady:
      instances.some(({ life, habit }) => isReady(life) || life.previous?.wasReady || habit === 'suspect') &&
      habits.every(({ wasReady }) => wasReady),
    livedMs: instances.reduce((most, instance) => Math.max(most, uptimeOf(instance)), 0),
  };
}

export function setStage(draft: Draft, instance: Instance, stage: Replacement['stage']): Instance {
  return draft.update(instance, { replacement: instance.replacement && { ...instance.replacement, stage } });
}

/** Moves each replacement on by what its runs have done, and returns those that have failed. */
export function judge(draft: Draft, name: string): FailedReplacement[] {
  const group = draft.group(name);
  if (!group.rollout || draft.fleet.role.kind !== 'supervising') return [];
  const successors = new Set(
    [...group.extras.values()].flatMap((one) => (one.wanted && one.replacement ? one.index : [])),
  );
  return [...allInstances(group)].flatMap((key) => {
    const instance = draft.instance(key);
    const replacement = instance?.replacement;
    if (!instance || !replacement || replacement.stage === 'over') return [];
    const isSuccessor = group.extras.has(instance.serial);
    const isWanted = instance.wanted && group.inUse;
    const isBarred =
      isSuccessor &&
      !hasRun(instance) &&
      (!mayOverlap(group, instance) || !shouldRun(draft.fleet, group, instance) || isLockedOut(group));
    if (
      isSuccessor &&
      (!isWanted || isBarred || draft.group(name).instances[instance.index]?.replacement?.stage !== 'overlapped')
    ) {
      retire(draft, instance);
      return [];
    }
    // A rollout does not wait for an instance that runs on another host, or that `exec` holds.
    if (!isWanted || ((isLockedOut(group) || isHeld(group, instance)) && !hasRun(instance) && !isSuccessor)) {
      setStage(draft, instance, 'over');
      const isAwaited =
        !isWanted && draft.fleet.deploy.kind === 'migrating' && group.change?.isEarly && isUnreplaced(instance);
      const trouble = { label: labelOf(name, instance.index), text: 'was stopped before it had succeeded', output: [] };
      return isAwaited ? [{ purpose: replacement.purpose, trouble }] : [];
    }
    if (replacement.stage === 'overlapped' && !successors.has(instance.index)) setStage(draft, instance, 'due');
    if (replacement.stage === 'due' || replacement.stage === 'overlapped') return [];

    const isJudged = instance.life.runs > replacement.afterRun && replacement.purpose !== 'rollback';
    const trouble = isJudged ? consumerTrouble(draft.fleet, instance) : null;
    if (trouble) return [fail(draft, instance, replacement, trouble)];
    const stage = stageReached(draft.fleet, group, instance, replacement);
    if (stage === 'failed') return [fail(draft, instance, replacement, troubleOf(instance))];
    if (stage === replacement.stage) return [];
    const judged = setStage(draft, instance, stage);
    if (isSuccessor && stage !== 'due') promote(draft, judged);
    return [];
  });
}

function stageReached(
  fleet: Fleet,
  group: Group,
  instance: Instance,
  { afterRun, purpose, wasFinished }: Replacement,
): Replacement['stage'] | 'failed' {
  const spec = specOf(group, instance);
  const { life } = instance;
  const { previous } = life;
  const wasInterrupted = previous && ['stopped', 'replaced', 'killed'].includes(previous.reason);
  if (previous && previous.runId > afterRun && !wasInterrupted) {
    if (previous.failed) return 'failed';
    if (purpose === 'rollback') return 'over';
    if (previous.reason !== 'exit') return previous.wasReady || spec.ready.kind === 'after' ? 'over' : 'failed';
    if (isOneOff(spec)) return 'over';
    // With `on-failure`, exit 0 ends it for good. That fails the trial if the run before it had lived longer.
    const expectedMs = wasFinished || group.rollout?.exitedEarly ? 0 : (group.rollout?.livedMs ?? 0);
    if (spec.restart === 'on-failure')
      return previous.uptimeMs < Math.min(spec.minUptimeMs, expectedMs) ? 'failed' : 'over';
    // PHP's `die("no database")` exits 0. That passes for recycling only if the old runs ended as early.
    const isLongEnough = previous.uptimeMs >= spec.minUptimeMs || group.rollout?.exitedEarly;
    return isLongEnough && (previous.wasReady || !group.rollout?.gotReady) ? 'over' : 'failed';
  }
  // A reboot has ended its run, so it is replaced again.
  if (finishedAs(life)) return 'due';
  if (life.runs <= afterRun || !isReady(life)) return 'starting';
  const isConsuming = !spec.queue || ['well', 'excused'].includes(consumerOf(fleet, instance)?.kind ?? '');
  if (purpose !== 'rollback' && !isConsuming) return 'trial';
  return purpose === 'rollback' || hasProvedItself(life, spec) ? 'over' : 'trial';
}

function fail(draft: Draft, instance: Instance, { purpose }: Replacement, trouble: Trouble): FailedReplacement {
  const { extras } = draft.group(instance.name);
  // A rollback is never given up, so its successor takes the place all the same, and is retried there.
  if (extras.has(instance.serial)) (purpose === 'rollback' ? promote : retire)(draft, instance);
  else if (purpose === 'restart' && hasExitedCleanly(instance.life)) draft.update(instance, { habit: 'suspect' });
  setStage(draft, draft.group(instance.name).instances[instance.index] ?? instance, 'over');
  return { purpose, trouble };
}

/** A replacement that waits for a stuck dependency has failed, and a run that it would have stopped goes on. */
export function failStuck(draft: Draft, name: string): FailedReplacement[] {
  const group = draft.group(name);
  if (!group.rollout || standsStill(draft.fleet, group)) return [];
  const upstream = upstreamOf(draft.fleet, group);
  if (upstream.supply !== 'stuck') return [];
  return [...allInstances(group)].flatMap((instance) => {
    const { replacement } = instance;
    // A rollback is never given up: it goes on when the dependency is back.
    const isWaiting = hasRun(instance)
      ? replacement?.stage === 'due' && replacement.purpose !== 'rollback'
      : replacement?.stage === 'starting';
    return replacement && isWaiting ? [fail(draft, instance, replacement, troubleOf(instance, upstream))] : [];
  });
}

/** After a failure, the instances whose turn has not come are left alone. */
export function halt(draft: Draft, name: string): void {
  const waiting = draft
    .group(name)
    .instances.filter(({ replacement }) => replacement?.stage === 'due' || replacement?.stage === 'overlapped');
  for (const instance of waiting) if (instance.replacement?.purpose !== 'rollback') setStage(draft, instance, 'over');
  draft.note(name, `${name}: the rollout is halted; the other instances are left alone`);
}

/** Replaces the instances whose turn has come. */
export function advance(draft: Draft, name: string, upstream: Upstream): void {
  const { fleet } = draft;
  const group = draft.edit(name);
  if (!group.rollout || standsStill(fleet, group)) return;
  const isDraining = upstream.progress === 'draining' && upstream.supply !== 'stuck';
  const due = group.instances.filter(
    (instance) =>
      (instance.replacement?.stage === 'due' || (isDraining && instance.replacement?.stage === 'overlapped')) &&
      !endsByItself(group, instance),
  );
  const isAlive = ({ life }: Instance): boolean => life.phase.kind === 'alive';
  // Their next run is a new one anyway.
  for (const instance of due) if (!isAlive(instance)) replace(draft, instance);

  const mayBegin = upstream.progress === 'moved' && upstream.supply === 'ready';
  const isNeeded = isStillNeeded(fleet, group);
  for (const instance of isDraining ? due.filter(isAlive) : mayBegin ? nextInTurn(group, due.filter(isAlive)) : []) {
    if (!isDraining && mayOverlap(group, instance)) overlap(draft, instance);
    else if (!isNeeded) replace(draft, instance);
  }
}

/** Half of the instances go first, those that do no work before the others. The rest follow as soon as one is ready. */
function nextInTurn(group: Group, due: readonly Instance[]): readonly Instance[] {
  const members = group.instances.filter((one) => one.replacement && (hasRun(one) || !isHeld(group, one)));
  if (!members.every(isUnreplaced) || due.some((instance) => isInTheWay(group, instance))) return due;
  const begun = members.length - due.length;
  return due
    .toSorted((a, b) => Number(isReady(a.life)) - Number(isReady(b.life)))
    .slice(0, Math.max(0, Math.ceil(members.length / 2) - begun));
}

function replace(draft: Draft, instance: Instance): void {
  const { life, replacement } = instance;
  const { definition } = draft.group(instance.name);
  if (!replacement) return;
  const isRollback = replacement.purpose === 'rollback';
  // Once a newer migration has succeeded, an older one must not run, even if it never got its turn.
  const isDone = life.phase.kind === 'done' && (definition.spec.isMigration || instance.launched === definition);
  const wasFinished = replacement.wasFinished ?? (!isRollback || isDone ? finishedAs(life) : null);
  if (isRollback && wasFinished) {
    if (life.phase.kind === 'ending' && life.phase.next === wasFinished) return;
    send(draft, instance, { type: 'finish', as: wasFinished });
    if (!hasRun(instance))
      draft.update(instance, { launched: definition, replacement: { ...replacement, stage: 'over' } });
    return;
  }
  draft.update(instance, { replacement: { ...replacement, stage: 'starting', afterRun: life.runs, wasFinished } });
  send(draft, instance, { type: 'replace' });
  // With a run, the save that follows its signal comes before the next spawn.
  if (!hasRun(instance)) draft.save('now');
}

function overlap(draft: Draft, old: Instance): void {
  const { replacement } = setStage(draft, old, 'overlapped');
  const successor = draft.createInstance(old.name, old.index, true);
  draft.touch(old.name).extras.set(successor.serial, {
    ...successor,
    life: { ...successor.life, restarts: old.life.restarts + 1, crashes: old.life.crashes },
    replacement: replacement && { ...replacement, stage: 'starting', afterRun: 0 },
  });
}

/** Forgets a rollout once all its replacements are over. In a deploy they are kept, as a rollback needs them. */
export function closeRollout(draft: Draft, name: string): void {
  const group = draft.edit(name);
  const { kind } = draft.fleet.deploy;
  if (!group.rollout || (group.change && kind !== 'steady' && kind !== 'held')) return;
  if (allInstances(group).some(({ replacement }) => replacement && replacement.stage !== 'over')) return;
  group.rollout = null;
  for (const instance of group.instances) if (instance.replacement) draft.update(instance, { replacement: null });
}
