import { labelOf, type Spec } from '../spec.ts';
import { formatDuration } from '../units.ts';
import type { Draft } from './draft.ts';
import type { QueueReading } from './events.ts';
import { allInstances, consumerOf, groupOf, isQueueWell, isSwitchedOn, specOf } from './queries.ts';
import { judgeFailures, judgeWait, quoteError } from './queue-alerts.ts';
import { ALERT_AFTER_MS, type ConsumerHealth, type Fleet, type Group, type Instance } from './state.ts';

const READ_EVERY_MS = 1000;
/** A trial may be short, and must not end between two readings of a handler that is failing. */
const READ_IN_ROLLOUT_MS = 100;
/** After an outage, consumers need a moment to renew their leases. */
const MISSING_MS = 2000;
/** A handler module may take a while to load. */
const FIRST_LEASE_MS = 30_000;

function isWatched({ role }: Fleet, group: Group | undefined): group is Group {
  return group?.inUse === true && group.definition.spec.queue !== null && role.kind === 'supervising';
}

export function askForReading(draft: Draft, name: string): void {
  const group = groupOf(draft.fleet, name);
  const queue = isWatched(draft.fleet, group) && group.definition.spec.queue;
  if (!queue) return;
  if (isSwitchedOn(draft.fleet, group))
    draft.emit({ type: 'readQueue', name, queue, redisUrl: group.definition.spec.redisUrl });
  else remind(draft, group);
}

/** Learns from Redis which of a worker's consumers get work done, and alerts if any does not. */
export function judgeConsumers(draft: Draft, name: string, reading: QueueReading): void {
  const { fleet, clock } = draft;
  const group = groupOf(fleet, name);
  if (!isWatched(fleet, group)) return;
  remind(draft, group);
  const before = fleet.queues.get(name);
  const consumers = new Map<number, ConsumerHealth>();
  let hasChanged = false;
  for (const instance of allInstances(group)) {
    const earlier = consumerOf(fleet, instance);
    const health = healthOf(group, instance, earlier, reading, clock.now);
    if (!health || instance.mark === null) continue;
    consumers.set(instance.mark, health);
    hasChanged ||= health.kind !== earlier?.kind;
    if (health.kind !== 'failing') continue;
    const summary = `${labelOf(name, instance.index)} ${health.text}`;
    if (earlier?.kind !== 'failing') draft.note(name, summary);
    draft.alert(name, 'queue_failing', summary);
  }
  const troubledSince = reading.trouble === null ? null : (before?.troubledSince ?? clock.now);
  const overdue = judgeWait(draft, group, before?.overdue ?? null, reading.report?.states);
  const knownFailure = judgeFailures(draft, group, before?.knownFailure ?? null, reading.report?.states);
  fleet.queues = new Map(fleet.queues).set(name, { troubledSince, consumers, overdue, knownFailure });
  hasChanged ||= (overdue === null) !== !before?.overdue;
  if (troubledSince !== null && clock.now - troubledSince >= ALERT_AFTER_MS)
    draft.alert(name, 'queue_failing', `the queue of ${name} is failing: ${reading.trouble}`);
  if (hasChanged || troubledSince !== before?.troubledSince) draft.touch(name);
  // A worker that has scaled to nothing has no instance to show that it is well again.
  const isEmpty = group.instances.length === 0 && group.incidents.open.includes('queue_failing');
  if (isEmpty && isQueueWell(fleet, name)) draft.alert(name, 'recovered', `${name} has recovered`);
}

function healthOf(
  group: Group,
  instance: Instance,
  earlier: ConsumerHealth | undefined,
  { report }: QueueReading,
  now: number,
): ConsumerHealth | undefined {
  const { life, launched } = instance;
  // A run that still uses the previous Redis or prefix cannot be judged by this reading.
  const placeOf = ({ redisUrl, queue }: Spec): string => `${redisUrl} ${queue?.prefix} ${queue?.keys}`;
  if (life.phase.kind !== 'alive' || placeOf(specOf(group, instance)) !== placeOf(group.definition.spec))
    return undefined;

  const consumer = report?.consumers.find(({ mark }) => mark === instance.mark);
  if (consumer?.failing) {
    // While its queues are paused it is asked for nothing, and cannot show that it works again.
    if (report?.states?.every(({ isPaused }) => isPaused) && !isOnTrial(instance)) return { kind: 'excused' };
    return { kind: 'failing', text: `gets no message done: ${quoteError(consumer.failing, launched)}` };
  }
  const { minUptimeMs, stopTimeoutMs } = specOf(group, instance);
  // A handler that hangs or fails slowly outlives `min_uptime`, so the trial waits for as long as a job may take.
  if (consumer?.unproven && minUptimeMs > 0 && isOnTrial(instance)) {
    const hasHadWorkForMs = now - life.phase.run.startedAt - (consumer.rateWaitMs ?? 0);
    // The second `min_uptime` is for a retry, or another message, to succeed.
    if (consumer.hasOnlyFailed !== undefined && hasHadWorkForMs >= 2 * minUptimeMs)
      return { kind: 'failing', text: `has failed every message: ${quoteError(consumer.hasOnlyFailed, launched)}` };
    if (stopTimeoutMs === null || hasHadWorkForMs < minUptimeMs + stopTimeoutMs) return undefined;
    return { kind: 'failing', text: `got no message done within its stop_timeout of ${formatDuration(stopTimeoutMs)}` };
  }
  if (consumer) return { kind: 'well' };
  // No consumer can keep a lease in a Redis that is away or takes no writes.
  if (!report) return earlier?.kind === 'failing' ? earlier : { kind: 'excused' };
  if (earlier?.kind === 'failing') return earlier;
  const hasHadLease = earlier?.kind === 'well' || earlier?.kind === 'missing';
  if (!hasHadLease && now - life.phase.run.startedAt < FIRST_LEASE_MS) return undefined;
  const since = earlier?.kind === 'missing' ? earlier.since : now;
  if (now - since < MISSING_MS) return { kind: 'missing', since };
  return { kind: 'failing', text: 'is not consuming: it has no lease in Redis, so it is frozen, stuck or cut off' };
}

function isOnTrial({ replacement, life }: Instance): boolean {
  if (!replacement || replacement.stage === 'over' || replacement.purpose === 'rollback') return false;
  return life.runs > replacement.afterRun;
}

function remind(draft: Draft, { name, rollout }: Group): void {
  draft.remind('readingDue', name, rollout ? READ_IN_ROLLOUT_MS : READ_EVERY_MS);
}
