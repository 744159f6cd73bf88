import { availableParallelism } from 'node:os';
import { parse } from 'node:path';
import { type Environment, MOST_PROCESSES } from '../../core/spec.ts';
import { asUser, type DraftSettings, type Entry, leftOutNotes, type Reasons } from '../draft.ts';
import { type Input, portablePath } from '../input.ts';
import { acrossInstances, INSTANCE, type Template } from '../template.ts';
import { AppKeys } from './app-keys.ts';
import { readCluster } from './cluster.ts';
import { type EnvFile, variablesOf } from './env-files.ts';
import { type Profile, readEnvironment } from './environment.ts';
import { pathFrom, readLaunch } from './launch.ts';
import { readLog } from './logs.ts';
import { readReadiness, readRestarting, readSchedule, readStopping, runsOnlyBySchedule } from './restarts.ts';
import { readWatch } from './watch.ts';

export function importApp(
  app: Record<string, unknown>,
  input: Input,
  variables: Environment,
  files: readonly EnvFile[],
  profile: Profile,
): Iterable<Entry> {
  const notes: string[] = [];
  const keys = new AppKeys(app, input, { ...variables, ...variablesOf(files) }, (note) => notes.push(note));
  const script = keys.text('script') ?? keys.fail('name', 'this app has no "script"');
  const suffix = keys.flag('append_env_to_name') && profile.name ? `-${profile.name}` : '';
  const name = `${keys.parsed('name', 'text', String) ?? parse(keys.now(script)).name}${suffix}`;
  if (script === 'serve') notes.push("script: PM2's own file server is not here; this runs the program serve");

  const cwd = pathFrom(input.folder, keys.text('cwd') ?? '.', keys);
  const launch = readLaunch(keys, script, cwd);
  const env = readEnvironment(keys, profile);
  if (launch.interpreter.includes('python')) env.PYTHONUNBUFFERED = '1';
  const schedule = readSchedule(keys);
  const isJob = schedule !== undefined && runsOnlyBySchedule(keys);
  const { instances, listen } = readCluster(keys, launch, env, cwd);
  if (Number(instances) > MOST_PROCESSES) keys.fail('instances', `${instances} is over the limit of ${MOST_PROCESSES}`);
  const envFiles = files.map(({ path }) => portablePath(path, input));

  const settings: DraftSettings = {
    ...launch.settings,
    schedule: isJob ? schedule : undefined,
    cwd: [portablePath(cwd, input)].find((folder) => folder !== '.'),
    ...asUser(keys.text('uid')),
    instances: isJob || instances === '1' ? undefined : instances,
    listen: isJob ? undefined : listen,
    env_file: envFiles.length === 1 ? envFiles[0] : envFiles,
    env,
    stdin: 'open',
    ...(isJob ? {} : { ...readRestarting(keys, schedule), ...readReadiness(keys, launch, listen !== undefined) }),
    ...readStopping(keys),
    log: readLog(keys, cwd),
  };
  if (!isJob) Object.assign(settings, readWatch(keys, cwd, settings.restart));
  if (isJob) {
    // PM2's schedule starts an app whatever `autostart` says: the key only spares the run at start-up.
    const runsAtStart = keys.flag('autostart') !== false;
    notes.push(
      `${keys.spelling('cron_restart')}: became a job, which ${runsAtStart ? 'does not also run at start-up, and ' : ''}skips a slot rather than stop a run`,
    );
    if (instances !== '1') notes.push('instances: left out; a job has one process');
  }
  const counter = keys.text('increment_var');
  noteLeftOut(keys);

  const entry: Entry = { name, section: isJob ? 'jobs' : 'workers', place: keys.place('script'), settings, notes };
  if (counter === undefined) return [entry];
  const count = isJob ? 1 : Number(instances) || availableParallelism();
  if (instances === 'cpus') notes.push('instances: counted from the CPUs of this host, for increment_var');
  return withCounter(entry, env, { name: counter, first: Number(keys.now(env[counter] ?? '0')) || 0, count });
}

/** `increment_var`: a variable that is one higher in each instance. */
function* withCounter(
  entry: Entry,
  env: Readonly<Record<string, Template>>,
  { name, first, count }: { name: string; first: number; count: number },
): Generator<Entry> {
  const values = Array.from({ length: count }, (_, instance) => String(first + instance));
  const template = acrossInstances(values);
  if (template !== undefined) {
    const instances = count > 1 ? String(count) : undefined;
    return yield { ...entry, settings: { ...entry.settings, instances, env: { ...env, [name]: template } } };
  }
  for (const [instance, value] of values.entries()) {
    const own = Object.entries(env).map(([key, text]) => [key, text.replaceAll(INSTANCE, String(instance))]);
    yield {
      ...entry,
      name: `${entry.name}-${value}`,
      settings: { ...entry.settings, instances: undefined, env: { ...Object.fromEntries(own), [name]: value } },
      notes: [...entry.notes, `increment_var: a worker for each value of ${name}`],
    };
  }
}

/** PM2 takes each key in camelCase too. */
const REASONS: Reasons = [
  [/^env_?file$/i, 'PM2 ignores it, but here "env_file" would load it'],
  [/^env_/, 'choose one with --env'],
  [/^watch_?(?:delay|options)$/i, 'a burst of saves gives one restart; see "watch" and "ignore"'],
  [/^(?:watch|ignore_?watch)$/i, 'a job, or an app without "watch", is not restarted by a save'],
  [/^max_?restarts$/i, 'PM2 counts only crashes right after the first start; here it is retried until it works'],
  [/^(?:wait_?ready|listen_?timeout)$/i, 'it has no effect here; see "ready"'],
  [/^shutdown_?with_?message$/i, 'no message is sent; the worker must handle SIGINT'],
  [/^filter_?env$/i, 'a worker inherits all variables of the supervisor'],
  [/^(?:interpreter|node_?args|interpreter_?args)$/i, 'a "script" with a space in it is a whole command line'],
  [/^gid$/i, 'a worker has the groups of its user'],
  [/^log_?type$/i, 'logs are plain lines'],
  [/^source_?map_?support$/i, 'add --enable-source-maps to "interpreter"'],
  [/^(?:pid|pid_?file)$/i, '"status --json" has the pids'],
  [/^(?:restart_?delay|exp_?backoff_?restart_?delay|min_?uptime|stop_?exit_?codes)$/i, 'a job is not restarted'],
  [/^/, 'there is nothing like it here'],
];

/** Notes every key that was not imported, unless it is set to false. */
function noteLeftOut(keys: AppKeys): void {
  const left = keys
    .unread()
    .filter(([, value]) => value !== false)
    .map(([key]) => key);
  for (const note of leftOutNotes(left, REASONS)) keys.note(note);
}
