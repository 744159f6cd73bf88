import { version as ownVersion } from '../../package.json';
import { describeOlderCopy } from '../control/older-copy.ts';
import { describeExit } from '../core/describe-exit.ts';
import { failingIn } from '../core/failing.ts';
import type { QueueStatus, Status, WorkerStatus } from '../core/status.ts';
import { listSome, plainText, plural } from '../core/text.ts';
import { formatDuration } from '../core/units.ts';
import { formatMoment } from './time.ts';

export interface Note {
  readonly colour: 'red' | 'yellow' | 'plain';
  readonly text: string;
  /** Follows the text, without its colour. */
  readonly advice?: string;
  /** For a view that shows these in its own way. */
  readonly topic?: 'failing' | 'deploy';
}

export function isNearLimit(usedBytes: number, limitBytes: number): boolean {
  return usedBytes > limitBytes * 0.9;
}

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

/** Why its messages wait, where that is no fault. */
export function noteOnQueue({ paused, paused_queues = [], rate_limited }: QueueStatus): string {
  if (paused) return 'paused';
  return [...paused_queues.map((name) => `${name} is paused`), ...(rate_limited ? ['at its rate'] : [])].join('; ');
}

/** What there is to say beyond the rows. Nothing, when all is well. */
export function notesOn(status: Status): Note[] {
  const { running, version, config_changed, deploy, workers, jobs, paused_since } = status;
  const rows = [...workers, ...jobs];
  const notes: Note[] = [];
  const add = (colour: Note['colour'], text: string, more?: Partial<Note>): void =>
    void notes.push({ colour, text, ...more });
  if (!running) {
    const survivors = rows.filter(({ pid }) => pid !== null).length;
    if (survivors === 0)
      return [{ colour: 'plain', text: 'The supervisor is not running. Start it with "tsup-ervisor start -d".' }];
    add('red', `The supervisor is not running, and has left ${plural(survivors, 'process')} unsupervised.`);
    add('plain', '"tsup-ervisor start -d" adopts them; "tsup-ervisor stop" ends them.');
    return notes;
  }
  const failing = failingIn(status);
  const rolledBack = [...new Set(rows.flatMap(({ name, rolled_back }) => (rolled_back ? name : [])))];
  if (paused_since)
    add('yellow', `Paused since ${formatMoment(paused_since)}. "tsup-ervisor resume" brings back what ran.`);
  if (failing.length > 0)
    add('red', `Failing: ${listSome(failing)}.`, { advice: `See "tsup-ervisor why ${failing[0]}".`, topic: 'failing' });
  if (rolledBack.length > 0) add('yellow', `Rolled back to the previous definition: ${listSome(rolledBack)}.`);
  if (deploy?.cause) add('plain', `The deploy failed at ${plainText(deploy.cause)}`, { topic: 'deploy' });
  else if (deploy && paused_since && deploy.state !== 'migrating') add('yellow', 'A deploy goes on at "resume".');
  else if (deploy) add('yellow', `A deploy is ${deploy.state.replace('_', ' ')}.`, { topic: 'deploy' });
  if (config_changed && (!deploy || deploy.cause))
    add('yellow', 'The config or release differs from what is running. See "tsup-ervisor reload --dry-run".');
  if (version !== ownVersion)
    add(
      'plain',
      describeOlderCopy(version) ??
        `The supervisor is still version ${version}. "tsup-ervisor restart --supervisor" moves it to ${ownVersion}.`,
    );
  if (status.state_error) add('yellow', plainText(`The state cannot be saved: ${status.state_error}.`));
  for (const error of new Set(rows.flatMap(({ log_error }) => log_error ?? [])))
    add('yellow', `Output is being dropped: ${plainText(error)}.`);
  return notes;
}
