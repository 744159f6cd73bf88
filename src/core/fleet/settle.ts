import { exitCodeFor } from '../describe-exit.ts';
import { isEqual } from '../equal.ts';
import { EXIT } from '../failure.ts';
import { hasSucceeded, keepsFailing } from '../life/condition.ts';
import { finishedAs, isStarted } from '../life/state.ts';
import { labelOf } from '../spec.ts';
import { shutDown } from './commands.ts';
import { advanceDeploy, rollBack } from './deploy.ts';
import type { Draft } from './draft.ts';
import { settleHolds } from './holds.ts';
import { keyOf, send } from './instance.ts';
import { settleJob } from './job.ts';
import { mayRunHere, settleWorkerLock } from './one-host.ts';
import {
  isStillNeeded,
  isUnreplaced,
  occupiedIndexes,
  propagate,
  rewire,
  servesPausedDependents,
  type Upstream,
  upstreamOf,
} from './order.ts';
import {
  allInstances,
  consumerOf,
  findFrom,
  hasRun,
  hasRunOnce,
  isDeploying,
  isOccupied,
  isQueueWell,
  isRelief,
  isRunningMigration,
  isStartedByHand,
  isSwitchedOn,
  outerTroubleOf,
  shouldRun,
  specOf,
  standsStill,
} from './queries.ts';
import { recycle } from './recycle.ts';
import { alertIfUnattended } from './restart-at.ts';
import { advance, closeRollout, enlist, type FailedReplacement, failStuck, halt, judge } from './rollout.ts';
import type { Fleet, Group, Instance, InstanceKey } from './state.ts';
import { isRolling, replacesRuns, report, settleWaits } from './waits.ts';

/** Acts on all changes until none is left. Each round first brings failures and the order up to date, and only then starts or stops runs. */
export function settle(draft: Draft): void {
  do {
    while (draft.unsettled.size > 0) {
      for (const name of draft.unsettled.keys()) takeFailures(draft, name, judge(draft, name));
      propagate(draft);
      const stuck = [...draft.unsettled.keys()].filter((name) => takeFailures(draft, name, failStuck(draft, name)));
      if (stuck.length > 0) continue;
      const round = draft.unsettled;
      draft.unsettled = new Map();
      for (const [name, keys] of round) act(draft, name, keys);
      for (const name of round.keys()) checkEssential(draft, draft.group(name));
      forgetRemoved(draft, [...round.keys()]);
    }
    advanceDeploy(draft);
    if (draft.unsettled.size > 0) continue;
    finishShutdown(draft);
    settleWaits(draft);
  } while (draft.unsettled.size > 0);
}

/** A failure on a deploy's new definition takes the whole deploy back. Any other only halts its own rollout. */
function takeFailures(draft: Draft, name: string, failures: readonly FailedReplacement[]): boolean {
  for (const { purpose, trouble } of failures) {
    const { change, definition } = draft.group(name);
    const isInDeploy = change !== null && isDeploying(draft.fleet);
    const isOnTarget = isInDeploy && isEqual(change.to, definition);
    if (isOnTarget && purpose !== 'rollback') {
      rollBack(draft, trouble);
    } else if (!isInDeploy || purpose !== 'deploy') {
      report(draft, trouble, (wait) => replacesRuns(wait) && wait.scope.has(name));
      if (purpose === 'restart') halt(draft, name);
      if (purpose === 'restart') alertIfUnattended(draft, name, trouble);
    }
    // Otherwise a later deploy has taken over, which may be the fix.
  }
  return failures.length > 0;
}

function act(draft: Draft, name: string, keys: readonly InstanceKey[] | null): void {
  const { fleet } = draft;
  const group = draft.edit(name);
  const upstream = upstreamOf(fleet, group);
  recycle(draft, name);
  advance(draft, name, upstream);

  // Without its lock it must stop, whoever needs it.
  const isNeeded = isStillNeeded(fleet, group) && group.lock?.state !== 'lost';
  const occupied = occupiedIndexes(group);
  for (const key of keys === null || group.job || group.extras.size > 0 ? [...allInstances(group)] : keys) {
    const instance = draft.instance(key);
    if (!instance) continue;
    const blocked =
      occupied.has(instance.index) || !mayRunHere(group, draft.clock.now) || mustWait(fleet, group, instance, upstream);
    const followed = follow(
      draft,
      group,
      instance,
      blocked,
      isNeeded || servesPausedDependents(fleet, group, instance),
    );
    if (!followed.wanted && !hasRun(followed) && group.extras.delete(key.serial)) {
      draft.emit({ type: 'close', key: keyOf(key) });
      draft.touch(name);
    }
  }
  closeRollout(draft, name);
  settleHolds(draft, name);
  if (group.job) settleJob(draft, name);
  else {
    settleWorkerLock(draft, name);
    checkRecovery(draft, group);
  }
}

function mustWait({ role, waits, groups }: Fleet, group: Group, instance: Instance, upstream: Upstream): boolean {
  const { job } = group.definition.spec;
  // The run may have been asked for while the job still allowed overlap.
  const isAhead = (other: Instance): boolean => hasRun(other) || (other.wanted && other.index < instance.index);
  if (job && job.overlap !== 'allow' && !hasRun(instance) && group.instances.some(isAhead)) return true;
  if (group.change?.isEarly && group.definition.spec.isMigration && groups.some(isLeavingMigration)) return true;
  // An attendant starts nothing but what a `run` has asked for.
  if (role.kind === 'attending') return !waits.some(({ serial }) => serial === instance.serial);
  const awaitsRollouts = job !== null || instance.replacement?.stage === 'starting';
  return upstream.supply !== 'ready' || (awaitsRollouts && upstream.progress !== 'moved');
}

/** It was removed or renamed in mid-run. It may finish, and no other may begin beside it. */
function isLeavingMigration(group: Group): boolean {
  return (!group.inUse || group.change?.to === null) && isRunningMigration(group);
}

/** Passes on to the life cycle what is wanted. While `isNeeded`, a dependent is still finishing. */
function follow(draft: Draft, group: Group, before: Instance, blocked: boolean, isNeeded: boolean): Instance {
  let instance = before.life.blocked === blocked ? before : send(draft, before, { type: 'block', blocked });
  const { life } = instance;
  const { fleet } = draft;
  const isServed = (instance.replacement?.stage ?? 'over') === 'over' && hasRunOnce(group, instance);
  if (instance.wanted && isServed && isStartedByHand(group.definition.spec) && group.order.neededBy.length === 0)
    instance = draft.update(instance, { wanted: false });
  const isPausedSlot =
    group.job &&
    fleet.pausedAt !== null &&
    !hasRun(instance) &&
    !fleet.waits.some(({ serial }) => serial === instance.serial);
  if (shouldRun(fleet, group, instance) && !isPausedSlot) {
    if (isStarted(life)) return instance;
    // What is started during a deploy is on trial like the others.
    const joins =
      group.change && !group.job && isDeploying(fleet) && !standsStill(fleet, group) && !isUnreplaced(instance);
    if (joins) enlist(draft, instance, { purpose: 'deploy' });
    return send(draft, instance, { type: 'start' });
  }
  // A job's run that is called off is not made up for later.
  if (group.job && instance.wanted) instance = draft.update(instance, { wanted: false });
  // In a shutdown, one that crashes comes back for as long as it is needed.
  const comesBack =
    instance.wanted && group.inUse && life.previous !== null && group.definition.spec.restart === 'always';
  const mayFinish = instance.wanted && isRunningMigration(group) && fleet.role.kind !== 'stopping';
  const mustGoOn = mayFinish || (isNeeded && (life.phase.kind === 'alive' || comesBack));
  // A one-off stays finished through a shutdown or a removal, either of which may be undone.
  const staysFinished =
    !group.job && (finishedAs(life) !== null || (fleet.pausedAt !== null && isFinishing(group, instance)));
  if (isStarted(life) && !mustGoOn && !staysFinished) instance = send(draft, instance, { type: 'stop' });
  return instance;
}

/** A one-off has exited by itself, and what it left behind is ending. A stop would make it run again. */
function isFinishing(group: Group, instance: Instance): boolean {
  const { phase } = instance.life;
  const hasExited = phase.kind === 'ending' && phase.cause === null && phase.exit !== null;
  return hasExited && instance.wanted && specOf(group, instance).restart !== 'always';
}

function checkRecovery(draft: Draft, group: Group): void {
  const { fleet } = draft;
  if (group.incidents.open.length === 0 || !isSwitchedOn(fleet, group) || outerTroubleOf(fleet, group)) return;
  const isWell = (instance: Instance): boolean => {
    if (group.lock?.state === 'elsewhere') return true;
    const { failures, phase } = instance.life;
    if (failures > 0 || keepsFailing(instance.life)) return false;
    if (group.incidents.open.includes('queue_failing') && group.definition.spec.queue) {
      const isConsuming = isQueueWell(draft.fleet, group.name) && consumerOf(draft.fleet, instance)?.kind === 'well';
      return isConsuming && phase.kind === 'alive' && phase.run.stable;
    }
    // A rollback leaves a one-off done, though its last run has failed.
    if (hasSucceeded(instance.life) || phase.kind === 'done') return true;
    return phase.kind === 'alive' && phase.run.ready && (phase.run.passedHealth || !specOf(group, instance).health);
  };
  const wanted = [
    ...group.instances.filter((instance) => instance.wanted),
    ...[...group.extras.values()].filter(isRelief),
  ];
  const hasScaledToNothing = group.instances.length === 0 && fleet.backlogs.has(group.name);
  const news = group.change && 'cause' in fleet.deploy ? 'is back on its previous definition' : 'has recovered';
  if ((wanted.length > 0 || hasScaledToNothing) && wanted.every(isWell))
    draft.alert(group.name, 'recovered', `${group.name} ${news}`);
}

function checkEssential(draft: Draft, group: Group): void {
  const { fleet } = draft;
  if (!group.definition.spec.essential || !group.inUse || fleet.role.kind !== 'supervising') return;
  // A replacement that fails is rolled back or halted, and does not stop the supervisor.
  if (isRolling(fleet, group) || (group.change && fleet.deploy.kind !== 'held') || draft.unsettled.has(group.name))
    return;
  const ended = group.instances.find(({ life }) => finishedAs(life));
  if (!ended?.lastExit) return;
  // Deliberate, or the watchdog would run it again every minute.
  const cause = `${labelOf(group.name, ended.index)} is essential, and has ended`;
  shutDown(draft, cause, true, exitCodeFor(ended.lastExit));
}

function forgetRemoved(draft: Draft, names: readonly string[]): void {
  const isGone = (group: Group): boolean => !group.inUse && !group.change && !group.lock && !isOccupied(group);
  const gone = new Set(names.map((name) => draft.group(name)).filter(isGone));
  if (gone.size === 0) return;
  for (const group of gone) {
    draft.unsettled.delete(group.name);
    for (const instance of allInstances(group)) draft.emit({ type: 'close', key: keyOf(instance) });
  }
  draft.setGroups(draft.fleet.groups.filter((group) => !gone.has(group)));
  rewire(draft);
}

function finishShutdown(draft: Draft): void {
  const { fleet } = draft;
  const { role } = fleet;
  if (role.kind !== 'stopping') return;
  const isBusy = (group: Group): boolean => Boolean(group.lock) || isOccupied(group);
  const cursor = findFrom(fleet.groups, fleet.cursor, isBusy);
  fleet.cursor = Math.max(0, cursor);
  if (cursor >= 0) return;
  fleet.role = { kind: 'stopped' };
  draft.emit({ type: 'exit', exitCode: role.exitCode ?? (role.hasKilled ? EXIT.failed : EXIT.done) });
}
