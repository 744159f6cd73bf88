import { createHash, randomUUID } from 'node:crypto';
import { messageOf } from '../../core/failure.ts';
import type { QueueSpec } from '../../core/queue-spec.ts';
import { delayAfter, type RetryDelay } from '../../core/retry-delay.ts';
import { formatDuration } from '../../core/units.ts';
import {
  attemptsOf,
  dataJsonOf,
  type Envelope,
  editEnvelope,
  MOST_MESSAGE_BYTES,
  scalarText,
  waitsSince,
} from '../envelope.ts';
import { oneLine } from '../json.ts';
import { printable, shortened } from '../printable.ts';
import type { Move } from '../store/exchange.ts';
import type { FailedRun } from './hold-back.ts';
import type { Answer, Delivery } from './runner.ts';

export type RetryPolicy = Pick<QueueSpec, 'maxAttempts' | 'serial'> & RetryDelay;

export interface Decision {
  readonly move: Move;
  /** For the log. */
  readonly note?: string;
}

const MOST_ERROR_CHARACTERS = 2000;
const MOST_STACK_CHARACTERS = 8000;
/** "Not yet" has no limit, so with no retry delay it would spin. */
const SHORTEST_NOT_YET_MS = 10;
const FORGET: Decision = { move: { to: 'nowhere' } };

/**
 * Where a message goes after its handler has answered. The arithmetic is workerman/redis-queue's. An error that does not
 * `count` leaves the message at the front, with its attempts.
 */
export function decide(delivery: Delivery, answer: Answer, policy: RetryPolicy, counts: boolean): Decision {
  if (answer.kind === 'done')
    return delivery.envelope.fields.track === true ? keepResult(delivery, answer.resultJson) : FORGET;
  if (answer.kind === 'not_yet') {
    return { move: again(delivery, policy, Math.max(SHORTEST_NOT_YET_MS, answer.delayMs ?? policy.retryDelayMs), {}) };
  }

  const error = shortened(answer.error, MOST_ERROR_CHARACTERS);
  const cause = answer.kind === 'error' && answer.where ? `${error} (${answer.where})` : error;
  if (answer.kind === 'error' && (!counts || answer.isBlameless)) {
    const move = counts
      ? again(delivery, policy, Math.max(SHORTEST_NOT_YET_MS, policy.retryDelayMs), { error })
      : again(delivery, { ...policy, serial: true }, 0, { error });
    return { move, note: describe(delivery, `failed, with no attempt counted: ${cause}`) };
  }
  const attempts = attemptsOf(delivery.envelope) + (answer.kind === 'error' ? 1 : 0);
  const changes = { attempts, max_attempts: policy.maxAttempts, error };
  if (answer.kind === 'error' && attempts <= policy.maxAttempts) {
    const delayMs = delayAfter(attempts, policy, Math.random());
    const what = `failed on run ${attempts} of ${policy.maxAttempts + 1}, again in ${formatDuration(delayMs)}`;
    return { move: again(delivery, policy, delayMs, changes), note: describe(delivery, `${what}: ${cause}`) };
  }
  const text = editEnvelope(delivery.envelope.text, {
    ...changes,
    queue: delivery.lane.queue,
    failed_at: Math.floor(Date.now() / 1000),
    stack: answer.stack ? shortened(answer.stack, MOST_STACK_CHARACTERS) : undefined,
    nonce: undefined,
    waits_since: undefined,
  });
  const state = JSON.stringify({ state: 'failed', result: null, error });
  return { move: { to: 'failed', text, state }, note: describe(delivery, `is moved to the failed list: ${cause}`) };
}

/** Null unless the answer is a failure. Discarding a message, or putting it off, is a handler at work. */
export function failedRunOf(
  { envelope, lane }: Delivery,
  answer: Answer,
  isProbe: boolean,
  policy: RetryPolicy,
): FailedRun | null {
  if (answer.kind !== 'error' && answer.kind !== 'unusable') return null;
  const isBlameless = answer.kind === 'error' && answer.isBlameless === true;
  // A producer's ids need not be unique.
  const identity = `${scalarText(envelope.fields.id)} ${dataJsonOf(envelope)}`;
  return {
    key: createHash('sha1').update(identity).digest('base64'),
    queue: lane.queue,
    error: shortened(answer.error, MOST_ERROR_CHARACTERS),
    isFirstRun: isFirstRun(envelope),
    wasBlamed: attemptsOf(envelope) > 0,
    isLastAttempt: !isBlameless && attemptsOf(envelope) >= policy.maxAttempts,
    isProbe,
    isBlameless,
    isFinal: answer.kind === 'unusable',
    isUnread: answer.isUnread ?? false,
  };
}

export function isFirstRun(envelope: Envelope): boolean {
  const { fields } = envelope;
  return fields.nonce === undefined && (fields.attempts === 0 || attemptsOf(envelope) === 0);
}

function again(
  delivery: Delivery,
  policy: RetryPolicy,
  delayMs: number,
  changes: Record<string, string | number>,
): Move {
  // One that keeps its place goes on waiting, as do those behind it.
  const wait = policy.serial ? {} : { waits_since: waitsSince(delayMs) };
  // The delayed messages are a set: without the nonce, two with equal bytes would become one.
  const text = editEnvelope(delivery.envelope.text, {
    ...changes,
    ...wait,
    queue: delivery.lane.queue,
    nonce: randomUUID(),
  });
  return { to: policy.serial ? 'front' : 'delayed', delayMs, text };
}

// The work is done, so a result that cannot be kept is no reason to run it again.
function keepResult(delivery: Delivery, resultJson: () => string): Decision {
  try {
    const json = oneLine(resultJson());
    if (Buffer.byteLength(json) > MOST_MESSAGE_BYTES) throw new Error('it is over 16MB');
    return { move: { to: 'nowhere', state: `{"state":"done","result":${json},"error":null}` } };
  } catch (cause) {
    const error = shortened(`its result could not be kept: ${messageOf(cause)}`, MOST_ERROR_CHARACTERS);
    const state = JSON.stringify({ state: 'done', result: null, error });
    return { move: { to: 'nowhere', state }, note: describe(delivery, `is done, but ${error}`) };
  }
}

function describe({ lane, envelope }: Delivery, what: string): string {
  return printable(`Message ${shortened(scalarText(envelope.fields.id), 80)} of ${lane.queue} ${what}`);
}
