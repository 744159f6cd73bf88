import { labelOf } from '../spec.ts';
import { listSome } from '../text.ts';
import { formatDuration } from '../units.ts';
import type { Draft } from './draft.ts';
import type { Answer } from './events.ts';
import { isUnreplaced } from './order.ts';
import { isHeld, startOfLastRun } from './queries.ts';
import { enlist } from './rollout.ts';
import type { Fleet, Group, Instance, Saves } from './state.ts';

/** A change this soon after a worker's start, or after the change before, may be the worker's own writing. */
const ECHO_MS = 5000;
/** This many of those in a row look like a loop. */
const LOOP = 10;
const MOST_PATHS = 20;

/** Restarts the instances that were started before a burst of saves, unless the worker seems to make them itself. */
export function takeSaves(draft: Draft, { name, paths, at }: Extract<Answer, { type: 'saved' }>): void {
  const group = draft.group(name);
  const { now } = draft.clock;
  const outdated = group.instances.filter((one) => one.wanted && (startOfLastRun(one) ?? at) < at);
  if (!group.definition.spec.watch || !group.inUse || draft.fleet.role.kind !== 'supervising' || outdated.length === 0)
    return;
  for (const instance of outdated) draft.update(instance, { outdatedMark: instance.mark });

  const before = draft.fleet.saves.get(name);
  const isEcho = before !== undefined && at - Math.max(before.at, lastStartOf(group)) < ECHO_MS;
  const streak = isEcho ? before.streak + 1 : 1;
  const isWithheld = isEcho && streak >= LOOP && paths.every((path) => before.paths.includes(path));
  // Someone who saves fast gets a restart once they pause. If that start changes the file again, the worker writes it.
  const isOwed = isWithheld && !before.isTested;
  const known = [...new Set([...paths, ...(isEcho ? before.paths : [])])].slice(0, MOST_PATHS);
  remember(draft, name, { paths: known, at: now, streak, isWithheld, isOwed, isTested: false });

  if (!isWithheld) restart(draft, name, paths);
  else if (isOwed) draft.emit({ type: 'remind', event: { type: 'quietDue', name }, at: now + ECHO_MS });
  if (isWithheld ? !before.isWithheld || !isOwed : streak === LOOP + 1) {
    const outlook = isOwed ? `; it is restarted after ${formatDuration(ECHO_MS)} without a change` : '';
    draft.note(name, `${name} ${describeLoop(paths)}${outlook}`);
  }
}

/** Gives the restart that `takeSaves` has put off. */
export function takeQuiet(draft: Draft, name: string): void {
  const saves = draft.fleet.saves.get(name);
  if (!saves?.isOwed || draft.clock.now < saves.at + ECHO_MS || draft.fleet.role.kind !== 'supervising') return;
  remember(draft, name, { ...saves, isOwed: false, isTested: true });
  restart(draft, name, saves.paths);
}

export function takeWatcherReport(draft: Draft, { name, watch, trouble }: Extract<Answer, { type: 'watching' }>): void {
  const before = draft.fleet.watchers.get(name)?.trouble ?? null;
  draft.fleet.watchers = new Map(draft.fleet.watchers).set(name, { watch, trouble });
  if (trouble !== before) draft.note(name, `${name} ${trouble ?? 'has all of its files watched again'}`);
  draft.touch(name);
}

/** Why an instance still runs code from before the last save, with no replacement on its way. */
export function whyOutdated(fleet: Fleet, group: Group, instance: Instance): string | null {
  const { life, mark, outdatedMark, name, index } = instance;
  const isLeft = life.phase.kind === 'alive' && mark === outdatedMark && instance.wanted && !isUnreplaced(instance);
  if (!isLeft || !group.definition.spec.watch) return null;
  const saves = fleet.saves.get(name);
  if (saves?.isWithheld && !saves.isTested) return describeLoop(saves.paths);
  return `runs the code from before the last save, as the new code failed; see "why ${labelOf(name, index)}"`;
}

function restart(draft: Draft, name: string, paths: readonly string[]): void {
  const group = draft.group(name);
  // One whose turn in a rollout is yet to come gets the new code by that.
  const instances = group.instances.filter(
    (one) => one.mark === one.outdatedMark && one.wanted && !isHeld(group, one) && one.replacement?.stage !== 'due',
  );
  if (instances.length === 0 || !group.definition.spec.watch) return;
  if (draft.fleet.pausedAt === null) draft.note(name, `${name} is restarted, as ${listSome(paths, 3)} changed`);
  for (const instance of instances) enlist(draft, instance, { purpose: 'restart' });
  draft.save('now');
}

function describeLoop([latest]: readonly string[]): string {
  return `seems to write ${latest} itself, and would restart in a loop; if so, add that to "ignore"`;
}

function lastStartOf({ instances }: Group): number {
  return instances.reduce((latest, instance) => Math.max(latest, startOfLastRun(instance) ?? 0), 0);
}

function remember({ fleet }: Draft, name: string, saves: Saves): void {
  fleet.saves = new Map(fleet.saves).set(name, saves);
}
