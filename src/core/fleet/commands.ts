import type { Definition } from '../definition.ts';
import { isEqual } from '../equal.ts';
import { EXIT, Failure } from '../failure.ts';
import { isOneOff, type Target } from '../spec.ts';
import type { PlanEntry } from '../status.ts';
import { adoptDefinition, define, deploy, deployConfig, planOf, targetOf } from './deploy.ts';
import type { Draft } from './draft.ts';
import type { Activation, Command } from './events.ts';
import { fit, instancesOf, want, whole, withStoppedDependencies } from './group.ts';
import { stopHolds, takeHold } from './holds.ts';
import { hurry, kill, send } from './instance.ts';
import { beginRun, planSchedule } from './job.ts';
import { rewire } from './order.ts';
import { overrideCount, setPaused } from './overrides.ts';
import { allInstances, groupOf, hasRun, hasRunOnce, isDeploying, isLiving, isOccupied } from './queries.ts';
import { enlist } from './rollout.ts';
import { type Fleet, type Instance, newGroup } from './state.ts';
import { addWait } from './waits.ts';

type CommandOf<Type> = Command & { readonly type: Type };

/** A slot that fell in a crash or an upgrade still runs. This covers a hung supervisor that the watchdog replaces. */
const OUTAGE_MS = 300_000;

/** Throws a Failure for a command that cannot be taken, which leaves the fleet as it was. */
export function takeCommand(draft: Draft, command: Command): void {
  switch (command.type) {
    case 'activate':
      activate(draft, command);
      break;
    case 'start':
      start(draft, command);
      return;
    case 'stop':
      want(draft, command.targets, false);
      draft.save('now');
      addWait(draft, command, 'stop', command.targets);
      stopHolds(draft, command.targets, command.force);
      for (const target of command.targets)
        for (const instance of chosen(draft.fleet, [target]))
          if (!hasRun(instance)) send(draft, instance, { type: 'stop' });
          else if (command.force) kill(draft, instance);
          // A running job is signalled at once only if it was named. A pattern or `all` lets it finish.
          else if (!target.isMatched) hurry(draft, instance);
      return;
    case 'shutdown':
      shutDown(draft, command.cause, command.isDeliberate, null);
      addWait(draft, command, 'shutdown', everything(draft.fleet), namesWithRuns(draft.fleet));
      if (command.force || command.isUrgent) stopHolds(draft, everything(draft.fleet), command.force);
      for (const instance of command.force || command.isUrgent ? draft.fleet.groups.flatMap(allInstances) : [])
        (command.force ? kill : hurry)(draft, instance);
      return;
    case 'restart':
      restart(draft, command);
      return;
    case 'reload':
    case 'apply':
      reload(draft, command);
      return;
    case 'scale':
      assertInUse(draft.fleet, [whole(command)]);
      overrideCount(draft, command);
      return;
    case 'pause':
      assertSupervising(draft.fleet);
      setPaused(draft, command);
      return;
    case 'pauseJob':
      assertInUse(draft.fleet, [whole(command)]);
      if (!draft.group(command.name).job) throw new Failure(`${command.name} is a worker, not a job`, EXIT.usage);
      draft.touch(command.name).enabled = false;
      planSchedule(draft, command.name);
      draft.save('now');
      break;
    case 'run':
      run(draft, command);
      return;
    case 'hold':
      hold(draft, command);
      break;
    case 'resume':
      draft.fleet.waits = [...draft.fleet.waits, { ...command.wait, request: command.request }];
      return;
    case 'interrupt':
      for (const instance of chosen(draft.fleet, [whole(command)]).filter(({ serial }) => serial === command.serial)) {
        (command.force ? kill : hurry)(draft, draft.update(instance, { wanted: false }));
      }
  }
  draft.emit({ type: 'reply', request: command.request, outcome: { troubles: [] } });
}

/** Whether a start begins anew, or carries on with what was wanted when the last supervisor died. */
export function isFreshStart(
  { role }: Fleet,
  { mode, wasStoppedOnPurpose }: Pick<Activation, 'mode' | 'wasStoppedOnPurpose'>,
): boolean {
  return mode === 'start' && role.kind === 'attending' && (role.found === 'stopped' || wasStoppedOnPurpose);
}

function activate(draft: Draft, activation: Activation): void {
  const { fleet, clock } = draft;
  const { definitions, targets } = activation;
  if (fleet.role.kind !== 'attending') throw new Failure('the supervisor has already started');
  const isFresh = isFreshStart(fleet, activation);
  const beginsAgain = isFresh || fleet.role.found !== 'left';
  fleet.role = { kind: 'supervising', since: clock.wall, owedMs: beginsAgain ? 0 : OUTAGE_MS, seenAt: clock.wall };
  // `stop` and `start` end a pause. A reboot, which stops the supervisor by SIGTERM, does not.
  if (isFresh && activation.wasStoppedOnPurpose) fleet.pausedAt = null;
  draft.emit({ type: 'markStopped', stopped: false });
  draft.save('now');

  const isEmpty = !fleet.groups.some((group) => allInstances(group).some(isLiving));
  const isAsBefore = (part: 'spec' | 'folders'): boolean =>
    fleet.groups.filter(targetOf).length === definitions.length &&
    definitions.every((to) => {
      const group = groupOf(fleet, to.spec.name);
      return group && isEqual(targetOf(group)?.[part], to[part]);
    });
  // A deploy that was in progress or held carries on, unless something newer has come.
  const isNewer = !isAsBefore('spec') || (isEmpty && !isAsBefore('folders'));
  // A release that has come meanwhile must be migrated before any of it runs, as in any deploy.
  const mustMigrate = !isAsBefore('folders') && fleet.groups.some(({ hasSucceeded }) => hasSucceeded);
  if (isFresh || (isEmpty && !mustMigrate && (fleet.deploy.kind === 'steady' || isNewer))) define(draft, definitions);
  else if (isNewer) deployConfig(draft, definitions);
  else for (const to of definitions) refresh(draft, to);

  for (const { name } of fleet.groups) {
    const group = draft.touch(name);
    if (isFresh) Object.assign(group, { enabled: false, hasSucceeded: false });
    for (const instance of group.job ? [] : group.instances) {
      const { life } = isFresh
        ? draft.update(instance, { wanted: false, life: { ...instance.life, restarts: 0, crashes: 0 } })
        : instance;
      // After a reboot, one-offs run again. A migration must not, while the schema may be newer than its release.
      const isKept = group.definition.spec.isMigration && fleet.deploy.kind !== 'steady' && life.phase.kind === 'done';
      if (beginsAgain && !isLiving(instance) && !isKept) send(draft, instance, { type: 'stop' });
    }
    for (const instance of allInstances(group)) draft.changed.set(instance.serial, instance);
  }
  const automatic = fleet.groups
    .filter(({ inUse, definition }) => isFresh && inUse && definition.spec.autostart)
    .map(whole);
  want(draft, withStoppedDependencies(fleet, targets.length > 0 ? toStart(fleet, targets) : automatic), true);
  for (const { name } of fleet.groups) fit(draft, name);
}

/** Takes the environment of the new start, and leaves the release to the next deploy. */
function refresh(draft: Draft, { spec, inherited }: Definition): void {
  const group = draft.edit(spec.name);
  if (!group.change) group.definition = { ...group.definition, spec, inherited };
}

export function shutDown(draft: Draft, cause: string, isDeliberate: boolean, exitCode: number | null): void {
  const { fleet } = draft;
  if (isDeliberate) draft.emit({ type: 'markStopped', stopped: true });
  if (fleet.role.kind === 'stopping' || fleet.role.kind === 'stopped') return;
  fleet.role = { kind: 'stopping', exitCode, hasKilled: false };
  draft.note(null, `stopping: ${cause}`);
  for (const { name } of fleet.groups) draft.touch(name);
}

function start(draft: Draft, command: CommandOf<'start'>): void {
  const { fleet } = draft;
  if (command.targets.length === 0) {
    addWait(draft, command, 'start', everything(fleet));
    return;
  }
  const asked = toStart(fleet, command.targets);
  assertInUse(fleet, asked);
  assertNotPaused(fleet);
  if (asked.length === 0) throw new Failure('nothing was started: a one-off runs again only by its full name');
  const targets = withStoppedDependencies(fleet, asked);
  want(draft, targets, true);
  draft.save('now');
  // Starting a job by name clears its missed slots.
  for (const { name } of asked) {
    const group = draft.edit(name);
    group.job &&= { ...group.job, unserved: null };
  }
  // One that has given up, finished, or is waiting out a delay starts afresh.
  for (const instance of chosen(fleet, targets))
    if (!draft.group(instance.name).job && !hasRun(instance)) send(draft, instance, { type: 'stop' });
  addWait(draft, command, 'start', targets);
}

/** A pattern never runs a one-off again, nor one that is meant to be started by hand. */
function toStart(fleet: Fleet, targets: readonly Target[]): Target[] {
  return targets.filter(({ name, isMatched }) => {
    const group = groupOf(fleet, name);
    if (!isMatched || !group) return !isMatched;
    if (group.job) return group.inUse;
    const { spec } = group.definition;
    return (
      group.inUse && !(isOneOff(spec) && !spec.autostart) && !group.instances.some((one) => hasRunOnce(group, one))
    );
  });
}

function restart(draft: Draft, command: CommandOf<'restart'>): void {
  const { fleet } = draft;
  // A pattern chooses among what a restart without names would take.
  const named = command.targets.filter(({ isMatched }) => !isMatched);
  const isNamed = ({ name }: Instance): boolean => named.some((target) => target.name === name);
  assertInUse(fleet, named);
  assertNotPaused(fleet);
  const job = named.find(({ name }) => draft.group(name).job);
  if (job) throw new Failure(`${job.name} is a job. "tsup-ervisor run ${job.name}" runs it now.`, EXIT.usage);
  const targets = (command.targets.length > 0 ? command.targets : everything(fleet)).filter(
    ({ name }) => draft.group(name).inUse,
  );
  // Naming a stopped worker starts it, and naming a one-off that has run runs it again.
  if (named.length > 0) want(draft, withStoppedDependencies(fleet, named), true);
  const isSpared = (instance: Instance): boolean =>
    hasRunOnce(draft.group(instance.name), instance) ||
    draft.group(instance.name).definition.spec.ready.kind === 'exit';
  const restarted = chosen(fleet, targets).filter((instance) => {
    const group = draft.group(instance.name);
    return (
      instance.wanted && !group.job && !group.extras.has(instance.serial) && (isNamed(instance) || !isSpared(instance))
    );
  });
  for (const instance of restarted) enlist(draft, instance, { purpose: 'restart' });
  draft.save('now');

  // Where a symlink has moved, this is a deploy: it migrates first, and can go back.
  const moved = command.resolved.filter(
    ({ spec, folders }) => !isEqual(draft.group(spec.name).definition.folders, folders),
  );
  const names = new Set(targets.map(({ name }) => name));
  if (fleet.deploy.kind === 'steady' && moved.some(({ spec }) => names.has(spec.name))) {
    const included = moved.filter(({ spec }) => names.has(spec.name) || spec.isMigration);
    deploy(draft, new Map(included.map((to) => [to.spec.name, to])), false);
  }
  addWait(draft, command, 'restart', targets, [...new Set(restarted.map(({ name }) => name))]);
}

function reload(draft: Draft, command: CommandOf<'reload' | 'apply'>): void {
  const { fleet } = draft;
  assertSupervising(fleet);
  const plan = planOf(fleet, command.definitions).filter(({ action }) => action !== 'untouched');
  // A migration that has failed at the caller's own start is not tried a second time.
  const since = command.hasStarted && fleet.role.kind === 'supervising' ? fleet.role.since : Number.POSITIVE_INFINITY;
  const hasJustFailed = ({ name, action }: PlanEntry): boolean =>
    action === 'retried' && draft.group(name).instances.some(({ lastExit }) => Date.parse(lastExit?.at ?? '') >= since);
  const isSettled = plan.length > 0 && plan.every(hasJustFailed);
  const changes = isSettled ? [] : plan;
  for (const { name, action, differences } of changes)
    draft.note(null, [`reload: ${name} ${action}`, differences.join(', ')].filter(Boolean).join(': '));
  if (!isSettled) deployConfig(draft, command.definitions);
  const retried = fleet.groups.filter(({ change, definition }) => change?.isEarly && definition.spec.isMigration);
  const affected = new Set([...changes, ...retried].map(({ name }) => name));
  const involved = fleet.groups.filter(({ change, rollout }) => change || rollout).map(whole);
  addWait(draft, command, command.type, involved, [...affected]);
}

function run(draft: Draft, command: CommandOf<'run'>): void {
  const { fleet } = draft;
  const { name, borrowed } = command;
  const known = groupOf(fleet, name);
  // Workers stay as the last supervisor had them, and so does a job that a deploy holds.
  const mayBorrow =
    fleet.role.kind === 'attending' && !known?.change && (!known || known.job || !allInstances(known).some(hasRun));
  const isUnmigrated = fleet.hasMigration && known?.inUse && known.definition.release !== borrowed?.release;
  if (borrowed?.spec.job && mayBorrow && !isUnmigrated) borrow(draft, borrowed);
  if (!groupOf(fleet, name)?.definition.spec.job)
    throw new Failure(`${name} is a worker, not a job. Did you mean "tsup-ervisor start ${name}"?`, EXIT.usage);
  assertDeployed(fleet, name);
  // A run that the last supervisor never got to begin makes way for this one.
  for (const instance of fleet.role.kind === 'attending' ? draft.group(name).instances : [])
    if (instance.life.blocked && !hasRun(instance)) draft.update(instance, { wanted: false });
  addWait(draft, command, 'run', [whole(command)]);
  beginRun(draft, name, command.request, command.args);
}

function hold(draft: Draft, command: CommandOf<'hold'>): void {
  const { role } = draft.fleet;
  const { name, borrowed, isRepeat } = command;
  const mayBorrow = role.kind === 'attending' && (role.found === 'stopped' || !groupOf(draft.fleet, name));
  if (borrowed && mayBorrow && !isRepeat) borrow(draft, borrowed);
  assertDeployed(draft.fleet, name);
  takeHold(draft, command);
}

/** With no supervisor running, `run` and `exec` use the definition from the caller's config file. */
function borrow(draft: Draft, definition: Definition): void {
  const { name } = definition.spec;
  if (!groupOf(draft.fleet, name)) draft.setGroups([...draft.fleet.groups, newGroup(definition)]);
  adoptDefinition(draft, name, definition);
  rewire(draft);
}

export function assertSupervising({ role }: Fleet): void {
  if (role.kind === 'attending')
    throw new Failure('the supervisor is not running. Start it with "tsup-ervisor start -d".', EXIT.notRunning);
  if (role.kind !== 'supervising') throw new Failure('the supervisor is stopping. Try again when it has finished.');
}

function assertNotPaused({ pausedAt }: Fleet): void {
  if (pausedAt !== null) throw new Failure('all workers and jobs are paused. "tsup-ervisor resume" brings them back.');
}

function assertInUse(fleet: Fleet, targets: readonly Target[]): void {
  assertSupervising(fleet);
  for (const { name } of targets) assertDeployed(fleet, name);
}

export function assertDeployed(fleet: Fleet, name: string): void {
  const group = groupOf(fleet, name);
  if (group?.inUse) return;
  const cause = !group?.change?.to
    ? 'it is being removed'
    : isDeploying(fleet)
      ? 'its deploy is still migrating'
      : 'the deploy that added it was rolled back';
  throw new Failure(`${name} cannot be started: ${cause}. See "tsup-ervisor status".`);
}

function chosen(fleet: Fleet, targets: readonly Target[]): Instance[] {
  return targets.flatMap(({ name, instance }) => {
    const group = groupOf(fleet, name);
    return group ? instancesOf(group, instance) : [];
  });
}

function namesWithRuns({ groups }: Fleet): string[] {
  return groups.flatMap((group) => (isOccupied(group) ? group.name : []));
}

function everything({ groups }: Fleet): Target[] {
  return groups.map(whole);
}
