import type { Draft } from './draft.ts';
import { allInstances, groupOf, hasRun, type Lock } from './state.ts';

/** Outlasts a dead supervisor until cron's next minute, plus the 30 s that a frozen one is given. */
const TTL_MS = 150_000;
const RENEW_MS = 2000;
/** Without word from Redis, the run is asked to stop while its lock still holds. */
const GIVE_UP_MS = 120_000;

/** Asks Redis for a job's `one_host` lock. An `acquired` event follows. */
export function askForLock(
  draft: Draft,
  name: string,
  lockName: string,
  slot: number | null,
  request: number | null,
): void {
  // Marks are unique among all supervisors, so one serves as a token.
  const token = String(draft.fleet.nextMark);
  draft.fleet.nextMark += 2;
  const lock: Lock = { name: lockName, token, renewedAt: draft.clock.now, state: 'asked', request };
  setLock(draft, name, lock);
  // The next supervisor needs the token to release the lock.
  draft.save('now');
  draft.emit({ type: 'acquire', name, lock, ttlMs: TTL_MS, slot });
}

export function holdLock(draft: Draft, name: string, lock: Lock, renewInMs = RENEW_MS): void {
  setLock(draft, name, lock);
  draft.emit({ type: 'remind', event: { type: 'renewalDue', name }, at: draft.clock.now + renewInMs });
}

export function releaseLock(draft: Draft, name: string): void {
  const lock = lockOf(draft, name);
  if (!lock) return;
  setLock(draft, name, null);
  draft.emit({ type: 'release', name, lock, ttlMs: TTL_MS });
}

export function renewLock(draft: Draft, name: string): void {
  const lock = lockOf(draft, name);
  if (lock && lock.state !== 'asked') draft.emit({ type: 'renew', name, lock, ttlMs: TTL_MS });
}

/** A run must not go on without its lock. `isOurs` is null if Redis did not answer. */
export function takeRenewal(draft: Draft, name: string, token: string, askedAt: number, isOurs: boolean | null): void {
  const lock = lockOf(draft, name);
  if (lock?.token !== token) return;
  if (isOurs || (isOurs === null && askedAt - lock.renewedAt <= GIVE_UP_MS)) {
    holdLock(draft, name, isOurs ? { ...lock, renewedAt: askedAt } : lock);
    return;
  }
  const cause = isOurs === null ? 'its lock could not be renewed: Redis is unreachable' : 'its lock in Redis was lost';
  (isOurs === null ? holdLock : setLock)(draft, name, { ...lock, state: 'lost' });
  for (const instance of allInstances(draft.group(name)))
    draft.update(instance, { wanted: false, detail: hasRun(instance) ? (instance.detail ?? cause) : null });
}

export function lockOf({ fleet }: Draft, name: string): Lock | null {
  return groupOf(fleet, name)?.job?.lock ?? null;
}

export function setLock(draft: Draft, name: string, lock: Lock | null): void {
  const group = draft.edit(name);
  group.job &&= { ...group.job, lock };
}
