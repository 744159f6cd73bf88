import { isNearLimit, noteOn, noteOnQueue } from '../client/notes.ts';
import { describeExit } from '../core/describe-exit.ts';
import { troubleOfQueue } from '../core/failing.ts';
import type { ExitRecord, JobStatus, QueueStatus, Status, WorkerStatus } from '../core/status.ts';
import { plainText } from '../core/text.ts';
import type { Paged, Run, State, Tone, WorkerRow } from './api.ts';

const EXCERPT_LINES = 3;
const WORST_FIRST: readonly Tone[] = ['bad', 'warn', 'busy', 'ok', 'off'];

const TONES: Readonly<Record<string, Tone>> = {
  running: 'ok',
  idle: 'ok',
  backoff: 'warn',
  paused: 'off',
  stopped: 'off',
  deleted: 'off',
  failed: 'bad',
  failing: 'bad',
  lost: 'bad',
  down: 'bad',
  unresponsive: 'bad',
};

/** For a state of a process, project or host. One that is not listed is on its way to another. */
export function toneOfState(state: string): Tone {
  return TONES[state] ?? 'busy';
}

/** Without a supervisor, nothing is well: a process that lives on is not looked after. */
export function stateOf(row: WorkerStatus | JobStatus, isSupervised: boolean): State {
  const { state, failing, pid } = row;
  if (!isSupervised) return pid === null ? { tone: 'off', state: 'stopped' } : { tone: 'warn', state: 'unsupervised' };
  // Without a schedule, that does not make a job failing.
  if (!failing && state === 'idle' && 'last_run' in row && row.last_run?.failed)
    return { tone: 'warn', state: 'last run failed' };
  if (!failing && 'succeeded' in row && row.succeeded) return { tone: 'ok', state: 'succeeded' };
  if (!failing) return { tone: toneOfState(state), state };
  return { tone: 'bad', state: toneOfState(state) === 'ok' ? 'failing' : state };
}

export function worstFirst<Row extends { readonly tone: Tone }>(rows: readonly Row[]): Row[] {
  return rows.toSorted((a, b) => WORST_FIRST.indexOf(a.tone) - WORST_FIRST.indexOf(b.tone));
}

/** Only trouble moves a row up, so that the list holds still under the pointer while all is well. */
export function failingFirst<Row extends { readonly tone: Tone }>(rows: readonly Row[]): Row[] {
  return rows.toSorted((a, b) => Number(b.tone === 'bad') - Number(a.tone === 'bad'));
}

export function pageOf<Row>(rows: readonly Row[], page: number, size: number): Paged<Row> {
  const shown = Math.max(1, Math.min(page, Math.ceil(rows.length / size)));
  return { rows: rows.slice((shown - 1) * size, shown * size), page: shown, has_more: rows.length > shown * size };
}

/** Null if none of them is known. */
export function sum(figures: readonly (number | null | undefined)[]): number | null {
  return figures.reduce<number | null>((total, one) => (typeof one === 'number' ? (total ?? 0) + one : total), null);
}

/** All instances of a worker in one row, from its own part of the status. */
export function workerRow(name: string, { running, workers, scaling: [scaling] = [] }: Status): WorkerRow {
  const succeededLast = workers.toSorted((a, b) => Number(a.succeeded ?? false) - Number(b.succeeded ?? false));
  const [worst] = worstFirst(succeededLast.map((worker) => ({ ...stateOf(worker, running), worker })));
  const usedBytes = workers.reduce((most, { memory_bytes }) => Math.max(most, memory_bytes ?? 0), 0);
  const limitBytes = workers[0]?.memory_limit_bytes ?? null;
  const { tone, state }: State = scaling?.problem
    ? { tone: 'bad', state: 'failing' }
    : (worst ?? { tone: 'off', state: 'no instances' });
  return {
    name,
    tone,
    state,
    note: plainText(scaling?.problem ?? (worst ? noteOn(worst.worker) : '')),
    instances: workers.length,
    running: workers.filter((worker) => worker.state === 'running').length,
    succeeded: workers.filter((worker) => worker.succeeded).length,
    memory_bytes: usedBytes || null,
    memory_limit_bytes: limitBytes,
    near_limit: limitBytes !== null && isNearLimit(usedBytes, limitBytes),
    cpu_percent: sum(workers.map(({ cpu_percent }) => cpu_percent)),
    crashes: sum(workers.map(({ crashes }) => crashes)),
    listen: [...new Set(workers.flatMap(({ listen = [] }) => listen))],
    rolled_back: workers.some(({ rolled_back }) => rolled_back),
    scaling: scaling ?? null,
  };
}

/** `worker` is the row of the worker that consumes it. */
export function queueState(queue: QueueStatus | undefined, worker: WorkerRow | undefined): State & { note: string } {
  if (!queue) return { tone: 'off', state: 'unknown', note: 'Its figures come from a running supervisor.' };
  const [trouble, note] = [troubleOfQueue(queue), plainText(noteOnQueue(queue))];
  if (trouble) return { tone: 'bad', state: 'failing', note: plainText(trouble) };
  if (queue.paused) return { tone: 'warn', state: 'paused', note: '' };
  if (worker?.tone === 'bad') return { tone: 'bad', state: 'failing', note: `its worker is failing: ${worker.note}` };
  if (worker && worker.running === 0 && 'running' in queue && queue.running === 0)
    return { tone: 'off', state: 'no consumer here', note };
  return { tone: queue.paused_queues?.length ? 'warn' : 'ok', state: 'active', note };
}

/** The few lines that most likely tell why a run failed. Node and PHP end with a stack, and Python with the error. */
export function excerptOf(output: readonly string[]): string[] {
  const lines = output.filter((line) => line.trim());
  const errorAt = lines.findLastIndex((line) => /^(?!#\d)\S/.test(line) && /error|exception/i.test(line));
  const start = Math.max(0, Math.min(errorAt < 0 ? lines.length : errorAt, lines.length - EXCERPT_LINES));
  return lines.slice(start, start + EXCERPT_LINES);
}

export function runOf(exit: ExitRecord): Run {
  const endedAt = Date.parse(exit.at);
  return {
    began_at: Math.floor(endedAt - exit.uptime_ms),
    ended_at: endedAt,
    instance: exit.instance,
    tone: exit.failed ? 'bad' : exit.reason === 'exit' ? 'ok' : exit.forced ? 'warn' : 'off',
    text: plainText(describeExit(exit)),
  };
}
