import { noteOn, noteOnQueue } from '../../client/notes.ts';
import { formatMoment } from '../../client/time.ts';
import { describeExit } from '../../core/describe-exit.ts';
import { troubleOfQueue } from '../../core/failing.ts';
import { projectName } from '../../core/paths.ts';
import { countInstances, type JobStatus, type QueueStatus, type Status, type WorkerStatus } from '../../core/status.ts';
import { plural } from '../../core/text.ts';
import { formatSize } from '../../core/units.ts';
import { paint } from '../print.ts';
import { describeMemory } from '../render/status.ts';
import { plainLine } from './clip.ts';
import type { Row } from './rows.ts';

const SEPARATOR = ' · ';

/** The top line, worst news first. It counts what has scrolled out of sight too. */
export function summarizeAll(status: Status): string {
  const { running, pid, config, config_changed, workers, jobs, queues, scaling = [], paused_since } = status;
  const all = [...workers, ...jobs];
  const title = paint.bold(plainLine(projectName(config)));
  const alive = all.filter((row) => row.pid !== null).length;
  if (!running) {
    const left = alive > 0 ? `, and has left ${plural(alive, 'process')} unsupervised` : '';
    return `${title}${SEPARATOR}${paint.red(`the supervisor is not running${left}`)}`;
  }
  const failing = all.filter((row) => row.failing).length;
  const instances = countInstances(workers);
  const usedBytes = all.reduce((sum, row) => sum + (row.memory_bytes ?? 0), 0);
  const cpuPercent = all.reduce((sum, row) => sum + (row.cpu_percent ?? 0), 0);
  return joined([
    title,
    failing > 0 && paint.red(`${failing} failing`),
    queues.some(troubleOfQueue) && paint.red('queue error'),
    queues.some(({ paused_queues }) => paused_queues?.length) && paint.yellow('queue paused'),
    Boolean(paused_since) && paint.yellow('paused'),
    ...scaling.flatMap(({ worker, problem }) => (problem ? paint.red(`${worker}: backlog unknown`) : [])),
    config_changed && paint.yellow('config changed'),
    `${instances.running} of ${instances.total} running`,
    scaling.some(({ backlog }) => backlog !== null) &&
      `backlog ${scaling.reduce((sum, { backlog }) => sum + (backlog ?? 0), 0)}`,
    `CPU ${Math.round(cpuPercent)}%`,
    formatSize(usedBytes),
    paint.dim(`pid ${pid}`),
  ]);
}

/** What the table has no room for, above the selected row's output. */
export function summarizeRow(row: Row, { queues, scaling }: Status): string {
  const { name, pid, log_error } = row.status;
  const queue = queues.find(({ worker }) => worker === name);
  const { backlog = null, override = null } = scaling?.find(({ worker }) => worker === name) ?? {};
  return joined([
    paint.bold(row.label),
    log_error !== null && paint.yellow(plainLine(`output is being dropped: ${log_error}`)),
    override !== null && paint.yellow(`scaled to ${override} by hand`),
    backlog !== null && `backlog ${backlog}`,
    queue !== undefined && describeQueue(queue),
    ...(row.kind === 'worker' ? aboutWorker(row.status) : aboutJob(row.status)),
    pid !== null && `pid ${pid}`,
  ]);
}

function aboutWorker(worker: WorkerStatus): (string | false)[] {
  const { last_exit: exit, failing, rolled_back } = worker;
  const note = noteOn(worker) || (exit ? `ended ${formatMoment(exit.at)}: ${describeExit(exit)}` : '');
  return [rolled_back && paint.yellow('rolled back'), failing ? paint.red(plainLine(note)) : plainLine(note)];
}

function aboutJob(job: JobStatus): (string | false)[] {
  return [
    plainLine(job.schedule ?? 'no schedule'),
    job.skipped > 0 && paint.yellow(`${job.skipped} skipped`),
    job.cpu_percent !== null && `CPU ${Math.round(job.cpu_percent)}%`,
    describeMemory(job),
  ];
}

function describeQueue(queue: QueueStatus): string {
  if ('error' in queue) return paint.red(plainLine(queue.error));
  const counts = `${queue.waiting} waiting, ${queue.running} running, ${queue.delayed} delayed, ${queue.failed} failed`;
  return joined([counts, paint.yellow(plainLine(noteOnQueue(queue)))]);
}

function joined(parts: readonly (string | false)[]): string {
  return parts.filter(Boolean).join(SEPARATOR);
}
