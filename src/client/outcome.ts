import type { Outcome } from '../core/fleet/events.ts';
import type { Pending } from '../core/status.ts';
import { listSome } from '../core/text.ts';
import { formatDuration } from '../core/units.ts';

/** A trial that ends on time may be seen to run over by this much. */
const TRIAL_SLACK_MS = 400;

export function describePending({ label, doing, forMs, killInMs, trialMs }: Pending): string {
  if (trialMs !== undefined && forMs >= trialMs + TRIAL_SLACK_MS)
    return `${label} (on trial until it has passed its health check, or finished a message)`;
  const limit = trialMs
    ? ` of ${formatDuration(trialMs)}`
    : killInMs === null
      ? ''
      : `, ${formatDuration(killInMs)} left`;
  return `${label}${doing === 'running' ? ' to exit' : ''} (${doing} for ${formatDuration(forMs)}${limit})`;
}

export function describeUnhandled({ unhandled = [] }: Outcome): string[] {
  return [...new Set(unhandled.map((one) => one.signal))].map((signal) => {
    const labels = unhandled.flatMap((one) => (one.signal === signal ? one.label : []));
    return `${listSome(labels, 10)} died of ${signal} instead of handling it, so any job in progress was cut short`;
  });
}

/** What the caller might otherwise take for done. */
export function notesOnOutcome({ notes = [], waitsFor }: Outcome): readonly string[] {
  if (waitsFor === undefined) return notes;
  return [
    ...notes,
    `this goes on in the background: it has to wait for ${waitsFor}, which is waiting for this command`,
  ];
}
