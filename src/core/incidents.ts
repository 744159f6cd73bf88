import type { EventName } from './spec.ts';

/** What a worker or job has already been reported for. */
export interface Incidents {
  /** Reported, and not yet recovered from. */
  readonly open: readonly EventName[];
  /** When each kind of notice last happened, in Unix milliseconds. */
  readonly noticedAt: Readonly<Partial<Record<EventName, number>>>;
}

export const NO_INCIDENTS: Incidents = { open: [], noticedAt: {} };

const RECOVERABLE: readonly EventName[] = ['crash_loop', 'unhealthy', 'queue_failing', 'lock_failing', 'job_failed'];
/** The other events have no recovery. One that keeps happening is reported again after this long. */
const NOTICE_AGAIN_MS = 3_600_000;

/** The new state if the event deserves an alert, else null. */
export function raise(incidents: Incidents, event: EventName, now: number): Incidents | null {
  const { open, noticedAt } = incidents;
  if (event === 'recovered') return open.length > 0 ? { ...incidents, open: [] } : null;
  if (RECOVERABLE.includes(event)) return open.length > 0 ? null : { ...incidents, open: [event] };
  const last = noticedAt[event];
  if (last !== undefined && Math.abs(now - last) < NOTICE_AGAIN_MS) return null;
  return { open, noticedAt: { ...noticedAt, [event]: now } };
}
