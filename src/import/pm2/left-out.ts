import { leftOutNotes, type Reasons } from '../reasons.ts';
import type { AppKeys } from './app-keys.ts';

/** PM2 takes each key in camelCase too. */
const REASONS: Reasons = [
  [/^env_?file$/i, 'PM2 ignores it, but here "env_file" would load it'],
  [/^env_/, 'choose one with --env'],
  [/^(?:watch|ignore_?watch|watch_?delay|watch_?options)$/i, 'code is not watched; call "restart" when you deploy'],
  [/^max_?restarts$/i, 'PM2 counts only crashes right after the first start; here it is retried until it works'],
  [/^(?:wait_?ready|listen_?timeout)$/i, 'there is no process.send; use "ready" with a log line, port or URL'],
  [/^shutdown_?with_?message$/i, 'there is no process.send; the worker must handle SIGINT'],
  [/^filter_?env$/i, 'a worker inherits all variables of the supervisor'],
  [/^(?:interpreter|node_?args|interpreter_?args)$/i, 'a "script" with a space in it is a whole command line'],
  [/^gid$/i, 'a worker has the groups of its user'],
  [/^log_?type$/i, 'logs are plain lines'],
  [/^source_?map_?support$/i, 'add --enable-source-maps to "interpreter"'],
  [/^(?:pid|pid_?file)$/i, '"status --json" has the pids'],
  [/^(?:restart_?delay|exp_?backoff_?restart_?delay|min_?uptime|stop_?exit_?codes)$/i, 'a job is not restarted'],
  [/^/, 'there is nothing like it here'],
];

/** Names every key that no reader asked for. A feature that is switched off is not missed. */
export function noteLeftOut(keys: AppKeys): void {
  const left = keys
    .unread()
    .filter(([, value]) => value !== false)
    .map(([key]) => key);
  for (const note of leftOutNotes(left, REASONS)) keys.note(note);
}
