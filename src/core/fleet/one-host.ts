import { finishedAs } from '../life/state.ts';
import type { Draft } from './draft.ts';
import type { Answer } from './events.ts';
import { acquireLock, askForLock, GIVE_UP_MS, holdLock, releaseLock, setLock, withTrouble } from './lock.ts';
import { upstreamOf } from './order.ts';
import { isOccupied, shouldRun } from './queries.ts';
import type { Group } from './state.ts';

/** So that another host has the worker well within two seconds of a graceful stop. */
const ASK_EVERY_MS = 500;

/** Whether this host may start a worker's instances. After a long absence, its lock must first be found to still hold. */
export function mayRunHere({ definition, lock }: Group, now: number): boolean {
  const { oneHost } = definition.spec;
  return (
    oneHost === null ||
    (lock?.state === 'held' && lock.name === oneHost && !lock.isUnconfirmed && now - lock.renewedAt < GIVE_UP_MS)
  );
}

/** A `one_host` worker has its lock from before its first run until its last has ended, also through crashes and deploys. */
export function settleWorkerLock(draft: Draft, name: string): void {
  const { fleet } = draft;
  const group = draft.group(name);
  const { lock, instances } = group;
  const { oneHost } = group.definition.spec;
  if (!lock && oneHost === null) return;
  // A host that cannot start it must leave it to the others.
  const { supply } = upstreamOf(fleet, group);
  const isHeld = group.holds.length > 0;
  const isWanted =
    isHeld || (supply !== 'stuck' && instances.some((one) => shouldRun(fleet, group, one) && !finishedAs(one.life)));
  if (!lock) {
    const isWithPredecessor = fleet.groups.some((other) => other.lock?.name === oneHost && !other.inUse);
    const mayAsk =
      isWanted && (isHeld || supply === 'ready') && !isWithPredecessor && fleet.role.kind === 'supervising';
    if (mayAsk && oneHost !== null) askForLock(draft, name, oneHost, null, null);
  } else if ((!isWanted || lock.name !== oneHost) && !isOccupied(group)) {
    releaseLock(draft, name);
    draft.touch(name);
  }
}

export function takeWorkerLockAnswer(draft: Draft, event: Extract<Answer, { type: 'acquired' }>): void {
  const { name, token, answer, askedAt, ttlMs: grantedMs, holder = null } = event;
  const { lock } = draft.group(name);
  if (lock?.token !== token || (lock.state !== 'asked' && lock.state !== 'elsewhere')) return;
  // A worker keeps its token, so only the time tells an answer from before the lock was released and asked for again.
  if (askedAt < lock.renewedAt) return;
  if (answer === 'acquired') {
    holdLock(draft, name, {
      ...lock,
      state: 'held',
      renewedAt: askedAt,
      grantedMs,
      holder: null,
      trouble: null,
      isUnconfirmed: false,
    });
    draft.note(name, `${name} runs on this host`);
    draft.touch(name);
    return;
  }
  draft.remind('acquireDue', name, ASK_EVERY_MS);
  if (typeof answer === 'object') withTrouble(draft, name, `cannot tell whether another host runs it: ${answer.error}`);
  else if (lock.state !== 'elsewhere' || lock.trouble || lock.holder !== holder) {
    setLock(draft, name, { ...lock, state: 'elsewhere', holder, trouble: null });
    draft.note(name, `${name} waits, as it runs on ${holder ?? 'another host'}`);
    draft.touch(name);
  }
}

/** For a new supervisor. Without a run to protect it asks again, and the same token gets back a lock that is still its own. */
export function adoptWorkerLock(draft: Draft, name: string, isSameBoot: boolean): void {
  const group = draft.group(name);
  const { lock } = group;
  if (!lock) return;
  if (isSameBoot && isOccupied(group) && (lock.state === 'held' || lock.state === 'lost')) {
    holdLock(draft, name, { ...lock, isUnconfirmed: true }, 0);
    return;
  }
  setLock(draft, name, { ...lock, state: 'asked', renewedAt: draft.clock.now, trouble: null });
  acquireLock(draft, name);
}
