import { describeExit } from '../describe-exit.ts';
import { isEqual } from '../equal.ts';
import { EXIT } from '../failure.ts';
import { CORRECTION_MS, LONGEST_SLEEP_MS, ON_TIME_MS, reach } from '../schedule.ts';
import type { ExitRecord } from '../status.ts';
import type { Draft } from './draft.ts';
import type { LockAnswer } from './events.ts';
import { keyOf, send } from './instance.ts';
import { askAgain, askForLock, holdLock, lockOf, releaseLock, setLock, shareResult } from './lock.ts';
import { describeStuck, upstreamOf } from './order.ts';
import { allInstances, hasRun } from './queries.ts';
import { type Fleet, type Group, type InstanceKey, type Job, NOT_FOLLOWED_YET } from './state.ts';
import { refuse, reply } from './waits.ts';

/** With `overlap: allow`, runs that hang must not fill the host. */
const MOST_AT_ONCE = 100;
const MOST_SKIPS = 3;

/** Slots that passed in a pause or under another schedule are dropped. Those that passed with no supervisor count as missed. */
export function planSchedule(draft: Draft, name: string): void {
  const { job, enabled, inUse, definition } = draft.group(name);
  const { clock } = draft;
  const spec = definition.spec.job;
  if (!job || draft.fleet.role.kind !== 'supervising') return;
  const schedule = enabled && inUse && spec?.schedule ? `${spec.schedule}\n${spec.timezone}` : null;
  // For a job that catches up, `pause` is downtime.
  const following = draft.fleet.pausedAt === null ? schedule : schedule && spec?.catchUp ? NOT_FOLLOWED_YET : null;
  if (following === NOT_FOLLOWED_YET) updateJob(draft, name, { following, nextAt: null, queued: false });
  if (following === job.following || following === NOT_FOLLOWED_YET) return;
  const isResumed = job.following === NOT_FOLLOWED_YET && following !== null;
  const cursor = isResumed ? reopenLostSlot(draft, name, job) : Math.max(job.cursor, clock.wall);
  const nextAt = following && spec ? clock.nextSlot(spec, cursor) : null;
  updateJob(draft, name, {
    following,
    cursor,
    nextAt,
    queued: job.queued && following !== null,
    ...(following === null && { unserved: null }),
  });
  if (nextAt !== null) draft.emit({ type: 'remind', event: { type: 'scheduleDue' }, at: clock.now });
}

/** A slot whose run was still waiting at a stop or reboot counts as one that passed meanwhile. Returns the cursor to go on from. */
function reopenLostSlot(draft: Draft, name: string, { owedSlot, cursor }: Job): number {
  if (owedSlot === null) return cursor;
  const group = draft.touch(name);
  // With `one_host`, Redis may have the slot as taken, so it can only be missed.
  if (hasWaitingRun(group) || group.definition.spec.job?.oneHost) return cursor;
  updateJob(draft, name, { owedSlot: null });
  return owedSlot - 1;
}

function hasWaitingRun({ job, instances }: Group): boolean {
  return job?.queued === true || instances.some((one) => one.wanted && !hasRun(one));
}

/** Begins the jobs whose slot has come. */
export function followSchedules(draft: Draft): void {
  const { clock, fleet } = draft;
  const { role } = fleet;
  if (role.kind !== 'supervising') return;
  const supervisedSince = Math.min(role.since, clock.wall);
  fleet.role = { ...role, since: supervisedSince, seenAt: clock.wall };
  let earliest = Number.POSITIVE_INFINITY;
  for (const { name, job } of fleet.groups) {
    if (!job || job.nextAt === null) continue;
    const isCorrected = Math.max(role.seenAt, job.cursor) - clock.wall > CORRECTION_MS;
    const isDue = isCorrected || clock.wall >= job.nextAt;
    const nextAt = isDue
      ? takeSlot(draft, name, isCorrected ? clock.wall : job.cursor, supervisedSince, role.owedMs)
      : job.nextAt;
    earliest = Math.min(earliest, nextAt ?? earliest);
  }
  if (earliest === Number.POSITIVE_INFINITY) return;
  const at = clock.now + Math.min(LONGEST_SLEEP_MS, earliest - clock.wall);
  draft.emit({ type: 'remind', event: { type: 'scheduleDue' }, at });
}

/** Deals with the latest slot since `from`, and returns when the next one is. */
function takeSlot(draft: Draft, name: string, from: number, supervisedSince: number, owedMs: number): number | null {
  const { clock } = draft;
  const group = draft.group(name);
  const spec = group.definition.spec.job;
  if (!spec) return null;
  const { cursor, slot } = reach(from, clock.wall, (after) => clock.nextSlot(spec, after));
  const nextAt = clock.nextSlot(spec, cursor);
  updateJob(draft, name, { cursor, nextAt });
  if (slot === null) return nextAt;
  const isLate = clock.wall - Math.max(slot, supervisedSince) > ON_TIME_MS || slot < supervisedSince - owedMs;
  if (isLate && !spec.catchUp) {
    missSlot(draft, name, slot);
  } else if (isBusy(group) && spec.overlap === 'queue' && !group.job?.queued) {
    updateJob(draft, name, { queued: true, owedSlot: slot });
  } else {
    // A slot that was queued before a reload changed `overlap` gives way to this one.
    if (spec.overlap !== 'queue') updateJob(draft, name, { queued: false });
    beginRun(draft, name, null);
  }
  return nextAt;
}

function missSlot(draft: Draft, name: string, slot: number): void {
  leaveUnserved(draft, name, `missed its run at ${new Date(slot).toISOString()}`, false);
}

function leaveUnserved(draft: Draft, name: string, cause: string, wasBusy: boolean): void {
  const slots = (draft.group(name).job?.unserved?.slots ?? 0) + 1;
  updateJob(draft, name, { unserved: { slots, cause, wasBusy } });
  draft.note(name, `${name} ${cause}`);
  draft.alert(name, 'job_skipped', `${name} ${cause}`);
}

/** Why a job's slots get no run. One or two that are skipped for a long run do not make it failing. */
export function problemOf(fleet: Fleet, group: Group): string | null {
  const { job, instances } = group;
  const upstream = instances.some(({ life }) => life.phase.kind === 'pending') ? upstreamOf(fleet, group) : null;
  if (upstream?.supply === 'stuck') return describeStuck(upstream);
  if (!job?.unserved || (job.unserved.wasBusy && job.unserved.slots < MOST_SKIPS)) return null;
  const { slots, cause } = job.unserved;
  const advice = cause.startsWith('missed')
    ? `; "run ${group.name}" makes up for it, and "start ${group.name}" lets it go`
    : '';
  return `${cause}${slots > 1 ? ` (${slots} slots in a row)` : ''}${advice}`;
}

/** Begins a run for a `run` command or, without one, for the latest slot, unless the overlap rule forbids it. */
export function beginRun(draft: Draft, name: string, request: number | null, args: readonly string[] = []): void {
  const group = draft.group(name);
  const { overlap, oneHost } = group.definition.spec.job ?? {};
  // A hold from when it was a worker is no run of the job, and must end first.
  const mayOverlap = overlap === 'allow' && !group.lock && group.holds.every(({ isJob }) => isJob);
  // Even where runs may overlap, those that wait for a dependency must not pile up.
  if (group.instances.some((one) => one.wanted && one.life.blocked && !hasRun(one)))
    turnDown(draft, name, request, 'the previous run is still waiting to begin', EXIT.busy);
  else if (isBusy(group) && !mayOverlap)
    turnDown(draft, name, request, 'the previous run is still in progress', EXIT.busy);
  else if (isRunningUnderOldName(draft.fleet, group))
    turnDown(draft, name, request, 'a run under its earlier name is still in progress', EXIT.busy);
  else if (oneHost) {
    updateJob(draft, name, { nextArgs: args });
    askForLock(draft, name, oneHost, request === null ? (group.job?.cursor ?? null) : null, request);
  } else seatRun(draft, name, request, args);
}

export function takeLockAnswer(draft: Draft, name: string, token: string, answer: LockAnswer): void {
  const lock = lockOf(draft, name);
  if (lock?.token !== token || (typeof answer === 'object' && askAgain(draft, name, lock))) return;
  const { request } = lock;
  draft.touch(name);
  // After an error Redis may have given us the lock all the same, so it is kept until it is released.
  if (answer === 'held' || answer === 'slot_taken') setLock(draft, name, null);
  else holdLock(draft, name, { ...lock, state: 'held' });
  if (answer === 'acquired') seatRun(draft, name, request, draft.group(name).job?.nextArgs ?? []);
  else if (answer === 'held') turnDown(draft, name, request, 'a run is in progress on another host', EXIT.busy);
  else if (answer === 'slot_taken') updateJob(draft, name, { unserved: null, owedSlot: null });
  else turnDown(draft, name, request, answer.error, EXIT.failed);
}

function seatRun(draft: Draft, name: string, request: number | null, args: readonly string[]): void {
  const { fleet } = draft;
  const group = draft.touch(name);
  const isOver = fleet.role.kind === 'stopping' || fleet.role.kind === 'stopped' || !group.inUse;
  if (isOver && request !== null) refuse(draft, request, `${name} was not run: it is being stopped`);
  if (isOver || (request === null && (!group.enabled || fleet.pausedAt !== null))) return;

  const findFree = (): InstanceKey | undefined => group.instances.find((one) => !one.wanted && !hasRun(one));
  if (!findFree() && group.instances.length < MOST_AT_ONCE)
    group.instances.push(draft.createInstance(name, group.instances.length, false));
  const free = findFree();
  if (!free) {
    turnDown(draft, name, request, `${MOST_AT_ONCE} runs are still in progress`, EXIT.busy);
    return;
  }
  draft.update(free, { wanted: true, args });
  updateJob(draft, name, { unserved: null, ...(request === null && { owedSlot: group.job?.cursor ?? null }) });
  if (request === null) return;
  fleet.waits = fleet.waits.map((wait) => (wait.request === request ? { ...wait, serial: free.serial } : wait));
  draft.emit({ type: 'began', request, key: keyOf(free) });
}

function turnDown(draft: Draft, name: string, request: number | null, cause: string, exitCode: number): void {
  if (request !== null) {
    refuse(draft, request, `${name} was not run: ${cause}`, exitCode);
    return;
  }
  if (!hasWaitingRun(draft.group(name))) updateJob(draft, name, { owedSlot: null });
  const skipped = (draft.group(name).job?.skipped ?? 0) + 1;
  updateJob(draft, name, { skipped, lastSkip: { at: new Date(draft.clock.wall).toISOString(), cause } });
  leaveUnserved(draft, name, `skipped a run: ${cause}`, exitCode === EXIT.busy);
}

export function endRun(draft: Draft, key: InstanceKey, record: ExitRecord): void {
  const { name } = key;
  const { lastExit } = draft.update(key, { wanted: false });
  send(draft, key, { type: 'stop' });
  if (!lastExit) return;
  const wait = draft.fleet.waits.find(({ serial }) => serial === key.serial);
  if (wait) reply(draft, wait, { exit: lastExit });

  const group = draft.edit(name);
  const { totals } = group;
  const failed = record.failed || group.lock?.state === 'lost';
  const succeeded = record.reason === 'exit' && !failed;
  updateJob(draft, name, { lastRun: { ...lastExit, failed }, ...(succeeded && { lastSuccess: record.at }) });
  group.totals = { ...totals, succeeded: totals.succeeded + Number(succeeded), failed: totals.failed + Number(failed) };
  shareResult(draft, name, succeeded);
  if (failed) draft.alert(name, 'job_failed', `${name} failed: ${describeExit(record)}`, record);
  else if (succeeded) draft.alert(name, 'recovered', `${name} has succeeded again`);
}

/** Once no run is left, the lock goes back and a queued slot has its turn. */
export function settleJob(draft: Draft, name: string): void {
  const group = draft.group(name);
  const isWaiting = group.instances.some(
    ({ life, serial }) => life.phase.kind === 'pending' && !draft.fleet.waits.some((wait) => wait.serial === serial),
  );
  const upstream = isWaiting && draft.fleet.role.kind === 'supervising' ? upstreamOf(draft.fleet, group) : null;
  if (upstream?.supply === 'stuck') draft.alert(name, 'job_skipped', `${name} ${describeStuck(upstream)}`);
  if (isBusy(group)) return;
  releaseLock(draft, name);
  const { kind } = draft.fleet.role;
  const { queued, owedSlot = null, following } = group.job ?? {};
  // The run that it waited for was called off, and no later start or resume will reopen it.
  if (owedSlot !== null && !queued && kind === 'supervising' && following !== NOT_FOLLOWED_YET) {
    updateJob(draft, name, { owedSlot: null });
    missSlot(draft, name, owedSlot);
  }
  if (!queued || kind === 'attending') return;
  updateJob(draft, name, { queued: false });
  if (kind === 'supervising') beginRun(draft, name, null);
}

/** A reload that renames a job lets its run finish, and the same work must not begin beside it. */
function isRunningUnderOldName({ deploy, groups }: Fleet, { definition: { spec } }: Group): boolean {
  const isSameWork = ({ definition: other }: Group): boolean =>
    other.spec.cwd === spec.cwd && isEqual(other.spec.argv, spec.argv);
  if (deploy.kind === 'steady' || spec.job?.overlap === 'allow') return false;
  return groups.some((other) => other.job && !other.inUse && other.instances.some(hasRun) && isSameWork(other));
}

export function isBusy(group: Group): boolean {
  return (
    group.holds.length > 0 ||
    group.lock?.state === 'asked' ||
    allInstances(group).some((one) => one.wanted || hasRun(one))
  );
}

function updateJob(draft: Draft, name: string, changes: Partial<Job>): void {
  const group = draft.edit(name);
  group.job &&= { ...group.job, ...changes };
}
