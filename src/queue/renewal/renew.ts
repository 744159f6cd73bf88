import { writeSync } from 'node:fs';
import { messageOf } from '../../core/failure.ts';
import { formatDuration } from '../../core/units.ts';
import { after, pause, uptimeMs } from '../clock.ts';
import { renewLock } from '../lock.ts';
import { Connection } from '../redis/connection.ts';
import { HEARTBEAT_MS, heartbeat } from '../store/lease.ts';
import { Store } from '../store/store.ts';
import { type LeaseRenewal, type LockRenewal, RENEWED_AT, RESPONSIVE_AT, type Renewal } from './thread.ts';

type Notify = (text: string) => void;

/** The part of its term for which a lock is trusted: its holder must hear of the loss before another can take it. */
const TRUSTED_SHARE = 0.9;

export async function keepRenewing(renewal: Renewal, notify: Notify, ended: AbortSignal): Promise<void> {
  const redis = new Connection(renewal.url);
  if (renewal.kind === 'lock') await keepLock(redis, renewal, notify, ended);
  else await Promise.all([keepLease(redis, renewal, notify, ended), killWhenBlocked(renewal, ended)]);
  redis.close();
}

async function keepLease(redis: Connection, renewal: LeaseRenewal, notify: Notify, ended: AbortSignal): Promise<void> {
  const store = new Store(redis, renewal.namespace);
  let complaint = '';
  while (!ended.aborted) {
    const sentAtMs = uptimeMs();
    try {
      const { renewed, recovered, moreDue } = await heartbeat(store, renewal.consumer);
      if (renewed) Atomics.store(renewal.times, RENEWED_AT, BigInt(Math.floor(sentAtMs)));
      if (recovered > 0) notify(`A consumer has died. Messages that it held, now waiting again: ${recovered}.`);
      if (moreDue) continue;
    } catch (error) {
      // The consumer reports outages, but would not see a refusal of this script alone.
      const text = messageOf(error);
      if (/WRONGTYPE|NOPERM|can't run/.test(text) && text !== complaint) notify(`Cannot renew the lease. ${text}`);
      complaint = text;
    }
    await pause(HEARTBEAT_MS, ended);
  }
}

// Counts its own turns, not time, so that a process that was frozen as a whole is not taken for a blocked one.
async function killWhenBlocked({ times, killWhenBlockedMs }: LeaseRenewal, ended: AbortSignal): Promise<void> {
  if (killWhenBlockedMs === null) return;
  for (let blockedMs = 0; blockedMs <= killWhenBlockedMs; ) {
    const before = Atomics.load(times, RESPONSIVE_AT);
    await pause(HEARTBEAT_MS, ended);
    if (ended.aborted) return;
    blockedMs = Atomics.load(times, RESPONSIVE_AT) === before ? blockedMs + HEARTBEAT_MS : 0;
  }
  writeSync(
    2,
    `A handler has blocked the event loop for ${formatDuration(killWhenBlockedMs)}, past its timeout. Killing this consumer.\n`,
  );
  process.kill(process.pid, 'SIGKILL');
}

async function keepLock(redis: Connection, renewal: LockRenewal, notify: Notify, ended: AbortSignal): Promise<void> {
  const { term } = renewal;
  let trouble = '';
  const expireFrom = (sentAtMs: number): NodeJS.Timeout =>
    after(sentAtMs + term.ttlMs * TRUSTED_SHARE - uptimeMs(), () =>
      notify(`it could not be renewed in time. ${trouble}`),
    );
  let expiry = expireFrom(renewal.requestedAtMs);
  for (;;) {
    await pause(trouble ? Math.min(HEARTBEAT_MS, term.ttlMs / 10) : term.ttlMs / 4, ended);
    if (ended.aborted) break;
    const sentAtMs = uptimeMs();
    try {
      if (!(await renewLock(redis, term))) {
        notify('it has expired or been removed.');
        break;
      }
      clearTimeout(expiry);
      expiry = expireFrom(sentAtMs);
      trouble = '';
    } catch (error) {
      trouble = messageOf(error);
    }
  }
  clearTimeout(expiry);
}
