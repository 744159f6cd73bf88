import { isEqual } from '../equal.ts';
import { finishedAs, runOf } from '../life/state.ts';
import { labelOf, type Spec } from '../spec.ts';
import type { Trouble } from '../status.ts';
import type { ConsumerHealth, Fleet, Group, Instance, InstanceKey } from './state.ts';

export function groupOf({ groups, positions }: Fleet, name: string): Group | undefined {
  return groups[positions.get(name) ?? -1];
}

export function instanceOf(group: Group | undefined, { index, serial }: InstanceKey): Instance | undefined {
  const seated = group?.instances[index];
  return seated?.serial === serial ? seated : group?.extras.get(serial);
}

export function allInstances({ instances, extras }: Group): readonly Instance[] {
  return extras.size === 0 ? instances : [...instances, ...extras.values()];
}

export function hasRun({ life }: Instance): boolean {
  return runOf(life) !== null;
}

export function startOfLastRun({ life }: Instance): number | null {
  return runOf(life)?.startedAt ?? (life.previous && life.previous.at - life.previous.uptimeMs);
}

/** Of the extras: it is to take the place of a server that has passed a limit. Other successors belong to a rollout. */
export function isRelief({ wanted, replacement }: Instance): boolean {
  return wanted && replacement === null;
}

/** Its main process has not ended. */
export function isLiving({ life: { phase } }: Instance): boolean {
  return phase.kind === 'alive' || (phase.kind === 'ending' && phase.exit === null);
}

/** A run keeps the settings that it was started with until it is replaced. */
export function specOf(group: Group, instance: Instance): Spec {
  return ((hasRun(instance) && instance.launched) || group.definition).spec;
}

export function consumerOf({ queues }: Fleet, { name, mark, life }: Instance): ConsumerHealth | undefined {
  return life.phase.kind === 'alive' && mark !== null ? queues.get(name)?.consumers.get(mark) : undefined;
}

/** Why a queue worker's instance gets no work done, though it runs. */
export function consumerTrouble(fleet: Fleet, instance: Instance): Trouble | null {
  const health = consumerOf(fleet, instance);
  return health?.kind === 'failing'
    ? { label: labelOf(instance.name, instance.index), text: health.text, output: [] }
    : null;
}

export function isSwitchedOn({ pausedAt }: Fleet, { inUse, enabled, instances }: Group): boolean {
  return inUse && pausedAt === null && (enabled || instances.some(({ wanted }) => wanted));
}

export function readsBacklog(fleet: Fleet, group: Group): boolean {
  return group.definition.spec.backlog !== null && fleet.role.kind === 'supervising' && isSwitchedOn(fleet, group);
}

/** Why a worker's saves may go unseen. Undefined until its files are watched. */
export function watchTroubleOf(fleet: Fleet, group: Group): string | null | undefined {
  const { watch } = group.definition.spec;
  if (!watch || fleet.role.kind !== 'supervising' || !isSwitchedOn(fleet, group)) return null;
  const watcher = fleet.watchers.get(group.name);
  return isEqual(watcher?.watch, watch) ? watcher?.trouble : undefined;
}

/** Why a worker is failing, though none of its runs is: its backlog, its lock or its files cannot be followed. */
export function outerTroubleOf(fleet: Fleet, group: Group): string | null {
  const reading = readsBacklog(fleet, group) ? fleet.backlogs.get(group.name) : null;
  return (group.lock?.trouble ?? reading?.trouble)?.text ?? watchTroubleOf(fleet, group) ?? null;
}

/** A `one_host` worker that has asked for its lock, and not got it. */
export function isLockedOut({ job, lock }: Group): boolean {
  return !job && (lock?.state === 'elsewhere' || (lock?.state === 'asked' && Boolean(lock.trouble)));
}

/** Whether `pause` keeps its workers from running. */
export function isPaused({ pausedAt, deploy }: Fleet, { name }: Group): boolean {
  return pausedAt !== null && !(deploy.kind === 'migrating' && deploy.needed?.includes(name));
}

/** Why a queue worker is failing as a whole: it does not keep up. */
export function overdueOf(fleet: Fleet, group: Group): string | null {
  const text = fleet.queues.get(group.name)?.overdue?.text;
  return text && group.definition.spec.queue?.maxWaitMs && isSwitchedOn(fleet, group) ? `is behind: ${text}` : null;
}

/** Nothing is wrong with its Redis or its backlog. Its consumers may still be failing. */
export function isQueueWell({ queues }: Fleet, name: string): boolean {
  const health = queues.get(name);
  return health?.troubledSince === null && health.overdue === null;
}

export function isHeld({ job, holds }: Group, { index }: Pick<Instance, 'index'>): boolean {
  return !job && holds.some((hold) => hold.index === index);
}

/** A process of it may be alive. */
export function isOccupied(group: Group): boolean {
  return group.holds.length > 0 || allInstances(group).some(hasRun);
}

/** A pause lets a job's run end by itself, and `run` begin one. */
export function shouldRun(fleet: Fleet, group: Group, instance: Instance): boolean {
  const { kind } = fleet.role;
  const isBarred = !group.job && (isPaused(fleet, group) || group.lock?.state === 'lost' || isHeld(group, instance));
  return instance.wanted && group.inUse && !isBarred && (kind === 'supervising' || kind === 'attending');
}

/** A one-off that has had its run. A worker that was given up is none. */
export function hasRunOnce({ definition }: Group, { life }: Instance): boolean {
  return finishedAs(life) === 'done' || (finishedAs(life) !== null && definition.spec.restart === 'never');
}

/** As a one-off, it runs only when someone names it: not again for a deploy or after a reboot. */
export function isStartedByHand({ autostart, isMigration, essential }: Spec): boolean {
  return !autostart && !isMigration && !essential;
}

export function isRunningMigration({ definition, instances }: Group): boolean {
  return definition.spec.ready.kind === 'exit' && instances.some(hasRun);
}

export function isDeploying({ deploy }: Fleet): boolean {
  return deploy.kind === 'migrating' || deploy.kind === 'rolling';
}

/** Rollouts stand still in a pause and, but for the migrations, while those run. */
export function standsStill(fleet: Fleet, group: Group): boolean {
  const awaitsMigration = fleet.deploy.kind === 'migrating' && !group.change?.isEarly;
  return fleet.role.kind !== 'supervising' || awaitsMigration || isPaused(fleet, group);
}

/** The first item that fits, looking from `cursor` on and then from the start; -1 if none does. */
export function findFrom<Item>(items: readonly Item[], cursor: number, fits: (item: Item) => boolean): number {
  for (let offset = 0; offset < items.length; offset += 1) {
    const position = (cursor + offset) % items.length;
    if (fits(items[position] as Item)) return position;
  }
  return -1;
}
