import { messageOf } from '../core/failure.ts';
import { groupOf, overdueOf } from '../core/fleet/queries.ts';
import { reportFleet, select, type Usage } from '../core/fleet/report.ts';
import type { Fleet, Group } from '../core/fleet/state.ts';
import { runOf } from '../core/life/state.ts';
import { type Namespace, QUEUE_DEFAULTS } from '../core/queue-spec.ts';
import { redisTrouble } from '../core/redis-health.ts';
import type { Target } from '../core/spec.ts';
import type { FleetStatus, JobStatus, QueueStatus, Status, WorkerStatus } from '../core/status.ts';
import type { LogFiles } from '../logs/log-file.ts';
import { monotonicMs } from '../os/clock.ts';
import { combinedBytes } from '../os/memory.ts';
import { readMainSizes, readUsage } from '../os/usage.ts';
import type { Instances } from './instances/instances.ts';
import type { Run } from './instances/run.ts';
import type { ProcessTracker } from './processes/tracker.ts';
import type { RedisAccess } from './redis.ts';

/** Below this, what a tree's other processes could share is not worth a walk of their page tables. */
const NEGLIGIBLE_BYTES = 8 * 2 ** 20;
const REDIS_PATIENCE_MS = 1000;
/** The queues of one `status` share a look at their Redis. */
const SAME_STATUS_MS = 20;

export interface Sources {
  fleet(): Fleet;
  readonly instances: Instances;
  readonly tracker: ProcessTracker;
  readonly redis: RedisAccess;
  readonly logs: LogFiles;
}

/** The rows of `status`, with what the kernel and Redis have to add. */
export async function measureFleet(
  { fleet, instances, tracker, redis, logs }: Sources,
  targets: readonly Target[],
): Promise<FleetStatus & Pick<Status, 'queues'>> {
  const before = select(fleet(), targets);
  const pids = before.flatMap((selection) =>
    selection.instances.flatMap((key) => instances.runOf(key)?.tree.mainPid ?? []),
  );
  const shares = (name: string): boolean => {
    const { job, oneHost } = groupOf(fleet(), name)?.definition.spec ?? {};
    return Boolean(oneHost ?? job?.oneHost);
  };
  const [mainSizes, queues, lockError] = await Promise.all([
    readMainSizes(pids),
    Promise.all(before.flatMap(({ group }) => queueStatus(redis, fleet(), group) ?? [])),
    before.some(({ group }) => shares(group.name)) ? troubleOf(redis, QUEUE_DEFAULTS, null) : null,
  ]);

  tracker.discover();
  const now = monotonicMs();
  const selections = select(fleet(), targets);
  const usage = new Map<number, Usage>();
  for (const instance of selections.flatMap((selection) => selection.instances)) {
    const run = instances.runOf(instance);
    if (run && instance.pid !== null)
      usage.set(instance.serial, measure(run, mainSizes, runOf(instance.life)?.startedAt ?? now, now));
  }
  const rows = reportFleet(fleet(), selections, now, {
    usage,
    logErrorOf: ({ log }) => logs.errorAt(log.file) ?? logs.errorAt(log.stderrFile),
  });
  const withLockError = <Row extends WorkerStatus | JobStatus>(row: Row): Row =>
    lockError && shares(row.name) && !/^(paused|stopped)$/.test(row.state) && !(row.problem && 'instance' in row)
      ? { ...row, failing: true, problem: `cannot rely on its lock: ${lockError}` }
      : row;
  return { ...rows, workers: rows.workers.map(withLockError), jobs: rows.jobs.map(withLockError), queues };
}

function measure(run: Run, mainSizes: ReadonlyMap<number, number>, startedAt: number, now: number): Usage {
  const { cpu } = run;
  // Parents come first, so a child that is reaped meanwhile is not in both readings.
  const used = [...run.tree.members.values()].flatMap((member) => readUsage(member) ?? []);
  cpu.add(used, startedAt, now);
  const sizes = used.map(({ pid, residentBytes }) => ({ pid, residentBytes: mainSizes.get(pid) ?? residentBytes }));
  const [largest = 0, ...others] = sizes.map(({ residentBytes }) => residentBytes).sort((a, b) => b - a);
  const rest = others.reduce((sum, bytes) => sum + bytes, 0);
  const bytes = rest < NEGLIGIBLE_BYTES ? largest + rest : combinedBytes(sizes);
  if (bytes > 0) run.memory.bytes = bytes;
  return { memory_bytes: bytes || null, cpu_percent: cpu.percent, cpu_seconds: cpu.totalMs / 1000 };
}

function queueStatus(redis: RedisAccess, fleet: Fleet, group: Group): Promise<QueueStatus> | null {
  const { name, inUse, definition } = group;
  const { queue, redisUrl } = definition.spec;
  if (!queue || !inUse) return null;
  const problem = overdueOf(fleet, group);
  const about = { worker: name, queue: queue.list ?? queue.names.join(','), ...(problem !== null && { problem }) };
  const counting = patiently(redis.use((link) => Promise.all([link.counts(queue), link.figures(queue)]), redisUrl));
  return Promise.all([counting, troubleOf(redis, queue, redisUrl)]).then(
    ([[counts, figures], error]) => ({ ...about, ...counts, ...figures, ...(error !== null && { error }) }),
    (error) => ({ ...about, error: messageOf(error) }),
  );
}

function troubleOf(redis: RedisAccess, namespace: Namespace, ownUrl: string | null): Promise<string | null> {
  return patiently(redis.inspect(namespace, ownUrl, SAME_STATUS_MS)).then(redisTrouble, messageOf);
}

function patiently<Answer>(asking: Promise<Answer>): Promise<Answer> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error('Redis does not answer')), REDIS_PATIENCE_MS);
    asking.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
