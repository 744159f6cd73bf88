import { notesOn } from '../client/notes.ts';
import { summarize } from '../client/why.ts';
import { isHealthy, troubleOfQueue } from '../core/failing.ts';
import { type HostStatus, needsAttention } from '../core/hosts.ts';
import { labelOf } from '../core/spec.ts';
import { countInstances, type ExitRecord, type Status, switchedOffIn } from '../core/status.ts';
import { plainText, plural } from '../core/text.ts';
import type { Health, Problem, State, Totals, WorkerRow } from './api.ts';
import { excerptOf, sum } from './rows.ts';

const MOST_PROBLEMS = 8;
const NOTE_TONES = { red: 'bad', yellow: 'warn', plain: 'off' } as const;

/** `parts` is the status by worker or job, and `others` are the other supervisors on its Redis. */
export function healthOf(
  status: Status,
  parts: ReadonlyMap<string, Status>,
  historyOf: (name: string) => readonly ExitRecord[],
  others: readonly HostStatus[] = [],
): Health {
  const { running, deploy, workers } = status;
  const failing = [...parts].filter(([, part]) => running && !isHealthy(part));
  const count = (kind: Problem['kind']): number => failing.filter(([, part]) => kindOf(part) === kind).length;
  const counts = { worker: count('worker'), job: count('job'), queue: count('queue') };
  const problems = failing.slice(0, MOST_PROBLEMS).map(([name, part]): Problem => {
    const [kind, history] = [kindOf(part), historyOf(name)];
    const hasOtherCause = kind === 'queue' || [...part.workers, ...part.jobs].some(({ problem }) => problem);
    const output = history[0]?.failed && !hasOtherCause ? excerptOf(history[0].output) : [];
    return { kind, name, cause: summarize(name, part, history), output: output.map(plainText) };
  });
  // What is failing and the deploy have places of their own.
  const notes = notesOn(status).filter(({ topic }) => topic === undefined);
  const inProgress = workers.filter(({ state }) => state === 'starting' || state === 'stopping');
  const troubled = others.filter(needsAttention);
  const { tone, state: headline } = verdictOf(status, counts, troubled);
  return {
    tone,
    headline,
    running,
    problems,
    failing: counts,
    notes: notes.map(({ colour, text }) => ({ tone: NOTE_TONES[colour], text })),
    deploy: deploy && {
      ...deploy,
      cause: deploy.cause && plainText(deploy.cause),
      in_progress: inProgress.map(({ name, instance, state }) => `${labelOf(name, instance)} is ${state}`),
    },
  };
}

function kindOf({ jobs, queues }: Status): Problem['kind'] {
  return jobs.length > 0 ? 'job' : queues.some(troubleOfQueue) ? 'queue' : 'worker';
}

/** Worst news first. Green is only for when there is nothing else to say. */
function verdictOf(status: Status, failing: Health['failing'], troubled: readonly HostStatus[]): State {
  const { running, deploy, paused_since, workers, jobs, queues } = status;
  if (!running) return { tone: 'bad', state: 'The supervisor is not running' };
  const counted = Object.entries(failing).flatMap(([kind, count]) => (count > 0 ? plural(count, kind) : []));
  const verb = sum(Object.values(failing)) === 1 ? 'is' : 'are';
  if (!isHealthy(status)) return { tone: 'bad', state: `${new Intl.ListFormat('en').format(counted)} ${verb} failing` };
  if (deploy?.cause) return { tone: 'warn', state: 'The last deploy failed' };
  const [other] = troubled;
  const more = troubled.length > 1 ? `, and ${troubled.length - 1} more` : '';
  if (other) return { tone: 'warn', state: plainText(`${other.project} on ${other.host} is ${other.state}${more}`) };
  if (paused_since) return { tone: 'warn', state: 'Everything is paused' };
  if (deploy) return { tone: 'busy', state: 'A deploy is in progress' };
  if (queues.some(({ paused_queues }) => paused_queues?.length)) return { tone: 'warn', state: 'A queue is paused' };
  if (workers.some(({ state }) => state === 'backoff')) return { tone: 'warn', state: 'A worker has just crashed' };
  const rows = [...workers, ...jobs];
  if (rows.some(({ log_error }) => log_error)) return { tone: 'warn', state: 'Output is being dropped' };
  if (status.state_error) return { tone: 'warn', state: 'The state cannot be saved' };
  if (rows.some(({ state }) => state === 'held')) return { tone: 'warn', state: 'Someone holds an instance with exec' };
  const off = switchedOffIn(status);
  if (off.length > 0) return { tone: 'off', state: `Nothing is failing; ${off.length} stopped or paused` };
  return { tone: 'ok', state: 'Everything is fine' };
}

export function totalsOf({ running, workers, jobs, queues }: Status, rows: readonly WorkerRow[]): Totals {
  const all = [...workers, ...jobs];
  // Two workers may consume one queue.
  const distinct = [...new Map(queues.map((queue) => [queue.queue, queue])).values()];
  const counted = distinct.flatMap((queue) => ('waiting' in queue ? queue : []));
  const messages = (key: 'waiting' | 'failed'): number | null =>
    running && counted.length === distinct.length ? (sum(counted.map((queue) => queue[key])) ?? 0) : null;
  return {
    workers: rows.length,
    instances: countInstances(workers).total,
    running: sum(rows.map((row) => row.running)) ?? 0,
    jobs: jobs.length,
    queues: distinct.length,
    memory_bytes: sum(all.map(({ memory_bytes }) => memory_bytes)) ?? 0,
    cpu_percent: sum(all.map(({ cpu_percent }) => cpu_percent)) ?? 0,
    waiting: messages('waiting'),
    failed_messages: messages('failed'),
  };
}
