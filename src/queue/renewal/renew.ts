import { writeSync } from 'node:fs';
import { messageOf } from '../../core/failure.ts';
import { formatDuration } from '../../core/units.ts';
import { after, pause, uptimeMs } from '../clock.ts';
import { type Locks, TRUSTED_SHARE } from '../lock.ts';
import { usingLocks } from '../shared-locks.ts';
import { CUT_OFF_MS, giveBack, HEARTBEAT_MS, type Heard, type Heartbeat, heartbeat, promote } from '../store/lease.ts';
import { Store } from '../store/store.ts';
import { Rest } from './rest.ts';
import { type LeaseRenewal, type LockRenewal, type Notice, type Renewal, SHARED } from './thread.ts';

type Notify = (notice: Notice) => void;

/** Often enough to take back in time a lock that Redis has forgotten. */
const LONGEST_LOCK_RENEWAL_MS = 500;

/** Resolves after `ended`, when no request is on its way. */
export async function keepRenewing(renewal: Renewal, notify: Notify, ended: AbortSignal): Promise<void> {
  if (renewal.kind === 'lock') await usingLocks(renewal.url, (locks) => keepLock(locks, renewal, notify, ended), 0);
  else await Promise.all([keepLease(renewal, notify, ended), killWhenBlocked(renewal, ended)]);
}

/** Also does the chores for every queue: it recovers the messages of dead consumers, and moves those that are due. */
async function keepLease(
  { url, namespace, term, shared }: LeaseRenewal,
  notify: Notify,
  ended: AbortSignal,
): Promise<void> {
  const store = new Store(url, namespace, 0);
  const complaints = new Set<string>();
  const complain = (error: unknown): 0 => {
    // The consumer reports outages, but would not see a refusal of these scripts alone.
    const text = messageOf(error);
    if (/WRONGTYPE|NOPERM|can't run/.test(text) && !complaints.has(text)) {
      complaints.add(text);
      notify({ lost: false, text: `Cannot renew the lease, or recover or move messages. ${text}` });
    }
    return 0;
  };
  const recovered = new Map<string, number>();
  const recover = async ([consumer, reason]: Heartbeat['dead'][number]): Promise<number> => {
    const { returned, left } = await giveBack(store, consumer, [reason]);
    const total = returned + (recovered.get(consumer) ?? 0);
    if (left > 0) recovered.set(consumer, total);
    else recovered.delete(consumer);
    if (left === 0 && total > 0)
      notify({ lost: false, text: `A consumer has died. Messages that it held, now waiting again: ${total}.` });
    return left;
  };

  const onRenewed = (atMs: number): void => void Atomics.store(shared, SHARED.renewedAt, BigInt(Math.floor(atMs)));
  const rest = new Rest(url, namespace, term, { isIdle: () => Atomics.load(shared, SHARED.isIdle) === 1n, onRenewed });
  ended.addEventListener('abort', () => rest.close());

  for (let rested: Heard | null = null; !ended.aborted; ) {
    const sentAtMs = uptimeMs();
    let choresLeft = 0;
    let restsFrom: Heard | null = null;
    try {
      const hasTurn = hasTurnAt(shared, sentAtMs - CUT_OFF_MS) === 'valid';
      const { renewed, heard, due, dead } = await heartbeat(store, term, hasTurn, rested);
      if (renewed || hasTurn) onRenewed(renewed ? sentAtMs : -CUT_OFF_MS);
      if (renewed && due + dead.length === 0) restsFrom = heard;
      if (!renewed) notify({ lost: true, text: '' });
      for (const consumer of dead) choresLeft += await recover(consumer).catch(complain);
      // Page after page, until the next heartbeat is due.
      for (let stillDue = due; stillDue > 0 && choresLeft === 0; ) {
        stillDue = await promote(store);
        if (uptimeMs() - sentAtMs >= HEARTBEAT_MS) choresLeft = stillDue;
      }
    } catch (error) {
      complain(error);
    }
    [rested] = await Promise.all([
      restsFrom && rest.take(restsFrom, ended),
      choresLeft === 0 && pause(HEARTBEAT_MS, ended),
    ]);
  }
  store.connection.close();
}

function hasTurnAt(shared: BigInt64Array, earliestRenewalMs: number): 'valid' | 'expired' | null {
  if (Atomics.load(shared, SHARED.hasTurn) === 0n) return null;
  return Number(Atomics.load(shared, SHARED.renewedAt)) > earliestRenewalMs ? 'valid' : 'expired';
}

// Counts its own turns, not time, so that a process that was frozen as a whole is not taken for a blocked one.
async function killWhenBlocked(
  { shared, killWhenBlockedMs, mayKill }: LeaseRenewal,
  ended: AbortSignal,
): Promise<void> {
  for (let blockedMs = 0; mayKill; ) {
    const before = Atomics.load(shared, SHARED.responsiveAt);
    await pause(HEARTBEAT_MS, ended);
    if (ended.aborted) return;
    blockedMs = Atomics.load(shared, SHARED.responsiveAt) === before ? blockedMs + HEARTBEAT_MS : 0;
    const isLate = killWhenBlockedMs !== null && blockedMs > killWhenBlockedMs;
    const hasLostTurn = blockedMs > HEARTBEAT_MS && hasTurnAt(shared, uptimeMs() - CUT_OFF_MS) === 'expired';
    if (!isLate && !hasLostTurn) continue;
    const limit = isLate ? 'its timeout' : 'the end of its serial turn';
    const what = `A handler has blocked the event loop for ${formatDuration(blockedMs)}, past ${limit}.`;
    writeSync(2, `${what} Killing this consumer.\n`);
    process.kill(process.pid, 'SIGKILL');
  }
}

// Renewal goes on after a loss, to keep others out for as long as the holder may still be running.
async function keepLock(
  locks: Locks,
  { term, requestedAtMs }: LockRenewal,
  notify: Notify,
  ended: AbortSignal,
): Promise<void> {
  let trouble = '';
  const expireFrom = (sentAtMs: number): NodeJS.Timeout =>
    after(sentAtMs + term.ttlMs * TRUSTED_SHARE - uptimeMs(), () =>
      notify({ lost: true, text: `it could not be renewed in time. ${trouble}` }),
    );
  let expiry = expireFrom(requestedAtMs);
  // The first at once, to learn of a Cluster's other nodes while the one in the URL is alive.
  while (!ended.aborted) {
    const sentAtMs = uptimeMs();
    try {
      if (!(await locks.renew(term))) notify({ lost: true, text: 'it has expired or been removed.' });
      clearTimeout(expiry);
      expiry = expireFrom(sentAtMs);
      trouble = '';
    } catch (error) {
      trouble = messageOf(error);
    }
    await pause(Math.min(trouble ? HEARTBEAT_MS : LONGEST_LOCK_RENEWAL_MS, term.ttlMs / 8), ended);
  }
  clearTimeout(expiry);
}
