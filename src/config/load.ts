import { join } from 'node:path';
import * as v from 'valibot';
import { findCycle } from '../core/dependencies.ts';
import { FIRST_LISTEN_FD } from '../core/listen.ts';
import {
  type Account,
  type Config,
  type Environment,
  EVENT_NAMES,
  type Hook,
  INSTANCE_MARK,
  MOST_PROCESSES,
  mostInstances,
  type Spec,
  SUPERVISOR_LABEL,
} from '../core/spec.ts';
import { mayBeWatched } from '../core/watch.ts';
import { findAccount } from './accounts.ts';
import { variablesOfChecks } from './checks.ts';
import { withDefaults } from './defaults.ts';
import { reportDoubts } from './doubts.ts';
import { isBlank } from './expand.ts';
import { define } from './invocation.ts';
import { checkTimezone } from './job.ts';
import { checkAddressesApart, isNone, portVariableOf } from './listen.ts';
import { logDirForOthers } from './log-dir.ts';
import { didYouMean } from './nearest.ts';
import { checkOwnPorts, type PortHints } from './own-ports.ts';
import { configFailure, type Path, type Problem, type Report } from './problems.ts';
import { Reader } from './reader.ts';
import { whyUnrunnable } from './runnable.ts';
import { defaultsSchema, fileSchema, jobSchema, type Settings, type TopLevel, workerSchema } from './schema.ts';
import { absolutePath, type Scope, toArgv } from './scope.ts';
import { withPackagePrograms } from './search-path.ts';
import { markMigrations, resolveSpec } from './spec.ts';
import { isMapping, mappingOf, parseFlag } from './values.ts';

export interface LoadOptions {
  /** Absolute, as the user spelled it. */
  readonly file: string;
  readonly env: Environment;
  readonly stateDir: string;
  /** To try an edit before it is saved. */
  readonly text?: string;
}

export interface Loaded {
  readonly config: Config;
  /** What must not be printed of the settings: for the top level, and by name for each worker and job. */
  readonly secrets: { readonly top: readonly string[]; readonly byName: ReadonlyMap<string, Secrets> };
  /**
   * Throws if a program, script or folder of these specs is missing. Apart from loading, because
   * `start` runs the other workers regardless.
   */
  assertRunnable(specs: readonly Spec[]): void;
  /** Throws if instances seem unable to bind their ports. Only `check` asks, as the config does not tell for sure. */
  assertPortsSuffice(): void;
  /** Also throws for all else that only `check` looks for, such as a log that cannot be written. Returns warnings. */
  assertWorkable(): string[];
}

export interface Secrets {
  readonly fileEnv: Environment;
  /** Values that `${VAR}` has put into the settings. */
  readonly substituted: readonly string[];
}

const NAME = /^[\p{L}\p{N}_][\p{L}\p{N}\p{M}_:@+.-]*$/u;
/** A name is part of file names. */
const MOST_NAME_BYTES = 150;

type Raw = Record<string, unknown>;

/** Reads a supervisor.yaml, or throws a Failure that lists everything that is wrong with it. */
export function loadConfig({ file, env, stateDir, text }: LoadOptions): Loaded {
  const reader = new Reader(file, env, text);
  const report = reader.reporter([]);
  const { data } = reader.document;
  if (!isMapping(data))
    throw configFailure([
      {
        file,
        line: 1,
        message: `${isBlank(data) ? 'the file is empty' : 'expected a map'}; it needs "workers" or "jobs"`,
      },
    ]);

  const defaults = mappingOf(data.defaults);
  const sharedEnv = reader.readEnvFiles(defaults.env_file, {}, () => {});
  const top = parseTopLevel(reader, data, sharedEnv);
  const secrets = { top: reader.takeSecrets(), byName: new Map<string, Secrets>() };
  const accounts = new Map<string, Account | undefined>();
  const logDir = absolutePath(reader.folder, top.log_dir ?? join(stateDir, 'logs'));
  let othersLogDir: string | undefined;
  const scope: Scope = {
    folder: reader.folder,
    logDir,
    logDirForOthers: () => (othersLogDir ??= top.log_dir === undefined ? logDirForOthers(logDir) : logDir),
    redisUrl: top.redis ?? (isBlank(data.redis) ? null : ''),
    timezone: checkTimezone(top.timezone, report),
    accountOf: (user) => (accounts.has(user) ? accounts : accounts.set(user, findAccount(user))).get(user),
  };

  const entries = (['workers', 'jobs'] as const).flatMap((section) =>
    Object.entries(mappingOf(data[section]))
      .filter(([key]) => !key.startsWith('x-'))
      .map(([key, raw]) => ({ path: [section, key] as const, name: key.normalize(), raw })),
  );
  if (entries.length === 0 && reader.problems.length === 0)
    report([], 'there is nothing to run; add "workers" or "jobs"');
  if (entries.length > MOST_PROCESSES) throw configFailure([reader.problemAt([], tooMany(entries.length))]);

  const paths = new Map<string, Path>();
  const portHints = new Map<string, PortHints>();
  const resolved = entries.flatMap(({ path, name, raw }) => {
    const reportHere = reader.reporter(path);
    checkName(name, paths.has(name), reportHere);
    paths.set(name, path);
    const isJob = path[0] === 'jobs';
    const merged = isMapping(raw) || isBlank(raw) ? withDefaults(name, mappingOf(raw), defaults, isJob) : undefined;
    const own = {
      WORKER_NAME: name,
      WORKER_INSTANCE: INSTANCE_MARK,
      ...(merged?.listen !== undefined && { LISTEN_FD: String(FIRST_LISTEN_FD) }),
    };
    reader.readAs(undefined);
    const userEnv = String(merged?.user).includes('${') ? reader.readEnvFiles(merged?.env_file, own, () => {}) : {};
    const user = reader.peek(merged?.user, { ...userEnv, ...own });
    if (typeof user === 'string' && user !== '') reader.readAs(scope.accountOf(user));
    const fileEnv = reader.readEnvFiles(merged?.env_file, own, reportHere);
    const listen = reader.peek(merged?.listen, { ...fileEnv, ...own });
    const port = portVariableOf(listen, merged?.env, reader.folder);
    const settings = reader.parse<Settings>(
      isJob ? jobSchema : workerSchema,
      merged ?? raw,
      { ...fileEnv, ...own, ...port },
      reportHere,
    );
    const substituted = reader.takeSecrets();
    secrets.byName.set(name, { fileEnv, substituted });
    const setsPort = 'PORT' in mappingOf(mappingOf(raw).env);
    portHints.set(name, { setsPort, needsNoSharedPort: isNone(settings?.listen) });
    if (!settings) return [];
    const checkVariables = variablesOfChecks(merged);
    const spec = resolveSpec({ name, isJob, settings, fileEnv, checkVariables, substituted }, scope, reportHere);
    if (isMapping(raw) && !isBlank(raw.watch) && parseFlag(String(raw.watch)) !== false && !mayBeWatched(spec))
      reportHere(
        ['watch'],
        'a save never runs a one-off again. For that, use "restart: on-failure" and "max_restarts: 0"',
      );
    return [spec];
  });
  const withOwnReady = entries.filter(({ raw }) => isMapping(raw) && !isBlank(raw.ready)).map(({ name }) => name);
  const specs = markMigrations(resolved, new Set(withOwnReady));
  checkTogether(specs, paths, report);
  checkAddressesApart(specs, top.metrics_listen, (name, message) =>
    report([...(paths.get(name) ?? []), 'listen'], message),
  );

  const config: Config = {
    file,
    specs,
    pidFile: absolutePath(reader.folder, top.pid_file ?? join(stateDir, 'supervisor.pid')),
    logDir: scope.logDir,
    redisUrl: scope.redisUrl,
    onEvent: resolveHooks(top, report),
    metricsListen: top.metrics_listen ?? null,
    watchConfig: top.watch_config ?? false,
    watchesAll: false,
    sources: reader.sources,
  };
  if (config.pidFile in config.sources) report(['pid_file'], 'this would overwrite a part of the config');
  if (reader.problems.length > 0) throw configFailure(reader.problems);

  const assertRunnable = (chosen: readonly Spec[]): void => {
    const problems = chosen.flatMap((spec): Problem[] => {
      const cause = whyUnrunnable(spec, withPackagePrograms(define(spec, env), spec.env.PATH ?? env.PATH));
      const key = cause?.startsWith('the folder') ? 'cwd' : spec.scriptArg === null ? 'command' : 'script';
      return cause === null ? [] : [reader.problemAt([...(paths.get(spec.name) ?? []), key], cause)];
    });
    if (problems.length > 0) throw configFailure(problems);
  };
  const assertPortsSuffice = (): void => {
    for (const spec of specs)
      checkOwnPorts(spec, portHints.get(spec.name), reader.reporter(paths.get(spec.name) ?? []));
    if (reader.problems.length > 0) throw configFailure(reader.problems);
  };
  const assertWorkable = (): string[] => {
    const warnings = reportDoubts(config, env, (spec) => reader.reporter(paths.get(spec?.name ?? '') ?? []));
    assertPortsSuffice();
    return warnings.map((warning) => reader.hide(warning));
  };
  return { config, secrets, assertRunnable, assertWorkable, assertPortsSuffice };
}

function parseTopLevel(reader: Reader, data: Raw, sharedEnv: Environment): TopLevel {
  // Here `defaults` is checked for unknown keys alone: its values may hold each worker's own variables.
  const defaults = mappingOf(data.defaults);
  for (const { path = [], message } of v.safeParse(defaultsSchema, defaults).issues ?? []) {
    if (path.length === 1 && path[0]?.origin === 'key') reader.reporter(['defaults'])([String(path[0].key)], message);
  }
  const shallow = Object.fromEntries(
    ['workers', 'jobs', 'defaults'].filter((key) => isMapping(data[key])).map((key) => [key, {}]),
  );
  const schema = fileSchema(v.unknown(), v.unknown(), defaultsSchema);
  return reader.parse(schema, { ...data, ...shallow }, sharedEnv, reader.reporter([])) ?? {};
}

function checkName(name: string, isTaken: boolean, report: Report): void {
  if (isTaken) report([], 'a worker or job already has this name');
  else if (name === SUPERVISOR_LABEL) report([], "this name is kept for the supervisor's own log");
  else if (/\.\d+$/.test(name)) report([], 'a name cannot end in a dot and a number, which means an instance');
  else if (!NAME.test(name)) report([], 'a name is letters, digits and _ - . : @ +, and begins with a letter or digit');
  else if (Buffer.byteLength(name) > MOST_NAME_BYTES) report([], `a name has at most ${MOST_NAME_BYTES} bytes`);
}

function checkTogether(specs: readonly Spec[], paths: ReadonlyMap<string, Path>, report: Report): void {
  const processes = specs.reduce((sum, spec) => sum + mostInstances(spec), 0);
  if (processes > MOST_PROCESSES) report(['workers'], tooMany(processes));

  const reportDependency = (name: string, message: string): void =>
    report([...(paths.get(name) ?? []), 'depends_on'], message);
  // Each hint looks at every name.
  let hintsLeft = 20;
  for (const { name, dependsOn } of specs) {
    for (const dependency of dependsOn) {
      const section = paths.get(dependency)?.[0];
      if (section === 'jobs') reportDependency(name, `"${dependency}" is a job; only a worker can be waited for`);
      else if (!section)
        reportDependency(
          name,
          `there is no worker "${dependency}".${hintsLeft-- > 0 ? didYouMean(dependency, [...paths.keys()]) : ''}`,
        );
    }
  }
  const dependencies = new Map(specs.map((spec) => [spec.name, [...new Set(spec.dependsOn)]]));
  const cycle = findCycle(dependencies.keys(), (name) => dependencies.get(name) ?? []);
  if (cycle?.[0]) reportDependency(cycle[0], `this is a cycle: ${cycle.join(' → ')}`);
}

function tooMany(processes: number): string {
  return `${processes} processes in all is over the limit of ${MOST_PROCESSES}`;
}

function resolveHooks({ on_event: hooks = [] }: TopLevel, report: Report): Hook[] {
  return hooks.map(({ command, url, format, events = [...EVENT_NAMES], timeout: timeoutMs = 10_000 }, index) => {
    if ((command === undefined) === (url === undefined)) report(['on_event', index], 'give either "command" or "url"');
    if (format && url === undefined) report(['on_event', index, 'format'], 'only a "url" has a format');
    const target =
      command === undefined
        ? { url: url ?? '', ...(format && { format }) }
        : { argv: toArgv(command, report, ['on_event', index, 'command']) };
    return { ...target, events, timeoutMs };
  });
}
