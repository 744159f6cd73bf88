import { raise } from '../incidents.ts';
import { describeOverdue, type QueueState } from '../queue-state.ts';
import { hideSecrets } from '../secrets.ts';
import { shellQuote } from '../text.ts';
import type { Draft } from './draft.ts';
import type { Group, QueueHealth } from './state.ts';

/** A wait that hovers around its limit is one incident. */
const CAUGHT_UP_MS = 3000;
const MOST_ERROR_CHARACTERS = 500;

/** A handler's error, fit for `status` and alerts. */
export function quoteError(error: string, definition: Group['definition'] | null): string {
  return hideSecrets(error, { ...definition?.inherited, ...definition?.spec.env }).slice(0, MOST_ERROR_CHARACTERS);
}

/**
 * Alerts when a message has waited longer than `max_wait`. That is no instance's trouble: a backlog says nothing about
 * a new release, so it fails no deploy, and more instances may be just what it needs.
 */
export function judgeWait(
  draft: Draft,
  { name, definition }: Group,
  earlier: QueueHealth['overdue'],
  states: readonly QueueState[] | undefined,
): QueueHealth['overdue'] {
  const [maxWaitMs, { now }] = [definition.spec.queue?.maxWaitMs ?? null, draft.clock];
  if (maxWaitMs === null) return null;
  if (!states) return earlier;
  const text = describeOverdue(states, maxWaitMs, earlier !== null);
  if (text !== null) {
    if (!earlier?.text) draft.note(name, `${name} is behind: ${text}`);
    draft.alert(name, 'queue_failing', `${name} is behind: ${text}`);
    return { text, seenAt: now };
  }
  if (!earlier) return null;
  // A pause is no recovery.
  if (states.some(({ isPaused, waitMs }) => isPaused && (waitMs ?? 0) > maxWaitMs)) return { text: null, seenAt: now };
  return now - earlier.seenAt < CAUGHT_UP_MS ? earlier : null;
}

/**
 * Alerts when a message has gone to the failed list. One that comes within an hour of the last alert is reported when
 * that hour is over. Returns the stamp of the latest failure that needs no alert any more.
 */
export function judgeFailures(
  draft: Draft,
  { name, definition, incidents }: Group,
  earlier: QueueHealth['knownFailure'],
  states: readonly QueueState[] | undefined,
): QueueHealth['knownFailure'] {
  const { fleet, clock } = draft;
  if (!states || fleet.role.kind !== 'supervising') return earlier;
  const failures = states.flatMap(({ name: queue, lastFailure }) => (lastFailure ? { ...lastFailure, queue } : []));
  const [latest] = failures.sort((a, b) => b.stamp - a.stamp);
  if (!latest) return 0;
  // At a first reading, the alerts of earlier supervisors tell what is news.
  const knownUntil = incidents.noticedAt.message_failed ?? fleet.role.since;
  if (earlier === null ? clock.wall - latest.agoMs < knownUntil : latest.stamp === earlier) return latest.stamp;
  if (!raise(incidents, 'message_failed', clock.wall)) return earlier ?? 0;
  const cause = latest.error === null ? 'it is malformed' : quoteError(latest.error, definition);
  const advice = `See: tsup-ervisor queue failed${latest.error === null ? '' : ` ${shellQuote(latest.queue)}`}`;
  draft.alert(name, 'message_failed', `a message of ${latest.queue} is in the failed list: ${cause}\n${advice}`);
  return latest.stamp;
}
