import { labelOf } from '../spec.ts';
import { listSome } from '../text.ts';
import { formatDuration } from '../units.ts';
import { adoptDefinition } from './deploy.ts';
import type { Draft } from './draft.ts';
import type { Answer } from './events.ts';
import { isUnreplaced, rewire } from './order.ts';
import { isHeld, startOfLastRun } from './queries.ts';
import { enlist } from './rollout.ts';
import type { Fleet, Group, Instance, Saves } from './state.ts';

/** A change this soon after a worker's start, or after the change before, may be the worker's own writing. */
const ECHO_MS = 5000;
/** This many of those in a row look like a loop. */
const LOOP = 10;
/** Of earlier bursts, this many files are remembered, besides those that look like a loop. */
const MOST_PATHS = 100;

/** Restarts the instances that were started before a burst of saves, unless the worker seems to make them all itself. */
export function takeSaves(draft: Draft, { name, paths, at, definition }: Extract<Answer, { type: 'saved' }>): void {
  const { inUse, change } = draft.group(name);
  if (!draft.group(name).definition.spec.watch || !inUse || draft.fleet.role.kind !== 'supervising') return;
  if (definition && !change) {
    adoptDefinition(draft, name, definition);
    rewire(draft);
    draft.save('now');
  }
  const group = draft.group(name);
  // A run that began after the save of an env file still has the values from before it.
  const until = definition ? Number.POSITIVE_INFINITY : at;
  const outdated = group.instances.filter((one) => one.wanted && (startOfLastRun(one) ?? until) < until);
  if (outdated.length === 0) return;
  for (const instance of outdated) draft.update(instance, { outdatedMark: instance.mark });

  const earlier = new Map(draft.fleet.saves.get(name)?.map((file) => [file.path, file]));
  const startedAt = lastStartOf(group);
  const files = paths.map((path): Saves => {
    const before = earlier.get(path);
    earlier.delete(path);
    const isEcho = before !== undefined && at - Math.max(before.at, startedAt) < ECHO_MS;
    const streak = isEcho ? before.streak + 1 : 1;
    // Someone who saves fast gets a restart once they pause. If that start changes the file again, the worker writes it.
    const stage = streak < LOOP ? 'followed' : before?.stage === 'tested' || before?.stage === 'own' ? 'own' : 'owed';
    const outlook = stage === 'owed' ? `; it is restarted after ${formatDuration(ECHO_MS)} without a change` : '';
    if (stage !== 'followed' && stage !== before?.stage) draft.note(name, `${name} ${describeLoop(path)}${outlook}`);
    return { path, at: draft.clock.now, streak, stage };
  });
  const kept = [...earlier.values()].filter(({ stage }, index) => stage !== 'followed' || index < MOST_PATHS);
  remember(draft, name, [...files, ...kept]);
  restart(
    draft,
    name,
    files.filter(({ stage }) => stage === 'followed'),
  );
}

/** Gives the restart that `takeSaves` has put off. */
export function takeQuiet(draft: Draft, name: string): void {
  if (draft.fleet.role.kind !== 'supervising') return;
  const files = draft.fleet.saves.get(name) ?? [];
  const isQuiet = ({ stage, at }: Saves): boolean => stage === 'owed' && draft.clock.now >= at + ECHO_MS;
  remember(
    draft,
    name,
    files.map((file) => (isQuiet(file) ? { ...file, stage: 'tested' } : file)),
  );
  restart(draft, name, files.filter(isQuiet));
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
  const files = fleet.saves.get(name) ?? [];
  const withheld = files.find(({ stage, at }) => (stage === 'owed' || stage === 'own') && at === files[0]?.at);
  if (withheld) return describeLoop(withheld.path);
  return `runs the code from before the last save, as the new code failed; see "why ${labelOf(name, index)}"`;
}

function restart(draft: Draft, name: string, files: readonly Saves[]): void {
  const paths = files.map(({ path }) => path);
  const group = draft.group(name);
  // One whose turn in a rollout is yet to come gets the new code by that.
  const instances = group.instances.filter(
    (one) => one.mark === one.outdatedMark && one.wanted && !isHeld(group, one) && one.replacement?.stage !== 'due',
  );
  if (paths.length === 0 || instances.length === 0 || !group.definition.spec.watch) return;
  if (draft.fleet.pausedAt === null) draft.note(name, `${name} is restarted, as ${listSome(paths, 3)} changed`);
  for (const instance of instances) enlist(draft, instance, { purpose: 'restart' });
  draft.save('now');
}

function describeLoop(path: string): string {
  return `seems to write ${path} itself, and would restart in a loop; if so, add that to "ignore"`;
}

function lastStartOf({ instances }: Group): number {
  return instances.reduce((latest, instance) => Math.max(latest, startOfLastRun(instance) ?? 0), 0);
}

function remember(draft: Draft, name: string, files: readonly Saves[]): void {
  draft.fleet.saves = new Map(draft.fleet.saves).set(name, files);
  const next = files.findLast(({ stage }) => stage === 'owed');
  if (next) draft.emit({ type: 'remind', event: { type: 'quietDue', name }, at: next.at + ECHO_MS });
}
