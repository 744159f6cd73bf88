import type { Definition } from '../definition.ts';
import { EXIT, Failure } from '../failure.ts';
import { policyOf } from '../life/state.ts';
import { labelOf, type Spec, type Target } from '../spec.ts';
import type { Draft } from './draft.ts';
import type { Command } from './events.ts';
import { instancesOf } from './group.ts';
import { send } from './instance.ts';
import { isBusy } from './job.ts';
import { mayRunHere } from './one-host.ts';
import { hasRun, hasRunOnce, isDeploying, isLockedOut } from './queries.ts';
import type { Fleet, Group, Hold } from './state.ts';
import { isAbout, replacesRuns, report } from './waits.ts';

// `exec` without a command takes the place of one instance. Its process asks until the hold is granted, and then becomes the worker.

type HoldCommand = Extract<Command, { type: 'hold' }>;

/** Asking again changes nothing, so a new supervisor can be asked in place of the last. */
export function takeHold(draft: Draft, command: HoldCommand): void {
  const { name, holder, hasTerminal } = command;
  const group = draft.group(name);
  const known = holdOf(group, holder);
  if (known && !known.isGranted && isLockedOut(group))
    throw refusal(name, group.lock?.trouble?.text ?? `it runs on ${group.lock?.holder ?? 'another host'}`, EXIT.busy);
  if (known?.ending === null) return;
  if (known || command.isRepeat) throw refusal(name, 'it was stopped, paused or changed meanwhile');
  const index = command.instance ?? group.instances.find((one) => !holdAt(group, one.index))?.index ?? 0;
  assertFree(draft.fleet, group, index, command);

  const mark = draft.fleet.nextMark;
  draft.fleet.nextMark += 2;
  const place = { index, lockName: lockNameOf(group.definition.spec), isJob: group.job !== null };
  draft.touch(name).holds = [...group.holds, { ...place, mark, holder, hasTerminal, isGranted: false, ending: null }];
  draft.note(name, `${labelOf(name, index)} is held for exec (pid ${holder.pid})`);
  draft.save('now');
  // An instance that had failed for good is started again after the hold, as someone is probably fixing it.
  for (const instance of instancesOf(group, index))
    if (!group.job && !hasRun(instance) && !hasRunOnce(group, instance)) send(draft, instance, { type: 'stop' });
}

function assertFree(fleet: Fleet, group: Group, index: number, { caller }: HoldCommand): void {
  const { name, job, definition } = group;
  const { spec } = definition;
  const other = holdAt(group, index);
  const isReplaced = fleet.waits.some((wait) => replacesRuns(wait) && wait.scope.has(name));
  const isOneOffAtWork = job ? isBusy(group) : spec.restart === 'never' && instancesOf(group, index).some(hasRun);
  const lasting = whyNever(fleet, definition, caller);
  if (lasting) throw refusal(name, lasting);
  if (other) throw refusal(labelOf(name, index), `another exec has it (pid ${other.holder.pid})`, EXIT.busy);
  if (isOneOffAtWork) throw refusal(name, 'a run is in progress', EXIT.busy);
  // A held instance would not be tried on the new definition.
  if (isReplaced || (group.change && (isDeploying(fleet) || fleet.deploy.kind === 'returning')))
    throw refusal(name, 'a deploy or restart is in progress', EXIT.busy);
}

function whyNever({ role, pausedAt }: Fleet, { spec }: Definition, caller: number | null): string | null {
  if (role.kind === 'stopping' || role.kind === 'stopped') return 'the supervisor is stopping';
  if (caller !== null) return 'this command comes from a worker or job';
  if (spec.isMigration || spec.ready.kind === 'exit')
    return `others rely on its exit code. Give the command: "exec ${spec.name} -- COMMAND"`;
  if (spec.job?.oneHost) return `only "run ${spec.name}" takes its one_host lock`;
  if (spec.oneHost && role.kind === 'attending') return 'it needs a running supervisor to keep its one_host lock';
  return pausedAt !== null && !spec.job ? 'all workers are paused' : null;
}

function refusal(label: string, cause: string, exitCode: number = EXIT.failed): Failure {
  return new Failure(`${label} cannot be held: ${cause}`, exitCode);
}

export function holdOf({ holds }: Group, { pid, startTime }: Hold['holder']): Hold | undefined {
  return holds.find(({ holder }) => holder.pid === pid && holder.startTime === startTime);
}

function holdAt({ holds }: Group, index: number): Hold | undefined {
  return holds.find((hold) => hold.index === index);
}

/** Grants a hold once its instance has ended, and stops the processes of one that must end as a run's would be. */
export function settleHolds(draft: Draft, name: string): void {
  const group = draft.group(name);
  if (group.holds.length === 0) return;
  for (const hold of group.holds) {
    const isFree = !instancesOf(group, hold.index).some(hasRun) && mayRunHere(group, draft.clock.now);
    if (!hold.ending && mustGiveBack(draft.fleet, group, hold)) end(draft, name, hold, false);
    else if (!hold.isGranted && isFree) change(draft, name, hold, { isGranted: true });
  }
  const deadlines = draft.group(name).holds.map((hold) => carryOnEnding(draft, name, hold, group.definition.spec));
  const at = Math.min(...deadlines);
  if (at < Infinity) draft.emit({ type: 'remind', event: { type: 'patienceDue', name }, at });
}

function lockNameOf({ job, oneHost }: Spec): string | null {
  return job ? job.oneHost : oneHost;
}

/** A hold ends at a pause, a shutdown or a lost lock, and at a deploy that removes the worker or changes its lock or kind. */
function mustGiveBack(fleet: Fleet, group: Group, { lockName, isJob }: Hold): boolean {
  const { inUse, job, lock, definition } = group;
  const isOther = lockName !== lockNameOf(definition.spec) || isJob !== (job !== null);
  const isBarred = !job && (fleet.pausedAt !== null || lock?.state === 'lost');
  return !inUse || isOther || isBarred || fleet.role.kind === 'stopping';
}

/** Returns when it has to be looked at again. */
function carryOnEnding(draft: Draft, name: string, hold: Hold, spec: Spec): number {
  const { ending } = hold;
  if (!ending || ending.signal === 'SIGKILL') return Infinity;
  const { now } = draft.clock;
  // What was held as a worker does not end by itself, even if its name has become a job's.
  const { graceMs, stopTimeoutMs } = policyOf(spec, hold.index, ending.isUrgent || !hold.isJob);
  const [signalAt, killAt] = [ending.since + graceMs, ending.since + (stopTimeoutMs ?? Infinity)];
  if (now >= killAt) killHold(draft, name, hold);
  else if (now >= signalAt && ending.signal === null)
    change(draft, name, hold, { ending: { ...ending, signal: spec.stopSignal } });
  return [signalAt, killAt].find((at) => at > now) ?? Infinity;
}

/** For a `stop` by name, or a forced one. */
export function stopHolds(draft: Draft, targets: readonly Target[], force: boolean): void {
  for (const { name, instance, isMatched } of targets)
    for (const hold of draft.group(name).holds.filter(({ index }) => (instance ?? index) === index)) {
      if (force && hold.isGranted) killHold(draft, name, hold);
      else end(draft, name, hold, !isMatched);
    }
}

/** Its process has ended, or lost its terminal. What is left of it is stopped. */
export function takeAbandoned(draft: Draft, name: string, mark: number): void {
  for (const hold of draft.group(name).holds) if (hold.mark === mark) end(draft, name, hold, true);
}

/** Ends a hold whose processes are all gone. */
export function giveBack(draft: Draft, name: string, mark: number): void {
  const { holds } = draft.group(name);
  const hold = holds.find((one) => one.mark === mark);
  if (!hold) return;
  draft.touch(name).holds = holds.filter((other) => other !== hold);
  draft.note(name, `${labelOf(name, hold.index)} is no longer held`);
  draft.save('now');
}

function end(draft: Draft, name: string, hold: Hold, isUrgent: boolean): void {
  if (!hold.isGranted) giveBack(draft, name, hold.mark);
  else change(draft, name, hold, { ending: { since: draft.clock.now, signal: null, ...hold.ending, isUrgent } });
}

function killHold(draft: Draft, name: string, hold: Hold): void {
  const { fleet, clock } = draft;
  const { index } = hold;
  const trouble = { label: labelOf(name, index), text: 'was killed while exec held it', output: [] };
  change(draft, name, hold, { ending: { since: clock.now, isUrgent: true, signal: 'SIGKILL' } });
  draft.note(name, `${trouble.label} ${trouble.text}`);
  if (fleet.role.kind === 'stopping') fleet.role = { ...fleet.role, hasKilled: true };
  report(draft, trouble, (wait) => ['stop', 'shutdown', 'pause'].includes(wait.kind) && isAbout(wait, { name, index }));
}

function change(draft: Draft, name: string, { mark }: Hold, changes: Partial<Hold>): void {
  const group = draft.touch(name);
  group.holds = group.holds.map((hold) => (hold.mark === mark ? { ...hold, ...changes } : hold));
  draft.save('now');
}
