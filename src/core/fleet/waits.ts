import { withDependencies } from '../dependencies.ts';
import { describeExit } from '../describe-exit.ts';
import { EXIT } from '../failure.ts';
import { hasSucceeded, isFailing, isInCrashLoop, keepsFailing } from '../life/condition.ts';
import { isReady, type Life } from '../life/state.ts';
import { labelOf, type Spec, type Target } from '../spec.ts';
import { describeSwitchedOff, type Trouble } from '../status.ts';
import type { Draft } from './draft.ts';
import type { Command, Outcome } from './events.ts';
import { keyOf } from './instance.ts';
import { describeStuck, mustEnd, servesPausedDependents, type Upstream, upstreamOf } from './order.ts';
import {
  allInstances,
  consumerTrouble,
  findFrom,
  groupOf,
  hasRun,
  instanceOf,
  isDeploying,
  isHeld,
  isLockedOut,
  isRelief,
  outerTroubleOf,
  readsBacklog,
  specOf,
  watchTroubleOf,
} from './queries.ts';
import type { CallingRun, Fleet, Group, Hold, Instance, InstanceKey, Wait } from './state.ts';

/** Keeps a command until `settleWaits` finds it over. */
export function addWait(
  { fleet, clock }: Draft,
  { request, caller: mark }: Command,
  kind: Wait['kind'],
  targets: readonly Target[],
  affected: readonly string[] = [],
): void {
  const scope = new Map<string, number[] | null>();
  for (const { name, instance } of targets)
    scope.set(name, instance === null || scope.get(name) === null ? null : [...(scope.get(name) ?? []), instance]);
  const own = mark === null ? null : fleet.groups.flatMap(allInstances).find((one) => one.mark === mark && hasRun(one));
  const caller = own && mark !== null ? { ...keyOf(own), mark } : null;
  const names = kind === 'apply' ? fleet.groups.map(({ name }) => name) : [...scope.keys()];
  const wait = {
    request,
    kind,
    scope,
    names,
    cursor: 0,
    since: clock.now,
    caller,
    troubles: [],
    unhandled: [],
    affected,
    isRolledBack: false,
    serial: null,
  };
  fleet.waits = [...fleet.waits, wait];
}

export function reply(
  draft: Draft,
  { request, troubles, unhandled, affected, isRolledBack }: Wait,
  outcome: Partial<Outcome> = {},
): void {
  draft.fleet.waits = draft.fleet.waits.filter((wait) => wait.request !== request);
  draft.emit({ type: 'reply', request, outcome: { troubles, unhandled, affected, isRolledBack, ...outcome } });
}

export function refuse(draft: Draft, request: number, message: string, exitCode: number = EXIT.failed): void {
  draft.fleet.waits = draft.fleet.waits.filter((wait) => wait.request !== request);
  draft.emit({ type: 'refuse', request, message, exitCode });
}

/** Makes a trouble part of the answer of each command that it concerns. */
export function report(
  { fleet }: Draft,
  trouble: Trouble,
  concerns: (wait: Wait) => boolean,
  changes: Partial<Wait> = {},
): void {
  fleet.waits = fleet.waits.map((wait) =>
    concerns(wait) ? { ...wait, ...changes, troubles: [...wait.troubles, trouble] } : wait,
  );
}

export function isAbout({ scope }: Wait, { name, index }: Omit<InstanceKey, 'serial'>): boolean {
  const indexes = scope.get(name);
  return indexes === null || (indexes?.includes(index) ?? false);
}

export function replacesRuns({ kind }: { readonly kind: string }): boolean {
  return kind === 'restart' || kind === 'reload' || kind === 'apply';
}

export function startsRuns({ kind }: Wait): boolean {
  return kind === 'start' || kind === 'scale';
}

/** Why an instance is not up. */
export function troubleOf({ name, index, lastExit, lastOutput }: Instance, upstream?: Upstream): Trouble {
  const label = labelOf(name, index);
  if (upstream?.supply === 'stuck') return { label, text: describeStuck(upstream), output: [] };
  return { label, text: lastExit ? describeExit(lastExit) : 'did not start', output: lastOutput };
}

/** It has yet to pass its health check. A deploy does not wait for `silence`, which may take hours to fail. */
function owesHealth({ phase }: Life, { health }: Spec): boolean {
  return phase.kind === 'alive' && !phase.run.passedHealth && health !== null && health.kind !== 'silence';
}

/** It has lived for `min_uptime`, and passed its health check. */
export function hasProvedItself(life: Life, spec: Spec): boolean {
  return life.phase.kind === 'alive' && life.phase.run.stable && !owesHealth(life, spec);
}

/** Whether anything of a rollout is left, or a run that it has retired. A rollback that waits for a stuck dependency is not. */
export function isRolling(fleet: Fleet, group: Group): boolean {
  if (![...group.extras.values()].every(isRelief) || (!group.inUse && group.instances.some(hasRun))) return true;
  const isOpen = ({ replacement }: Instance): boolean =>
    replacement !== null &&
    replacement.stage !== 'over' &&
    !(replacement.stage === 'due' && replacement.purpose === 'rollback' && upstreamOf(fleet, group).supply === 'stuck');
  return group.rollout !== null && group.instances.some(isOpen);
}

/** Answers the commands that are over. */
export function settleWaits(draft: Draft): void {
  for (const wait of draft.fleet.waits) {
    if (wait.kind === 'run') settleRun(draft, wait);
    else settleWait(draft, wait);
  }
}

function settleWait(draft: Draft, wait: Wait): void {
  const { fleet, clock } = draft;
  const cursor = findFrom(wait.names, wait.cursor, (name) => isPending(fleet, wait, groupOf(fleet, name)));
  const isOver = wait.kind === 'shutdown' ? fleet.role.kind === 'stopped' : cursor < 0 && !awaitsDeploy(fleet, wait);
  const isCutShort = !isOver && replacesRuns(wait) && fleet.role.kind !== 'supervising';
  const awaitedCaller = isOver ? undefined : awaitedCallerOf(draft, wait);
  if (isOver) {
    const awaitsResume = fleet.pausedAt !== null && isDeploying(fleet);
    reply(draft, wait, {
      troubles: [...wait.troubles, ...troublesAtEnd(fleet, wait, clock.now)],
      awaitsResume,
      notes: [...notesAtEnd(fleet, wait), ...notesOnHolds(fleet, wait)],
    });
  } else if (isCutShort) {
    const trouble = { label: 'the rollout', text: 'was cut short by a stop', output: [] };
    reply(draft, wait, { troubles: [...wait.troubles, trouble] });
  } else if (awaitedCaller) {
    reply(draft, wait, { waitsFor: labelOf(awaitedCaller.name, awaitedCaller.index) });
  } else if (cursor > 0 && cursor !== wait.cursor) {
    fleet.waits = fleet.waits.map((other) => (other === wait ? { ...wait, cursor } : other));
  }
}

function heldIn(fleet: Fleet, wait: Wait): Group[] {
  const replaced = replacesRuns(wait) ? wait.affected.flatMap((name) => groupOf(fleet, name) ?? []) : [];
  return replaced.filter(({ holds }) => holds.length > 0);
}

function notesOnHolds(fleet: Fleet, wait: Wait): string[] {
  return heldIn(fleet, wait).flatMap(({ name, holds }) =>
    holds.map(({ index }) => `${labelOf(name, index)} is held by exec, and is replaced afterwards`),
  );
}

/** A deploy fails for a worker whose instances were all held by `exec`, as none has tried the new definition. */
function untriedIn(fleet: Fleet, wait: Wait): Trouble[] {
  return heldIn(fleet, wait)
    .filter((group) => group.inUse && !group.job && group.instances.every((one) => !one.wanted || isHeld(group, one)))
    .map(({ name }) => ({ label: name, text: 'was not tried, as exec held each of its instances', output: [] }));
}

function awaitsDeploy(fleet: Fleet, { kind }: Wait): boolean {
  const isMoving =
    fleet.pausedAt === null
      ? isDeploying(fleet) || fleet.deploy.kind === 'returning'
      : fleet.deploy.kind === 'migrating';
  return (kind === 'reload' || kind === 'apply') && isMoving;
}

function isPending(fleet: Fleet, wait: Wait, group: Group | undefined): boolean {
  if (!group || wait.kind === 'shutdown') return false;
  const isStopped = ({ index, ending }: Hold): boolean => ending !== null && isAbout(wait, { name: group.name, index });
  if (wait.kind === 'pause' ? group.holds.length > 0 : wait.kind === 'stop' && group.holds.some(isStopped)) return true;
  if (wait.kind === 'stop') return allInstances(group).some((one) => isAbout(wait, one) && hasRun(one) && !one.wanted);
  if (wait.kind === 'pause') {
    const callers = group.job ? callersOf(fleet.waits, wait).map(({ serial }) => serial) : [];
    return allInstances(group).some((one) => hasRun(one) && !callers.includes(one.serial));
  }
  const isLeaving = (extra: Instance): boolean => !extra.wanted && !servesPausedDependents(fleet, group, extra);
  if (wait.kind === 'scale' && [...group.extras.values()].some(isLeaving)) return true;
  if (fleet.pausedAt !== null) return false;
  const isUnknown =
    group.lock?.state === 'asked'
      ? !group.job && !group.lock.trouble
      : readsBacklog(fleet, group) && !fleet.backlogs.has(group.name);
  if ((isUnknown || watchTroubleOf(fleet, group) === undefined) && wait.troubles.length === 0) return true;
  if (replacesRuns(wait) && wait.scope.has(group.name)) {
    const isInDeploy = group.change !== null && fleet.deploy.kind !== 'held';
    if (isInDeploy || isRolling(fleet, group)) return true;
  }
  const awaitsStart = startsRuns(wait) || (wait.kind === 'apply' && wait.troubles.length === 0);
  return awaitsStart && group.instances.some((instance) => startOf(fleet, wait, group, instance) === 'pending');
}

/** `start` waits until an instance is ready or has failed once, and `apply` until it has proved itself. */
function startOf(fleet: Fleet, wait: Wait, group: Group, instance: Instance): 'pending' | 'up' | Trouble {
  const { life } = instance;
  const { phase, previous } = life;
  const isStart = startsRuns(wait);
  const isOn = (instance.wanted || phase.kind === 'failed') && !isHeld(group, instance);
  if (group.job || !group.inUse || !isOn || isLockedOut(group) || (isStart && !isAbout(wait, instance))) return 'up';
  const hasEnded = previous !== null && previous.at >= wait.since;
  // An end that no supervisor saw says nothing about this start.
  const hasFailed =
    life.failures > 0 && !previous?.wasUnseen && (hasEnded || (!hasRun(instance) && keepsFailing(life)));
  if (hasFailed || (isInCrashLoop(life) && (hasEnded || !hasRun(instance)))) return troubleOf(instance);
  if (phase.kind === 'done') return 'up';
  const trouble = consumerTrouble(fleet, instance);
  if (trouble) return trouble;
  if (isStart ? isReady(life) : hasProvedItself(life, specOf(group, instance))) return 'up';
  if (hasEnded && (hasSucceeded(life) || previous.reason === 'max_uptime')) return 'up';
  if (fleet.role.kind !== 'supervising')
    return {
      label: labelOf(instance.name, instance.index),
      text: 'was not ready when the supervisor stopped',
      output: [],
    };
  const upstream = upstreamOf(fleet, group);
  return phase.kind === 'pending' && upstream.supply === 'stuck' ? troubleOf(instance, upstream) : 'pending';
}

function notesAtEnd(fleet: Fleet, wait: Wait): string[] {
  if (!startsRuns(wait) && !replacesRuns(wait)) return [];
  if (fleet.pausedAt !== null)
    return startsRuns(wait) ? ['all workers and jobs are paused until "tsup-ervisor resume"'] : [];
  const isOff = ({ inUse, enabled, definition }: Group): boolean => inUse && !enabled && definition.spec.autostart;
  const off = wait.kind === 'apply' ? fleet.groups.filter(isOff).map(({ name }) => name) : [];
  const notes = [...wait.scope.keys()].flatMap((name) => {
    const { lock, override, instances = [] } = groupOf(fleet, name) ?? {};
    if (lock?.state === 'elsewhere') return `${name} runs on ${lock.holder ?? 'another host'}, and only waits here`;
    return override === 0 && instances.length === 0 && replacesRuns(wait)
      ? `${name} is scaled to 0, so it had no trial`
      : [];
  });
  return off.length > 0 ? [...notes, describeSwitchedOff(off)] : notes;
}

function troublesAtEnd(fleet: Fleet, wait: Wait, now: number): Trouble[] {
  if (wait.kind === 'stop' || wait.kind === 'shutdown' || fleet.pausedAt !== null || wait.troubles.length > 0)
    return [];
  // A reload with nothing to do is often the retry of one that failed, so it answers for all workers.
  const isForAll = wait.kind === 'reload' && wait.affected.length === 0;
  const groups = isForAll ? fleet.groups : wait.names.flatMap((name) => groupOf(fleet, name) ?? []);
  const outer = groups.flatMap((group) => {
    const text = outerTroubleOf(fleet, group);
    return text === null || wait.kind === 'scale' ? [] : { label: group.name, text, output: [] };
  });
  const own = groups.flatMap((group) =>
    group.instances.flatMap((instance) => {
      if (startsRuns(wait) || wait.kind === 'apply') {
        const start = startOf(fleet, wait, group, instance);
        return typeof start === 'string' ? [] : [start];
      }
      // One that exits early, as the one before it did, has passed its trial.
      const isAnsweredFor = isForAll || (isAbout(wait, instance) && !instance.life.previous?.early);
      const isFailingNow = isAnsweredFor && isInTrouble(fleet, group, instance, now);
      const upstream = instance.life.blocked ? upstreamOf(fleet, group) : undefined;
      return isFailingNow ? [consumerTrouble(fleet, instance) ?? troubleOf(instance, upstream)] : [];
    }),
  );
  return [...own, ...outer, ...untriedIn(fleet, wait)];
}

/** What makes `status` exit 1 for a worker. */
export function isInTrouble(fleet: Fleet, group: Group, instance: Instance, now: number): boolean {
  const { life } = instance;
  if (group.job || !group.inUse || isLockedOut(group)) return false;
  if (consumerTrouble(fleet, instance)) return true;
  return isFailing(life, now) || (life.phase.kind === 'pending' && upstreamOf(fleet, group).supply === 'stuck');
}

/** `endRun` answers for a run that took place. This is for one that will not. */
function settleRun(draft: Draft, wait: Wait): void {
  const { fleet } = draft;
  const [name = ''] = wait.names;
  const group = groupOf(fleet, name);
  if (wait.serial === null && group?.lock?.request === wait.request) return;
  const instance = group && allInstances(group).find(({ serial }) => serial === wait.serial);
  if (instance && hasRun(instance)) return;
  const upstream = group && instance?.life.blocked ? upstreamOf(fleet, group) : undefined;
  if (!instance?.wanted) refuse(draft, wait.request, `${name} was not run: it was stopped before it began`);
  else if (upstream?.supply === 'stuck' || (upstream && awaitedCallerOf(draft, wait))) {
    draft.update(instance, { wanted: false });
    const cause =
      upstream.supply === 'stuck' ? troubleOf(instance, upstream).text : 'waits for the process that asked for it';
    refuse(draft, wait.request, `${name} was not run: it ${cause}`);
  }
}

/** The run that gave a command, then the one that waits for that in a `run`, and so on. */
function callersOf(waits: readonly Wait[], wait: Wait): CallingRun[] {
  const { caller } = wait;
  if (!caller) return [];
  const others = waits.filter(({ request }) => request !== wait.request);
  const outer = others.find(({ kind, serial }) => kind === 'run' && serial === caller.serial);
  return [caller, ...(outer ? callersOf(others, outer) : [])];
}

function awaitedCallerOf(draft: Draft, wait: Wait): CallingRun | undefined {
  return callersOf(draft.fleet.waits, wait).find((caller) => waitsForCaller(draft, wait, caller));
}

/** A process that waits for its own command can neither end nor get ready, so that command must not wait for either. */
function waitsForCaller({ fleet, clock }: Draft, wait: Wait, caller: CallingRun): boolean {
  const group = groupOf(fleet, caller.name);
  const instance = instanceOf(group, caller);
  if (!group || !instance || instance.mark !== caller.mark || !hasRun(instance)) return false;
  // A job may pause all else around its work, but for what it depends on.
  if (wait.kind === 'pause' && group.job) {
    const needed = withDependencies([group.name], (name) => groupOf(fleet, name)?.order.needs ?? []);
    return [...needed].some((name) => name !== group.name && groupOf(fleet, name)?.instances.some(hasRun));
  }
  if (wait.kind === 'stop') {
    // Runs that have had their signal end whatever the caller does.
    const isHeldBack = (one: Instance): boolean => one === instance || one.life.phase.kind === 'alive';
    const stopping = wait.names.flatMap((name) => groupOf(fleet, name) ?? []).flatMap(allInstances);
    const mayDependOnIt = stopping.some((one) => isAbout(wait, one) && !one.wanted && isHeldBack(one));
    return mayDependOnIt && mustEnd(fleet, group, instance, clock.now);
  }
  if (instance.life.phase.kind === 'ending' || mustEnd(fleet, group, instance, clock.now)) return true;
  const spec = specOf(group, instance);
  const owesReadiness = spec.ready.kind !== 'after' && !isReady(instance.life);
  if (spec.job || !(owesReadiness || (replacesRuns(wait) && owesHealth(instance.life, spec)))) return false;
  const dependents = withDependencies([group.name], (name) => groupOf(fleet, name)?.order.neededBy ?? []);
  return wait.names.some((name) => dependents.has(name)) || (replacesRuns(wait) && fleet.deploy.kind !== 'steady');
}
