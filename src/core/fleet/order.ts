import { findCycle } from '../dependencies.ts';
import { isEqual } from '../equal.ts';
import { hasSucceeded, keepsFailing } from '../life/condition.ts';
import { isReady, isStarted } from '../life/state.ts';
import { keepsServing } from '../listen.ts';
import type { Draft } from './draft.ts';
import { isInTheWay } from './ports.ts';
import {
  allInstances,
  groupOf,
  hasRun,
  isHeld,
  isLockedOut,
  isPaused,
  shouldRun,
  specOf,
  standsStill,
} from './queries.ts';
import type { Fleet, Group, Instance, Order, Progress, Supply } from './state.ts';

/** What a group gets from those that it depends on: the least of each. */
export interface Upstream {
  readonly supply: Supply;
  readonly progress: Progress;
  readonly waitingFor: readonly string[];
}

const INDEPENDENT: Upstream = { supply: 'ready', progress: 'moved', waitingFor: [] };

export function upstreamOf(fleet: Fleet, group: Group): Upstream {
  if (group.order.needs.length === 0) return INDEPENDENT;
  const { dependsOn } = group.definition.spec;
  const needed = group.order.needs.flatMap((name) => (dependsOn.includes(name) && groupOf(fleet, name)) || []);
  const supply = (['stuck', 'coming'] as const).find((kind) => needed.some(({ order }) => order.supply === kind));
  // While the migrations run, a worker that is not yet being replaced does not wait for its dependencies' rollouts.
  const progress = standsStill(fleet, group)
    ? undefined
    : (['moving', 'draining'] as const).find((kind) => needed.some(({ order }) => order.progress === kind));
  const awaited = needed.filter(({ order }) =>
    supply ? order.supply !== 'ready' : progress && order.progress !== 'moved',
  );
  return { supply: supply ?? 'ready', progress: progress ?? 'moved', waitingFor: awaited.map(({ name }) => name) };
}

export function describeStuck({ waitingFor }: Upstream): string {
  return `waits for ${waitingFor.join(', ')}, which is not running`;
}

/** Whether its runs must go on for a dependent that has yet to finish. */
export function isStillNeeded(fleet: Fleet, { order }: Group): boolean {
  return order.neededBy.some((name) => groupOf(fleet, name)?.order.goesFirst);
}

/** A job's run, a migration, or a one-off that has just exited. A rollout waits for such a run, and never signals it. */
export function endsByItself(group: Group, instance: Instance): boolean {
  const { job, ready, restart } = specOf(group, instance);
  const { phase } = instance.life;
  const hasExited = phase.kind === 'ending' && phase.cause === null && restart !== 'always';
  return hasExited || (hasRun(instance) && (job !== null || ready.kind === 'exit'));
}

/** Whether a stop or a rollout is waiting for this run to end. */
export function mustEnd(fleet: Fleet, group: Group, instance: Instance, now: number): boolean {
  const { life, replacement } = instance;
  if (!hasRun(instance)) return false;
  if (!shouldRun(fleet, group, instance) || (life.phase.kind === 'ending' && life.phase.next !== 'policy')) return true;
  if (fleet.pausedAt !== null && group.job) return true;
  if (endsByItself(group, instance)) return now < (patienceEndsAt(group, instance) ?? now);
  const isDue = replacement?.stage === 'due' || replacement?.stage === 'overlapped';
  return isDue && !standsStill(fleet, group) && upstreamOf(fleet, group).supply !== 'stuck';
}

/** A dependency that is to be replaced waits for a job's run as long as a stop would. */
function patienceEndsAt(group: Group, instance: Instance): number | null {
  const { awaitedSince } = group.order;
  return awaitedSince === null ? null : awaitedSince + (specOf(group, instance).stopTimeoutMs ?? Infinity);
}

/** The indexes at which another run is still there, so that a new one has to wait. */
export function occupiedIndexes(group: Group): Set<number> {
  const { definition, extras, rollout } = group;
  const holdsPort = (one: Instance): boolean => isInTheWay(group, one) && (!one.wanted || isUnreplaced(one));
  if ((rollout || extras.size > 0) && allInstances(group).some(holdsPort))
    return new Set(allInstances(group).map(({ index }) => index));
  const others = definition.spec.replace === 'start_first' ? [] : [...extras.values()];
  return new Set(others.filter(hasRun).map(({ index }) => index));
}

/** Derives the graph anew, after definitions have changed. */
export function rewire(draft: Draft): void {
  const { fleet } = draft;
  const needs = new Map(
    fleet.groups.map((group) => {
      const running = allInstances(group).flatMap((instance) => (hasRun(instance) && instance.launched) || []);
      const definitions = new Set(group.inUse ? [group.definition, ...running] : running);
      const names = new Set([...definitions].flatMap(({ spec }) => spec.dependsOn));
      return [group.name, [...names].filter((name) => fleet.positions.has(name))];
    }),
  );
  // One config has no cycle, but two can have one between them. The earlier config's edge gives way.
  const dependenciesOf = (name: string): string[] => needs.get(name) ?? [];
  for (let cycle = findCycle(needs.keys(), dependenciesOf); cycle; cycle = findCycle(needs.keys(), dependenciesOf)) {
    const edges = cycle.slice(1).map((to, position) => ({ from: cycle?.[position] ?? '', to }));
    const { from = '', to } =
      edges.find((edge) => !draft.group(edge.from).definition.spec.dependsOn.includes(edge.to)) ?? edges[0] ?? {};
    needs.set(
      from,
      dependenciesOf(from).filter((name) => name !== to),
    );
  }
  const neededBy = new Map(fleet.groups.map(({ name }) => [name, [] as string[]]));
  for (const [name, dependencies] of needs) for (const dependency of dependencies) neededBy.get(dependency)?.push(name);
  for (const { name, order } of fleet.groups) {
    const next = { ...order, needs: dependenciesOf(name), neededBy: neededBy.get(name) ?? [] };
    if (!isEqual(order, next)) draft.touch(name).order = next;
  }
  fleet.hasMigration = fleet.groups.some(({ inUse, definition }) => inUse && definition.spec.isMigration);
}

/** Updates the `order` of each changed group, and marks the dependents and dependencies that this affects as changed too. */
export function propagate(draft: Draft): void {
  const queue = new Set(draft.unsettled.keys());
  for (const name of queue) {
    queue.delete(name);
    const group = draft.group(name);
    const { order } = group;
    if (order.needs.length + order.neededBy.length === 0) continue;
    const next = orderOf(draft, group);
    const down = next.supply !== order.supply || next.progress !== order.progress ? order.neededBy : [];
    const up = next.goesFirst !== order.goesFirst ? order.needs : [];
    if (!isEqual(order, next)) draft.edit(name).order = next;
    for (const neighbour of [...down, ...up]) {
      draft.touch(neighbour);
      queue.add(neighbour);
    }
  }
}

function orderOf(draft: Draft, before: Group): Order {
  const { fleet, clock } = draft;
  const upstream = upstreamOf(fleet, before);
  const awaitedSince = upstream.progress === 'moved' ? null : (before.order.awaitedSince ?? clock.now);
  const group = { ...before, order: { ...before.order, awaitedSince } };
  if (awaitedSince !== null) {
    const limits = allInstances(group).map((one) => (endsByItself(group, one) && patienceEndsAt(group, one)) || 0);
    const at = Math.min(...limits.filter((limit) => limit > clock.now));
    if (at < Infinity) draft.emit({ type: 'remind', event: { type: 'patienceDue', name: group.name }, at });
  }
  const { needs, neededBy } = group.order;
  return {
    ...group.order,
    supply: neededBy.length === 0 ? 'coming' : supplyOf(fleet, group, upstream),
    progress: neededBy.length === 0 ? 'moved' : progressOf(fleet, group, upstream),
    goesFirst:
      needs.length > 0 &&
      (allInstances(group).some((instance) => mustEnd(fleet, group, instance, clock.now)) ||
        (group.holds.length > 0 && (fleet.role.kind === 'stopping' || isPaused(fleet, group))) ||
        isStillNeeded(fleet, group)),
  };
}

/** Dependents may start once one instance is ready, and no other is still in its first start. */
function supplyOf(fleet: Fleet, group: Group, upstream: Upstream): Supply {
  const wanted = group.instances.filter((instance) => instance.wanted && group.inUse);
  if (wanted.length === 0 && group.inUse && group.hasSucceeded) return upstream.supply;
  if (wanted.length === 0) return group.inUse && group.enabled && group.instances.length === 0 ? 'ready' : 'stuck';
  if (group.lock?.state === 'elsewhere' || wanted.every((one) => isHeld(group, one))) return 'ready';
  const { restart } = group.definition.spec;
  // While a deploy runs a one-off again, its earlier success still counts for dependents on the old release.
  const isDone = ({ life, replacement }: Instance): boolean =>
    (life.phase.kind === 'done' && !keepsFailing(life)) ||
    (replacement?.wasFinished === 'done' && replacement.stage !== 'over');
  const serves = (instance: Instance): boolean =>
    isReady(instance.life) || isDone(instance) || (restart === 'always' && hasSucceeded(instance.life));
  const isComing = (instance: Instance): boolean =>
    !isPaused(fleet, group) &&
    !isLockedOut(group) &&
    !isHeld(group, instance) &&
    (!keepsFailing(instance.life) || (isUnreplaced(instance) && !standsStill(fleet, group))) &&
    (upstream.supply !== 'stuck' || instance.life.phase.kind === 'alive');
  const coming = wanted.filter((instance) => !serves(instance) && isComing(instance));
  if (!wanted.some(serves)) return coming.length > 0 ? 'coming' : 'stuck';
  const isOnFirstWay = ({ life }: Instance): boolean =>
    (life.previous === null || !isStarted(life)) && !(life.blocked && standsStill(fleet, group));
  if (coming.some(isOnFirstWay)) return 'coming';
  // A worker that depends on a migration needs the migration's database too.
  return wanted.every(isDone) ? upstream.supply : 'ready';
}

function progressOf(fleet: Fleet, group: Group, upstream: Upstream): Progress {
  if (upstream.progress !== 'moved' || standsStill(fleet, group) || upstream.supply === 'stuck')
    return upstream.progress;
  const isAlive = ({ life }: Instance): boolean => life.phase.kind === 'alive';
  const occupied = occupiedIndexes(group);
  const blocksItsIndex = (extra: Instance): boolean =>
    occupied.has(extra.index) && group.instances[extra.index]?.wanted === true;
  if ([...group.extras.values()].some((extra) => isAlive(extra) && blocksItsIndex(extra))) return 'draining';
  if (!group.rollout) return 'moved';

  const mustStopFirst = (instance: Instance): boolean =>
    instance.replacement?.stage === 'due' &&
    isAlive(instance) &&
    !endsByItself(group, instance) &&
    !mayOverlap(group, instance);
  if (upstream.supply === 'ready' && group.instances.some(mustStopFirst)) return 'draining';
  return group.instances.some(isUnreplaced) ? 'moving' : 'moved';
}

export function mayOverlap(group: Group, instance: Instance): boolean {
  const { spec } = group.definition;
  const { purpose, wasFinished } = instance.replacement ?? {};
  if (spec.replace !== 'start_first' || isInTheWay(group, instance) || isHeld(group, instance)) return false;
  // A release that has failed should stop working at once, but a server's port must not be left unserved for that.
  return purpose !== 'rollback' || (keepsServing(spec) && !wasFinished);
}

/** It is in a rollout, and has no new run that is ready. */
export function isUnreplaced({ replacement }: Instance): boolean {
  return replacement !== null && replacement.stage !== 'trial' && replacement.stage !== 'over';
}

/** The old run of a `start_first` worker stays for its old dependents, also while their rollout stands still. */
export function servesPausedDependents({ deploy, role }: Fleet, group: Group, { index, serial }: Instance): boolean {
  const isRetired = group.extras.has(serial) && group.inUse && group.instances[index]?.wanted === true;
  const isOverlapped = isRetired && group.definition.spec.replace === 'start_first' && group.order.neededBy.length > 0;
  return isOverlapped && (role.kind === 'attending' || (deploy.kind === 'migrating' && role.kind === 'supervising'));
}
