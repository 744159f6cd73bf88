import type { QueueSpec, Rate } from './queue-spec.ts';
import type { Backlog } from './scaling.ts';
import type { QueueFigures } from './status.ts';
import { formatDuration } from './units.ts';

/** What Redis knows of one queue, beside how many messages it has. */
export interface QueueState {
  readonly name: string;
  readonly isPaused: boolean;
  /** A rate has lately made its messages wait. */
  readonly isRateLimited: boolean;
  /** How long its next message has waited; 0 if there is none. Null if that message has no time, or was not read. */
  readonly waitMs: number | null;
  readonly resumedAgoMs: number | null;
  readonly doneTotal: number;
  readonly failedTotal: number;
  readonly lastFailure: LastFailure | null;
}

/** The latest message that a consumer moved to the failed list. */
export interface LastFailure {
  /** By Redis's clock, so it only tells one failure from another. */
  readonly stamp: number;
  readonly agoMs: number;
  readonly error: string | null;
}

export interface QueueStats {
  readonly name: string;
  readonly waiting: number;
  readonly running: number;
  readonly delayed: number;
  /** In the failed list now. */
  readonly failed: number;
  readonly consumers: number;
  readonly paused: boolean;
  /** How long the next message has waited. Null if it has no time. */
  readonly oldestWaitMs: number | null;
  readonly doneTotal: number;
  readonly failedTotal: number;
}

/** Only `cancelled` says that the message will not run. An untracked one that has finished is `unknown`. */
export type CancelOutcome = 'cancelled' | 'running' | 'done' | 'failed' | 'unknown';

/** For the `status` of a worker, which may have several queues. */
export function figuresOf(states: readonly QueueState[], { rate }: Pick<QueueSpec, 'rate'>): QueueFigures {
  const paused = states.flatMap(({ name, isPaused }) => (isPaused ? name : []));
  const longestMs = Math.max(0, ...states.map(({ waitMs }) => waitMs ?? 0));
  return {
    paused: paused.length === states.length,
    paused_queues: paused,
    rate_limited: rate !== null && states.some(({ isRateLimited, isPaused }) => isRateLimited && !isPaused),
    oldest_wait_ms: longestMs === 0 && states.some(({ waitMs }) => waitMs === null) ? null : longestMs,
    done_total: states.reduce((sum, { doneTotal }) => sum + doneTotal, 0),
    failed_total: states.reduce((sum, { failedTotal }) => sum + failedTotal, 0),
  };
}

/**
 * Says which queue has let a message wait for too long, if one has. After a pause a queue gets `maxWaitMs` to catch up,
 * unless it `wasOverdue` before.
 */
export function describeOverdue(states: readonly QueueState[], maxWaitMs: number, wasOverdue: boolean): string | null {
  const late = states.find(
    ({ isPaused, waitMs, resumedAgoMs }) =>
      !isPaused && (waitMs ?? 0) > maxWaitMs && (wasOverdue || resumedAgoMs === null || resumedAgoMs > maxWaitMs),
  );
  if (!late) return null;
  const waited = `a message of ${late.name} has waited ${formatDuration(late.waitMs ?? 0)}`;
  return `${waited}, over the max_wait of ${formatDuration(maxWaitMs)}${late.isRateLimited ? '; its rate is used up' : ''}`;
}

/**
 * The part of a backlog that more instances could start. Instances that use up the rate are enough, but one of them
 * has to stay for the next free place.
 */
export function withinRate({ waiting, running }: Backlog, rate: Rate | null, states: readonly QueueState[]): Backlog {
  if (rate === null) return { waiting, running };
  const most = !states.some(({ isRateLimited }) => isRateLimited) ? rate.count : running === 0 ? 1 : 0;
  return { waiting: Math.min(waiting, most), running };
}
