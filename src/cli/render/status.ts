import { version as ownVersion } from '../../../package.json';
import { describeExit } from '../../core/describe-exit.ts';
import { labelOf } from '../../core/spec.ts';
import {
  type JobStatus,
  type QueueStatus,
  type RunStatus,
  type ScalingStatus,
  type Status,
  troubleOfQueue,
  type WorkerStatus,
} from '../../core/status.ts';
import { listSome, plainText, plural } from '../../core/text.ts';
import { formatDuration, formatSize } from '../../core/units.ts';
import { paint } from '../print.ts';
import { type Column, renderTable } from './table.ts';
import { formatMoment } from './time.ts';

/** Quiet when all is well: a column with nothing to say is left out. */
export function renderStatus(status: Status, moreNotes: readonly string[] = []): string {
  const tables = [
    table(WORKER_COLUMNS, status.workers),
    table(SCALING_COLUMNS, status.scaling ?? []),
    table(JOB_COLUMNS, status.jobs),
    table(QUEUE_COLUMNS, status.queues),
  ];
  return [...tables, [...footnotes(status), ...moreNotes].join('\n')].filter(Boolean).join('\n\n');
}

function table<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string {
  return rows.length === 0 ? '' : renderTable(columns, rows, paint.dim).join('\n');
}

export function paintState({ state, failing }: WorkerStatus | JobStatus): string {
  if (failing) return paint.red(state);
  if (state === 'running') return paint.green(state);
  return state === 'stopped' || state === 'paused' ? paint.dim(state) : state === 'idle' ? state : paint.yellow(state);
}

export function describeMemory({ memory_bytes: used, memory_limit_bytes: limit }: RunStatus): string {
  if (used === null) return '';
  const text = limit === null ? formatSize(used) : `${formatSize(used)}/${formatSize(limit)}`;
  return limit !== null && isNearLimit(used, limit) ? paint.yellow(text) : text;
}

export function describeCrashes({ crashes }: WorkerStatus): string {
  return crashes ? paint.yellow(String(crashes)) : '';
}

export function isNearLimit(usedBytes: number, limitBytes: number): boolean {
  return usedBytes > limitBytes * 0.9;
}

const optional = <Value>(value: Value | null, show: (value: Value) => string): string =>
  value === null ? '' : show(value);

const WORKER_COLUMNS: readonly Column<WorkerStatus>[] = [
  { title: 'WORKER', cell: ({ name, instance }) => labelOf(name, instance) },
  { title: 'STATE', cell: paintState },
  { title: 'PID', side: 'right', cell: ({ pid }) => optional(pid, String) },
  { title: 'UPTIME', side: 'right', cell: ({ uptime_ms }) => optional(uptime_ms, formatDuration) },
  { title: 'RESTARTS', side: 'right', cell: ({ restarts }) => String(restarts) },
  { title: 'CRASHES', side: 'right', cell: describeCrashes },
  {
    title: 'CPU',
    side: 'right',
    cell: ({ cpu_percent }) => optional(cpu_percent, (percent) => `${Math.round(percent)}%`),
  },
  { title: 'MEMORY', side: 'right', cell: describeMemory },
  { title: 'LISTEN', cell: ({ listen = [] }) => plainText(listen.join(' ')) },
  { title: 'RELEASE', cell: ({ release }) => plainText(release ?? '') },
  { title: '', cell: (worker) => plainText(noteOn(worker)) },
];

export function noteOn({
  state,
  failing,
  problem,
  last_exit,
  next_try_ms,
  stopping_ms,
  waiting_for,
  runs_on,
  held_by,
}: WorkerStatus): string {
  if (problem) return problem.replace(/\s+/g, ' ').slice(0, 120);
  if (state === 'held') return `by exec (pid ${held_by})`;
  if (runs_on) return `runs on ${runs_on}`;
  if (waiting_for.length > 0) return `for ${listSome(waiting_for)}`;
  if (stopping_ms !== null && !(failing && last_exit)) return `finishing for ${formatDuration(stopping_ms)}`;
  if (!last_exit || !(failing || state === 'backoff')) return '';
  return `${describeExit(last_exit)}${state === 'backoff' && next_try_ms ? `; next try in ${formatDuration(next_try_ms)}` : ''}`;
}

const SCALING_COLUMNS: readonly Column<ScalingStatus>[] = [
  { title: 'SCALING', cell: ({ worker }) => worker },
  { title: 'INSTANCES', side: 'right', cell: ({ instances }) => String(instances) },
  { title: 'CONFIG', side: 'right', cell: ({ min, max }) => (min === max ? String(min) : `${min}-${max}`) },
  { title: 'BACKLOG', side: 'right', cell: ({ backlog }) => optional(backlog, String) },
  {
    title: '',
    cell: ({ worker, override }) => optional(override, () => paint.yellow(`set by hand, until "scale ${worker} auto"`)),
  },
  { title: '', cell: ({ problem }) => optional(problem, (text) => paint.red(plainText(text).replace(/\s+/g, ' '))) },
];

const JOB_COLUMNS: readonly Column<JobStatus>[] = [
  { title: 'JOB', cell: ({ name }) => name },
  { title: 'STATE', cell: paintState },
  { title: 'PID', side: 'right', cell: ({ pid }) => optional(pid, String) },
  { title: 'UPTIME', side: 'right', cell: ({ uptime_ms }) => optional(uptime_ms, formatDuration) },
  { title: 'MEMORY', side: 'right', cell: describeMemory },
  { title: 'NEXT RUN', cell: ({ next_run }) => optional(next_run, formatMoment) },
  { title: 'SKIPPED', side: 'right', cell: ({ skipped }) => (skipped > 0 ? String(skipped) : '') },
  {
    title: 'LAST RUN',
    cell: ({ last_run }) => optional(last_run, (exit) => plainText(`${formatMoment(exit.at)}  ${describeExit(exit)}`)),
  },
  { title: '', cell: ({ held_by }) => (held_by ? `by exec (pid ${held_by})` : '') },
  { title: '', cell: ({ problem }) => (problem ? paint.red(plainText(problem)) : '') },
];

const QUEUE_COLUMNS: readonly Column<QueueStatus>[] = [
  { title: 'QUEUE', cell: ({ queue }) => plainText(queue) },
  { title: 'WORKER', cell: ({ worker }) => worker },
  ...(['waiting', 'running', 'delayed', 'failed'] as const).map(
    (key): Column<QueueStatus> => ({
      title: key.toUpperCase(),
      side: 'right',
      cell: (queue) => ('waiting' in queue ? String(queue[key]) : ''),
    }),
  ),
  { title: 'OLDEST', side: 'right', cell: ({ oldest_wait_ms: ms }) => (ms ? formatDuration(ms) : '') },
  { title: 'TOTAL DONE', side: 'right', cell: ({ done_total }) => String(done_total || '') },
  { title: 'TOTAL FAILED', side: 'right', cell: ({ failed_total }) => String(failed_total || '') },
  { title: '', cell: (queue) => paint.yellow(plainText(noteOnQueue(queue))) },
  { title: '', cell: (queue) => paint.red(plainText(troubleOfQueue(queue) ?? '')) },
];

/** Why its messages wait, where that is no fault. */
export function noteOnQueue({ paused, paused_queues = [], rate_limited }: QueueStatus): string {
  if (paused) return 'paused';
  return [...paused_queues.map((name) => `${name} is paused`), ...(rate_limited ? ['at its rate'] : [])].join('; ');
}

/** What there is to say beyond the rows. Nothing, when all is well. */
export function footnotes(status: Status): string[] {
  const { running, version, config_changed, deploy, workers, jobs, scaling = [], paused_since } = status;
  const rows = [...workers, ...jobs];
  const namesOf = (chosen: readonly { name: string }[]): string[] => [...new Set(chosen.map(({ name }) => name))];
  if (!running) {
    const survivors = rows.filter(({ pid }) => pid !== null).length;
    if (survivors === 0) return ['The supervisor is not running. Start it with "tsup-ervisor start -d".'];
    return [
      paint.red(`The supervisor is not running, and has left ${plural(survivors, 'process')} unsupervised.`),
      '"tsup-ervisor start -d" adopts them; "tsup-ervisor stop" ends them.',
    ];
  }
  const failing = namesOf([
    ...rows.filter((row) => row.failing),
    ...[...scaling, ...status.queues].flatMap(({ worker, problem }) => (problem ? { name: worker } : [])),
  ]);
  const rolledBack = namesOf(rows.filter(({ rolled_back }) => rolled_back));
  const logErrors = new Set(rows.flatMap(({ log_error }) => log_error ?? []));
  return [
    ...(paused_since
      ? [paint.yellow(`Paused since ${formatMoment(paused_since)}. "tsup-ervisor resume" brings back what ran.`)]
      : []),
    ...(failing.length > 0
      ? [`${paint.red(`Failing: ${listSome(failing)}.`)} See "tsup-ervisor why ${failing[0]}".`]
      : []),
    ...(rolledBack.length > 0
      ? [paint.yellow(`Rolled back to the previous definition: ${listSome(rolledBack)}.`)]
      : []),
    ...(deploy?.cause ? [`The deploy failed at ${plainText(deploy.cause)}`] : []),
    ...(deploy && !deploy.cause
      ? [
          paint.yellow(
            paused_since && deploy.state !== 'migrating'
              ? 'A deploy goes on at "resume".'
              : `A deploy is ${deploy.state.replace('_', ' ')}.`,
          ),
        ]
      : []),
    ...(config_changed && (!deploy || deploy.cause)
      ? [paint.yellow('The config or release differs from what is running. See "tsup-ervisor reload --dry-run".')]
      : []),
    ...(version === ownVersion
      ? []
      : [`The supervisor is still version ${version}. "tsup-ervisor restart --supervisor" moves it to ${ownVersion}.`]),
    ...[...logErrors].map((error) => paint.yellow(`Output is being dropped: ${plainText(error)}.`)),
  ];
}
