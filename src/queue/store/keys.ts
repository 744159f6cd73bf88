import type { Namespace, QueueSpec } from '../../core/queue-spec.ts';
import { type Fields, isScalar } from '../envelope.ts';

/** A plain list `L` is known as the queue `list:L`, whose waiting list holds its retries. */
export const LIST_MARK = 'list:';

/** A Redis list that messages are taken from. */
export interface Lane {
  readonly queue: string;
  readonly key: string;
  /** A plain list: values without an envelope, the oldest on the left. */
  readonly bare: boolean;
}

export function keyBase({ prefix, keys }: Namespace): string {
  return `${prefix}${keys === 'legacy' ? 'redis-queue' : '{redis-queue}'}-`;
}

/** The keys of a tracked message: its state, and its unique key or "". Both are "" if it is not tracked. */
export type StateKeys = readonly [result: string, unique: string];

export function stateKeysOf(base: string, { track, id, queue, unique }: Omit<Fields, 'data'>): StateKeys {
  if (track !== true || !isScalar(id)) return ['', ''];
  return [`${base}result:${id}`, isScalar(queue) && isScalar(unique) ? uniqueKey(base, `${queue}`, `${unique}`) : ''];
}

export function uniqueKey(base: string, queue: string, unique: string): string {
  return `${base}unique:${queue.replace(/[%:]/g, encodeURIComponent)}:${unique}`;
}

/** What a consumer holds of its lane at this index. */
export function heldKey(base: string, consumer: string, laneIndex: number): string {
  return `${base}held:${consumer}:${laneIndex + 1}`;
}

export function queuesOf({ names, list }: Pick<QueueSpec, 'names' | 'list'>): readonly string[] {
  return list === null ? names : [LIST_MARK + list];
}

export function waitingLane(namespace: Namespace, queue: string): Lane {
  return { queue, key: `${keyBase(namespace)}waiting${queue}`, bare: false };
}

/** Where producers put the queue's new messages. */
export function entryLane(namespace: Namespace, queue: string): Lane {
  if (!queue.startsWith(LIST_MARK)) return waitingLane(namespace, queue);
  return { queue, key: namespace.prefix + queue.slice(LIST_MARK.length), bare: true };
}

/** In order of priority. */
export function lanesOf(namespace: Namespace, queues: readonly string[]): Lane[] {
  return queues.flatMap((queue) => {
    const entry = entryLane(namespace, queue);
    return entry.bare ? [waitingLane(namespace, queue), entry] : [entry];
  });
}
