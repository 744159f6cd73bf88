import { describeExit } from '../core/describe-exit.ts';
import { labelOf } from '../core/spec.ts';
import type { ExitRecord, JobStatus, Status, WorkerStatus } from '../core/status.ts';
import { listSome, plainText, plural } from '../core/text.ts';
import { formatDuration, formatSize } from '../core/units.ts';
import { noteOnQueue } from './notes.ts';
import { formatMoment } from './time.ts';

/** Each worker and job, with a status that has only its own rows. */
export function splitByName(status: Status): Map<string, Status> {
  type Rows = { [Key in 'workers' | 'jobs' | 'queues' | 'scaling']-?: NonNullable<Status[Key]>[number][] };
  const empty = (): Status & Rows => ({ ...status, workers: [], jobs: [], queues: [], scaling: [] });
  const parts = new Map(Object.keys(status.totals).map((name) => [name, empty()]));
  for (const row of status.workers) parts.get(row.name)?.workers.push(row);
  for (const row of status.jobs) parts.get(row.name)?.jobs.push(row);
  for (const row of status.queues) parts.get(row.worker)?.queues.push(row);
  for (const row of status.scaling ?? []) parts.get(row.worker)?.scaling.push(row);
  return parts;
}

/** One line in plain words. */
export function summarize(
  label: string,
  { running, workers, jobs, queues, scaling: [scaling] = [] }: Status,
  history: readonly ExitRecord[],
): string {
  const [latest] = history;
  const lastEnd = latest ? `last ended at ${formatMoment(latest.at)}: ${describeExit(latest)}` : 'no exit is recorded';
  if (!running) return plainText(`${label} is not supervised, as the supervisor is not running; ${lastEnd}`);
  const [job] = jobs;
  if (job) return plainText(`${label} ${summarizeJob(job)}`);
  const [queue] = queues;
  const consumer = workers.find(({ problem }) => problem);
  if (consumer)
    return plainText(`${labelOf(consumer.name, consumer.instance)} ${consumer.problem?.replace(/\s+/g, ' ')}`);
  if (scaling?.problem) return plainText(`${label} ${scaling.problem}`);
  if (queue && 'error' in queue) return plainText(`the queue of ${label} is failing: ${queue.error}`);
  const failing = workers.filter((worker) => worker.failing || worker.state === 'backoff');
  const worst = failing.toSorted((a, b) => b.failures - a.failures)[0];
  if (worst) {
    const who = failing.length === workers.length ? label : labelOf(worst.name, worst.instance);
    return plainText(`${who} ${summarizeFailure(worst)}`);
  }
  if (queue?.problem) return plainText(`${label} ${queue.problem}`);
  const runsOn = workers.find(({ runs_on }) => runs_on)?.runs_on;
  if (runsOn) return plainText(`${label} waits, as it runs on ${runsOn}; ${lastEnd}`);
  const states = [...new Set(workers.map(({ state }) => state))].join(' and ') || 'without instances';
  const rolledBack = workers.some(({ rolled_back }) => rolled_back) ? ', rolled back to its previous definition' : '';
  const note = queue && noteOnQueue(queue);
  return plainText(`${label} is ${states}${rolledBack}${note ? ` (queue: ${note})` : ''}; ${lastEnd}`);
}

function summarizeFailure({
  state,
  failures,
  failing_since,
  last_exit,
  next_try_ms,
  waiting_for,
  uptime_ms,
}: WorkerStatus): string {
  if (waiting_for.length > 0 || !last_exit) return `is waiting for ${listSome(waiting_for)}, which is not ready`;
  if (state === 'stopped') return `is stopped until the next start: ${describeExit(last_exit)}`;
  const since = failing_since === null ? '' : ` since ${formatMoment(failing_since)}`;
  const next =
    state === 'failed'
      ? 'given up until the next start'
      : next_try_ms === null
        ? `trying again, up for ${formatDuration(uptime_ms ?? 0)}`
        : `next try in ${formatDuration(next_try_ms)}`;
  return `is crashing${since}: ${describeExit(last_exit)}, ${plural(failures, 'time')}; ${next}`;
}

function summarizeJob({
  state,
  uptime_ms,
  last_run,
  last_success,
  next_run,
  last_skip,
  skipped,
  problem,
}: JobStatus): string {
  return [
    uptime_ms === null ? `is ${state}` : `has been running for ${formatDuration(uptime_ms)}`,
    ...(problem ? [`it ${problem}`] : []),
    last_run
      ? `its last run ${last_run.failed ? 'failed' : 'ended'} at ${formatMoment(last_run.at)}: ${describeExit(last_run)}`
      : 'it has not finished a run yet',
    ...(last_run?.failed && last_success && last_success > last_run.at
      ? [`another host succeeded at ${formatMoment(last_success)}`]
      : []),
    ...(last_skip && !problem
      ? [`${plural(skipped, 'run')} skipped, last at ${formatMoment(last_skip.at)} (${last_skip.cause})`]
      : []),
    ...(next_run ? [`next run at ${formatMoment(next_run)}`] : []),
  ].join('; ');
}

const TRENDS = { leak: ', which grew steadily, as a leak does', spike: ', after a sudden spike' } as const;

/** What helps to understand an exit, beyond its cause. */
export function remarksOn(exit: ExitRecord): string[] {
  // Memory grows in any young process, which is no news about one that was asked to stop or has succeeded.
  const trend = exit.memory_trend && (exit.failed || exit.reason === 'memory_limit') ? TRENDS[exit.memory_trend] : '';
  return [
    ...(exit.memory_bytes === null ? [] : [`memory was ${formatSize(exit.memory_bytes)}${trend}`]),
    ...(exit.reason === 'signal' && exit.signal === 'SIGKILL'
      ? [
          'Not sent by the supervisor: a person, a script, the process itself, or the kernel when out of memory (see dmesg).',
        ]
      : []),
    ...(exit.reason === 'unknown'
      ? ['It was started by an earlier supervisor, and only a parent learns an exit code.']
      : []),
  ];
}
