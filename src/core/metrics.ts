import type { Reason } from './life/state.ts';
import { labelOf } from './spec.ts';
import type { QueueStatus, RunStatus, Status } from './status.ts';

type Labels = Readonly<Record<string, string | number>>;
type Sample = readonly [Labels, number | boolean | null];

/** Prometheus sees no increase in a series that begins at 1, so each is there from the start. */
const NO_RESTARTS: Readonly<Record<Exclude<Reason, 'stopped'>, 0>> = {
  exit: 0,
  signal: 0,
  spawn_failed: 0,
  memory_limit: 0,
  unhealthy: 0,
  max_uptime: 0,
  timeout: 0,
  replaced: 0,
  killed: 0,
  unknown: 0,
};

/** The Prometheus text format. */
export function renderMetrics(status: Status): string {
  const { running, config_changed, workers, jobs, queues, totals, scaling = [], paused_since } = status;
  // While a `start_first` replacement overlaps, two processes share a label. The first listed is the instance.
  const instances = workers.filter(
    (worker, index) => worker.name !== workers[index - 1]?.name || worker.instance !== workers[index - 1]?.instance,
  );
  const failing = new Set(workers.flatMap((one) => (one.failing ? labelOf(one.name, one.instance) : [])));
  // `job` and `instance` are Prometheus's own labels.
  const byInstance = (pick: (worker: Status['workers'][number]) => Sample[1]): Sample[] =>
    instances.map((worker) => [{ name: worker.name, index: worker.instance }, pick(worker)]);
  const byJob = (pick: (job: Status['jobs'][number]) => Sample[1]): Sample[] =>
    jobs.map((job) => [{ name: job.name }, pick(job)]);
  const byRun = (pick: (run: RunStatus) => Sample[1]): Sample[] => [...byInstance(pick), ...byJob(pick)];
  // Instances that have no problem of their own show that of their queue, and do get work done.
  const isConsumed = (queue: QueueStatus): boolean => {
    const own = workers.filter(({ name }) => name === queue.worker);
    return own.length === 0 || own.some(({ problem }) => !problem || problem === queue.problem);
  };
  const byQueue = (pick: (queue: QueueStatus) => Sample[1] | undefined, labels: Labels = {}): Sample[] =>
    queues.map((queue) => [{ name: queue.worker, queue: queue.queue, ...labels }, pick(queue) ?? null]);
  const workerNames = [...new Set(workers.map(({ name }) => name))];
  return [
    family('up', 'Whether the supervisor is running.', [[{}, running]]),
    family('config_changed', 'Whether a reload would change something.', [[{}, config_changed]]),
    family('paused', 'Whether "pause" holds all workers and jobs.', [[{}, Boolean(paused_since)]]),
    family(
      'instances',
      'Instances of a worker that scales.',
      scaling.map(({ worker, instances }) => [{ name: worker }, instances]),
    ),
    family(
      'instances_override',
      'The count that "scale" has set.',
      scaling.map(({ worker, override }) => [{ name: worker }, override]),
    ),
    family(
      'backlog',
      'Jobs that wait for a worker, as its "backlog" last read.',
      scaling.map(({ worker, backlog }) => [{ name: worker }, backlog]),
    ),
    family(
      'backlog_up',
      'Whether that reading works.',
      scaling.map(({ worker, backlog, problem }) => [
        { name: worker },
        problem === null && backlog === null ? null : problem === null,
      ]),
    ),
    family(
      'worker_up',
      'Whether the instance is running and ready.',
      byInstance(({ state }) => state === 'running'),
    ),
    family(
      'worker_failing',
      'Whether the instance is wanted but failing.',
      byInstance(({ name, instance }) => failing.has(labelOf(name, instance))),
    ),
    family(
      'restarts_total',
      'Restarts, by the reason that the previous run ended.',
      workerNames.flatMap((name) =>
        Object.entries({ ...NO_RESTARTS, ...totals[name]?.restarts }).map(
          ([reason, count]): Sample => [{ name, reason }, count],
        ),
      ),
    ),
    family(
      'memory_bytes',
      'Memory of the process tree.',
      byRun((run) => run.memory_bytes),
    ),
    family(
      'memory_limit_bytes',
      'The configured memory_limit.',
      byRun((run) => run.memory_limit_bytes),
    ),
    family(
      'cpu_seconds_total',
      'CPU time of the run in progress.',
      byRun((run) => run.cpu_seconds),
    ),
    family(
      'log_dropped_bytes_total',
      'Output that could not be written.',
      [...workerNames, ...jobs.map(({ name }) => name)].map((name) => [{ name }, totals[name]?.dropped_log_bytes ?? 0]),
    ),
    family(
      'job_running',
      'Whether a run is in progress.',
      byJob(({ pid }) => pid !== null),
    ),
    family(
      'job_runs_total',
      'Finished runs and skipped slots.',
      jobs.flatMap(({ name, skipped }): Sample[] => [
        [{ name, result: 'success' }, totals[name]?.succeeded ?? 0],
        [{ name, result: 'failure' }, totals[name]?.failed ?? 0],
        [{ name, result: 'skipped' }, skipped],
      ]),
    ),
    family(
      'job_last_success_timestamp_seconds',
      'When a run last succeeded.',
      byJob(({ last_success }) => (last_success === null ? null : Date.parse(last_success) / 1000)),
    ),
    family(
      'job_last_duration_seconds',
      'How long the last run took.',
      byJob(({ last_run }) => last_run && last_run.duration_ms / 1000),
    ),
    family(
      'queue_up',
      "Whether the queue's Redis answers, takes writes and evicts nothing, and a consumer gets work done.",
      byQueue((queue) => !('error' in queue) && isConsumed(queue)),
    ),
    family(
      'queue_paused',
      "Whether any of the worker's queues is paused.",
      byQueue(({ paused_queues }) => paused_queues && paused_queues.length > 0),
    ),
    family(
      'queue_rate_limited',
      'Whether the rate has lately made messages wait.',
      byQueue(({ rate_limited }) => rate_limited),
    ),
    family(
      'queue_oldest_wait_seconds',
      'How long the next message has waited.',
      byQueue(({ oldest_wait_ms: ms }) => ms && ms / 1000),
    ),
    family('queue_finished_total', 'Messages that are done or went to the failed list, on all hosts.', [
      ...byQueue(({ done_total }) => done_total, { result: 'done' }),
      ...byQueue(({ failed_total }) => failed_total, { result: 'failed' }),
    ]),
    family(
      'queue_messages',
      'Messages in the queue, by state.',
      queues.flatMap((queue) =>
        !('waiting' in queue)
          ? []
          : (['waiting', 'running', 'delayed', 'failed'] as const).map(
              (state): Sample => [{ name: queue.worker, queue: queue.queue, state }, queue[state]],
            ),
      ),
    ),
  ].join('');
}

function family(suffix: string, help: string, samples: readonly Sample[]): string {
  const name = `tsup_ervisor_${suffix}`;
  const lines = samples
    .filter(([, value]) => value !== null)
    .map(([labels, value]) => `${name}${renderLabels(labels)} ${Number(value)}\n`);
  if (lines.length === 0) return '';
  return `# HELP ${name} ${help}\n# TYPE ${name} ${suffix.endsWith('_total') ? 'counter' : 'gauge'}\n${lines.join('')}`;
}

function renderLabels(labels: Labels): string {
  const pairs = Object.entries(labels).map(
    ([key, value]) => `${key}="${String(value).replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`,
  );
  return pairs.length > 0 ? `{${pairs.join(',')}}` : '';
}
