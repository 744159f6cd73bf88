import { availableParallelism } from 'node:os';
import * as v from 'valibot';
import { parseAddress } from '../core/address.ts';
import { attempt } from '../core/failure.ts';
import { parseRedisUrl } from '../core/redis-url.ts';
import { CHAT_FORMATS, EVENT_NAMES, forInstance } from '../core/spec.ts';
import { foreignKeyHint } from './foreign-keys.ts';
import { queueKeys } from './queue-keys.ts';
import {
  count,
  countLimit,
  delay,
  described,
  duration,
  durationLimit,
  either,
  flag,
  isMapping,
  type Mapping,
  mapping,
  notList,
  oneOf,
  oneOrMore,
  parseCount,
  parseFlag,
  scalar,
  signal,
  size,
  sizeLimit,
  text,
  url,
  word,
} from './values.ts';

function parsePattern(pattern: string): string | undefined {
  return attempt(() => new RegExp(pattern)) && pattern;
}

const AN_ADDRESS = 'a port, or host:port';
const NUMBER_OR_TEXT = { type: ['integer', 'string'] };
const A_VARIABLE_MAP = 'expected a map of NAME: value';

const command = either(Array.isArray, v.pipe(v.array(word), v.minLength(1, 'the list is empty')), text);
const webUrl = url((text) => {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text))
    throw new Error('expected a URL that begins with http:// or https://');
});
const variableName = v.pipe(v.string(), v.regex(/^[^=\s]+$/, 'a variable name has no spaces and no "="'));

const probes = {
  port: described(
    'Passes when this TCP port accepts a connection.',
    scalar(AN_ADDRESS, (address) => parseAddress(forInstance(address, 1)) && address, NUMBER_OR_TEXT),
  ),
  http: described('Passes when this URL answers with a status below 400.', webUrl),
  command: described('Passes when this command exits 0.', command),
  external: described('For port and http: any process may answer, such as docker or a proxy. Default: false.', flag),
};

const readyKeys = {
  after: delay,
  exit: described('Passes when the process has exited 0.', flag),
  notify: described("Passes at sd_notify's READY=1, or at process.send('ready') in Node.", flag),
  log: described('Passes when a line of output matches.', scalar('a regular expression', parsePattern)),
  ...probes,
  timeout: duration,
};

const sharedKeys = {
  script: described('A file to run, by its extension or its #! line.', text),
  args: described('Arguments for the script.', either(Array.isArray, v.array(word), word)),
  interpreter: described('The program that runs the script, with its options.', command),
  command: described('A command line, or a list of program and arguments.', command),
  cwd: described('The working folder. Default: the folder of this file.', text),
  env: described(
    'Environment variables. They win over env_file.',
    notList(v.record(variableName, word, A_VARIABLE_MAP), A_VARIABLE_MAP),
  ),
  env_file: described('One or more dotenv files. Later ones win.', oneOrMore(text)),
  user: described('Run as this user. The supervisor must run as root.', text),
  inherit_env: described(
    "Pass on all of the supervisor's variables. Default: true, unless user is another user.",
    flag,
  ),
  stdin: described(
    'open: reading it waits for ever, for programs that quit at its end. Default: closed.',
    oneOf(['open', 'closed']),
  ),
  timezone: described('For schedule and restart_at, such as Europe/Berlin.', text),
  autostart: described('Start with the supervisor. Default: true.', flag),
  memory_limit: described('Over this, the process tree is stopped gracefully.', sizeLimit),
  memory_kill: described('Over this, the process tree is killed at once.', sizeLimit),
  stop_signal: described(
    'Asks for a graceful stop. Default: SIGTERM. With "none", a stop only waits.',
    signal('a signal that can stop a process, such as SIGTERM, or "none"', (name) => !/STOP|CONT|CHLD/.test(name)),
  ),
  stop_timeout: described('How long a stop may take before SIGKILL. Default: 5m.', durationLimit),
  leave_children: described('Do not end what the main process leaves behind.', flag),
  forward_signals: described(
    'Which of USR1 and USR2 the supervisor passes on.',
    oneOrMore(signal('SIGUSR1 or SIGUSR2', (name) => name.startsWith('SIGUSR'))),
  ),
  depends_on: described('Workers that must be ready first, and that stop later.', oneOrMore(text)),
  log: mapping({
    file: described('Default: NAME.log in log_dir.', text),
    stderr_file: described('Default: stderr goes with stdout.', text),
    max_size: described('Rotate at this size. Default: 50MB.', size),
    keep: described('Rotated files to keep. Default: 5.', count(0, 1000)),
    timestamps: described('Put time and label on each line. Default: true.', flag),
  }),
};

const instanceCount = scalar(
  'a whole number, or "cpus"',
  (spelled) => (spelled.toLowerCase() === 'cpus' ? availableParallelism() : parseCount(spelled, 0)),
  NUMBER_OR_TEXT,
);

const instanceRange = mapping({
  min: instanceCount,
  max: instanceCount,
  per_instance: described(
    "How many waiting jobs call for one instance. Default: 1, or a queue's concurrency.",
    count(1),
  ),
  backlog: mapping({
    list: described('One or more Redis lists, by their full keys. They are only read.', oneOrMore(text)),
    redis: described('Where they are. Default: the top-level "redis".', url(parseRedisUrl)),
    command: described('Prints how many jobs are waiting.', command),
    every: described('Default: 2s for a list, 5s for a command.', duration),
    timeout: described('For the command. Default: 10s.', duration),
  }),
});

const oneHost = scalar('true, false or a name', (spelled) => parseFlag(spelled) ?? spelled, {
  type: ['boolean', 'string'],
});

const unixSocket = mapping({
  path: word,
  mode: described(
    'Default: 660.',
    scalar('an octal mode such as 660', (mode) => /^(?:0o?)?([0-7]{3})$/.exec(mode)?.[1], NUMBER_OR_TEXT),
  ),
  owner: described("Default: the worker's user.", text),
  group: described("Default: the owner's.", text),
});

export const workerOnlyKeys = {
  instances: described(
    'A number, "cpus", or {min, max} to follow a backlog or a queue.',
    either(isMapping, instanceRange, instanceCount),
  ),
  restart: described('Default: always.', oneOf(['always', 'on-failure', 'never'])),
  backoff: described(
    'The delay between failures doubles from min (100ms) to max (30s).',
    mapping({ min: duration, max: duration }),
  ),
  max_restarts: described('Restarts after failures in a row before it is left failed.', countLimit),
  max_uptime: described('Restart gracefully after this long.', durationLimit),
  restart_at: described(
    'Restart gracefully at these times: a cron schedule, a list of them, or "none".',
    oneOrMore(text),
  ),
  watch: described(
    'Restart gracefully when these files, folders or globs change. true watches its cwd.',
    oneOrMore(text),
  ),
  ignore: described('Names, paths or globs that watch and "start --watch" leave out.', oneOrMore(text)),
  min_uptime: described(
    'A process has proved itself once it has lived this long. A deploy waits for that. Default: 10s.',
    delay,
  ),
  ready: described(
    'When a new process counts as started: a check, "notify", or "exit" for a one-off that must succeed. Default: after 1s, or with listen once it accepts connections.',
    either(
      (input) => typeof input === 'string',
      scalar<Mapping<typeof readyKeys>>(
        '"exit", "notify", or a map such as {log: ready}',
        (spelled) => (/^(exit|notify)$/i.test(spelled) ? { [spelled.toLowerCase()]: true } : undefined),
        { enum: ['exit', 'notify'] },
      ),
      mapping(readyKeys),
    ),
  ),
  health: described(
    'A repeated check. Failing it restarts the process gracefully.',
    mapping({
      ...probes,
      silence: described('Fails after this long without output.', duration),
      every: duration,
      timeout: duration,
      failures: count(1),
    }),
  ),
  listen: described(
    'What all instances share: a port (on loopback), IP:port, the path of a unix socket, or a list. Or "none".',
    oneOrMore(either(isMapping, unixSocket, word)),
  ),
  replace: described(
    'start_first lets a new process overlap the old one. It is the default with listen.',
    oneOf(['stop_first', 'start_first']),
  ),
  essential: described('When it ends for good, stop everything and exit with its code.', flag),
  queue: described('Consume a Redis queue.', either(isMapping, mapping(queueKeys), queueKeys.name)),
};

export const jobOnlyKeys = {
  schedule: described('Cron with five fields, or six with seconds first, or @daily and its kin.', text),
  overlap: described('When a slot comes during a run. Default: skip.', oneOf(['skip', 'queue', 'allow'])),
  timeout: described('Stop a run that takes longer.', durationLimit),
  catch_up: described('After downtime, run once if a slot was missed.', flag),
  one_host: described('One run across all hosts, through Redis. Text names the lock.', oneHost),
};

function hintsFor(keys: object, hint: string): Record<string, string> {
  return Object.fromEntries(Object.keys(keys).map((key) => [key, hint]));
}

const allKeys = { ...sharedKeys, ...workerOnlyKeys, ...jobOnlyKeys };
export type Settings = Mapping<typeof allKeys>;

export const defaultsSchema = mapping(allKeys, {}, foreignKeyHint);
export const workerSchema = mapping(
  {
    ...sharedKeys,
    ...workerOnlyKeys,
    one_host: described('Only one host runs it, through Redis, and the others wait. Text names the lock.', oneHost),
  },
  {
    ...hintsFor(jobOnlyKeys, 'It is a key of "jobs", not of "workers".'),
    schedule: 'It is a key of "jobs". To restart a worker by the clock, use "restart_at".',
    timeout: 'Did you mean "stop_timeout" or "max_uptime"?',
  },
  foreignKeyHint,
);
export const jobSchema = mapping(
  { ...sharedKeys, ...jobOnlyKeys },
  hintsFor(workerOnlyKeys, 'It is a key of "workers", not of "jobs".'),
  foreignKeyHint,
);

const hook = mapping({
  command: described('Gets the event as JSON on stdin.', command),
  url: described('Gets the event as the JSON body of a POST.', webUrl),
  format: described('For the URL of such a chat. Slack needs none.', oneOf(CHAT_FORMATS)),
  events: described('Default: all of them.', oneOrMore(oneOf(EVENT_NAMES))),
  timeout: described('Default: 10s.', duration),
});

const topLevelKeys = {
  pid_file: described('Default: supervisor.pid in the state directory.', text),
  log_dir: described('Default: logs in the state directory.', text),
  redis: described('For queues and one_host.', url(parseRedisUrl)),
  timezone: described("For schedules. Default: the host's.", text),
  on_event: described('Commands and webhooks to alert.', oneOrMore(hook)),
  metrics_listen: described(
    'Serve Prometheus metrics on this port (loopback), or host:port.',
    scalar(AN_ADDRESS, parseAddress, NUMBER_OR_TEXT),
  ),
  watch_config: described('Reload whenever this file or an env file is saved.', flag),
};
export type TopLevel = Mapping<typeof topLevelKeys>;

const A_NAME_MAP = 'expected a map of names to settings';
const byName = (schema: v.GenericSchema): v.GenericSchema =>
  notList(v.record(v.string(), schema, A_NAME_MAP), A_NAME_MAP);

/** The whole file. Its sections are parameters, as each entry is checked only once `defaults` and variables are in. */
export function fileSchema(
  worker: v.GenericSchema,
  job: v.GenericSchema,
  defaults: v.GenericSchema,
): v.GenericSchema<unknown, TopLevel> {
  return mapping(
    {
      workers: described('Processes to keep running, by name.', byName(worker)),
      jobs: described('Commands to run on a schedule, by name.', byName(job)),
      defaults: described('Any worker or job key, for all of them.', defaults),
      ...topLevelKeys,
    },
    {
      ...hintsFor(allKeys, 'It belongs to a worker or job, or under "defaults".'),
      ...hintsFor({ apps: 1, programs: 1, services: 1, processes: 1 }, 'Did you mean "workers"?'),
    },
  );
}
