import { ON_TIME_MS } from '../schedule.ts';
import { formatDuration } from '../units.ts';
import type { Draft } from './draft.ts';
import type { Answer, LockTerm } from './events.ts';
import { kill } from './instance.ts';
import { allInstances, groupOf, hasRun, specOf } from './queries.ts';
import { ALERT_AFTER_MS, type Group, type Job, type Lock } from './state.ts';

/** Outlasts a dead supervisor until cron's next minute, plus the 30 s that a frozen one is given. */
const UNATTENDED_MS = 150_000;
/** For `stop_timeout: never`. */
const FOR_EVER_MS = 3650 * 86_400_000;
/** Often enough to take back in time a lock that Redis has forgotten. */
const RENEW_MS = 500;
/** A renewal is noted only this often, since that rewrites the state file. */
const NOTE_RENEWAL_MS = 2000;
/** Without word from Redis, the run is asked to stop. */
export const GIVE_UP_MS = 120_000;
/** What still runs this shortly before its lock ends is killed. It covers a renewal that gets no answer. */
const LAST_MOMENT_MS = 10_000;
const ASK_AGAIN_MS = 500;
/** A try may take this long, and must not run into the next slot. */
const LONGEST_TRY_MS = 3500;
const READ_SUCCESS_MS = 1000;

/** A lock outlives a run that is asked to stop, however long that may take to finish. */
function ttlOf(group: Group): number {
  const specs = [group.definition.spec, ...allInstances(group).map((instance) => specOf(group, instance))];
  return UNATTENDED_MS + Math.max(...specs.map(({ stopTimeoutMs }) => stopTimeoutMs ?? FOR_EVER_MS));
}

function termOf(group: Group, lock: Lock): LockTerm {
  return { name: group.name, lock, ttlMs: ttlOf(group), isForWorker: !group.job };
}

/** Asks Redis for a `one_host` lock. An `acquired` event follows. */
export function askForLock(
  draft: Draft,
  name: string,
  lockName: string,
  slot: number | null,
  request: number | null,
): void {
  // Marks are unique among all supervisors, so one serves as a token.
  const group = draft.edit(name);
  const token = (!group.job && group.lockToken) || String(draft.fleet.nextMark);
  draft.fleet.nextMark += 2;
  if (!group.job) group.lockToken = token;
  const lock: Lock = { name: lockName, token, renewedAt: draft.clock.now, state: 'asked', request };
  setLock(draft, name, lock);
  // The next supervisor needs the token to release the lock.
  draft.save('now');
  draft.emit({ type: 'acquire', slot, ...termOf(group, lock) });
}

/** After an error: whether the slot is tried again, as it is while it would be on time. Asking twice does no harm. */
export function askAgain(draft: Draft, name: string, lock: Lock): boolean {
  const { fleet, clock } = draft;
  const { job, enabled, inUse } = draft.group(name);
  const isWanted = lock.request === null && enabled && inUse && fleet.role.kind === 'supervising';
  const hasTime = clock.now - lock.renewedAt < ON_TIME_MS && (job?.nextAt ?? 0) - clock.wall > LONGEST_TRY_MS;
  if (isWanted && hasTime)
    draft.emit({ type: 'remind', event: { type: 'acquireDue', name }, at: clock.now + ASK_AGAIN_MS });
  return isWanted && hasTime;
}

export function acquireLock(draft: Draft, name: string): void {
  const group = draft.group(name);
  const { job, lock } = group;
  if (lock?.state === 'asked' || lock?.state === 'elsewhere')
    draft.emit({ type: 'acquire', slot: job?.cursor ?? null, ...termOf(group, lock) });
}

export function holdLock(draft: Draft, name: string, lock: Lock, renewInMs = RENEW_MS): void {
  if (lock !== lockOf(draft, name)) setLock(draft, name, lock);
  draft.remind('renewalDue', name, renewInMs);
}

export function releaseLock(draft: Draft, name: string): void {
  const lock = lockOf(draft, name);
  if (!lock) return;
  setLock(draft, name, null);
  draft.emit({ type: 'release', ...termOf(draft.group(name), lock) });
  // It may have been renamed, and its successor be waiting for this.
  for (const other of draft.fleet.groups) if (other.definition.spec.oneHost === lock.name) draft.touch(other.name);
}

export function renewLock(draft: Draft, name: string): void {
  const lock = lockOf(draft, name);
  if (lock?.state === 'held' || lock?.state === 'lost')
    draft.emit({ type: 'renew', ...termOf(draft.group(name), lock) });
}

/**
 * A run must not go on without its lock. `isOurs` is null if Redis did not answer. A lost lock is still renewed, which
 * takes it again if it is free, until the run has ended.
 */
export function takeRenewal(draft: Draft, event: Extract<Answer, { type: 'renewed' }>): void {
  const { name, token, askedAt, ttlMs: grantedMs, isOurs } = event;
  const lock = lockOf(draft, name);
  if (lock?.token !== token || lock.state === 'asked' || lock.state === 'elsewhere') return;
  const silentMs = askedAt - lock.renewedAt;
  if (isOurs || (isOurs === null && silentMs <= GIVE_UP_MS)) {
    const wasInDoubt = lock.trouble || lock.isUnconfirmed || silentMs >= GIVE_UP_MS / 2;
    const isNews = isOurs && (wasInDoubt || silentMs >= NOTE_RENEWAL_MS || grantedMs !== lock.grantedMs);
    holdLock(
      draft,
      name,
      isNews ? { ...lock, renewedAt: askedAt, grantedMs, trouble: null, isUnconfirmed: false } : lock,
    );
    if (isOurs && wasInDoubt) draft.touch(name);
    if (!isOurs)
      withTrouble(
        draft,
        name,
        `cannot renew its lock, and stops after ${formatDuration(GIVE_UP_MS)} of that: Redis is unreachable`,
      );
    return;
  }
  const cause = isOurs === null ? 'its lock could not be renewed: Redis is unreachable' : 'its lock in Redis was lost';
  holdLock(draft, name, lock.state === 'lost' ? lock : { ...lock, state: 'lost' });
  const group = draft.group(name);
  // Only a stop that began late gets here, or one whose `stop_timeout` was raised while Redis was away.
  const isEnding = isOurs === null && silentMs >= (lock.grantedMs ?? ttlOf(group)) - LAST_MOMENT_MS;
  for (const instance of [...allInstances(group)]) {
    // A worker stays wanted, and asks for the lock again once its runs have ended.
    const wanted = instance.wanted && !group.job;
    const stopped = draft.update(instance, { wanted, detail: hasRun(instance) ? (instance.detail ?? cause) : null });
    if (isEnding) kill(draft, stopped);
  }
  if (!group.job) draft.alert(name, 'lock_failing', `${name} is stopped on this host: ${cause}`);
}

/** Its last run here failed, and none has succeeded since on any host. */
export function hasFailed({ lastRun, lastSuccess }: Job): boolean {
  return lastRun?.failed === true && (lastSuccess ?? '') <= lastRun.at;
}

/** After a run: tells the other hosts of a success, or begins to look for theirs. */
export function shareResult(draft: Draft, name: string, succeeded: boolean): void {
  const lock = lockOf(draft, name);
  if (lock && succeeded) draft.emit({ type: 'recordSuccess', name, lockName: lock.name });
  else askForSuccess(draft, name);
}

export function askForSuccess(draft: Draft, name: string): void {
  const { job, inUse, definition } = draft.group(name);
  const lockName = definition.spec.job?.oneHost;
  if (job && lockName && inUse && hasFailed(job) && draft.fleet.role.kind === 'supervising')
    draft.emit({ type: 'readSuccess', name, lockName });
}

export function takeSuccess(draft: Draft, name: string, at: number | null): void {
  const { job } = draft.group(name);
  if (!job || !hasFailed(job)) return;
  const updated = { ...job, lastSuccess: at === null ? job.lastSuccess : new Date(at).toISOString() };
  if (hasFailed(updated)) {
    draft.remind('successDue', name, READ_SUCCESS_MS);
    return;
  }
  draft.edit(name).job = updated;
  draft.alert(name, 'recovered', `${name} has succeeded on another host`);
}

export function lockOf({ fleet }: Draft, name: string): Lock | null {
  return groupOf(fleet, name)?.lock ?? null;
}

export function setLock(draft: Draft, name: string, lock: Lock | null): void {
  draft.edit(name).lock = lock;
}

/** Makes a worker failing until Redis answers again. */
export function withTrouble(draft: Draft, name: string, text: string): void {
  const { lock, job } = draft.group(name);
  if (!lock || job) return;
  const since = lock.trouble?.since ?? draft.clock.now;
  if (!lock.trouble) draft.note(name, `${name} ${text}`);
  if (lock.trouble?.text !== text) draft.touch(name).lock = { ...lock, trouble: { text, since } };
  if (draft.clock.now - since >= ALERT_AFTER_MS) draft.alert(name, 'lock_failing', `${name} ${text}`);
}
