import { isNearLimit, noteOn, noteOnQueue, notesOn } from '../../client/notes.ts';
import { formatMoment } from '../../client/time.ts';
import { describeExit } from '../../core/describe-exit.ts';
import { troubleOfQueue } from '../../core/failing.ts';
import { labelOf } from '../../core/spec.ts';
import type { JobStatus, QueueStatus, RunStatus, ScalingStatus, Status, WorkerStatus } from '../../core/status.ts';
import { plainText } from '../../core/text.ts';
import { formatDuration, formatSize } from '../../core/units.ts';
import { paint } from '../print.ts';
import { type Column, renderTable } from './table.ts';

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

export function footnotes(status: Status): string[] {
  return notesOn(status).map(({ colour, text, advice }) =>
    [colour === 'plain' ? text : paint[colour](text), ...(advice ? [advice] : [])].join(' '),
  );
}
