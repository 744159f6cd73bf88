import { join } from 'node:path';
import {
  DEFAULT_MIN_UPTIME_MS,
  type Environment,
  isOneOff,
  LOG_DEFAULTS,
  type LogSpec,
  NO_SIGNAL,
  type Spec,
} from '../core/spec.ts';
import { mayBeWatched } from '../core/watch.ts';
import { resolveHealth, resolveReady } from './checks.ts';
import { resolveJob, resolveRestartAt } from './job.ts';
import { isAnotherUser, resolveLaunch } from './launch.ts';
import { checkListen, portVariable, resolveListen } from './listen.ts';
import type { Report } from './problems.ts';
import { resolveQueue } from './queue.ts';
import { resolveInstances } from './scaling.ts';
import type { Settings } from './schema.ts';
import { absolutePath, type Scope } from './scope.ts';
import { resolveWatch } from './watch.ts';

export interface Entry {
  readonly name: string;
  readonly isJob: boolean;
  readonly settings: Settings;
  readonly fileEnv: Environment;
  readonly checkVariables: readonly string[];
  /** The secrets that `${VAR}` has put into the settings. */
  readonly substituted: readonly string[];
}

/** Fills in the defaults of one worker or job, and reports keys that contradict each other. */
export function resolveSpec(
  { name, isJob, settings, fileEnv, checkVariables, substituted }: Entry,
  scope: Scope,
  report: Report,
): Spec {
  const stopSignal = settings.stop_signal ?? 'SIGTERM';
  const queue = resolveQueue(settings, scope, report);
  if (queue && stopSignal === NO_SIGNAL) report(['stop_signal'], 'a queue consumer needs a signal to stop');
  const launch = resolveLaunch(settings, fileEnv, scope, report);
  const listen = resolveListen(settings, launch.user, scope, report);
  const listens = listen.length > 0;
  const ready = isJob ? ({ kind: 'after', afterMs: 0 } as const) : resolveReady(settings, listens, report);
  const restart = isJob ? 'never' : (settings.restart ?? (ready.kind === 'exit' ? 'never' : 'always'));
  if (ready.kind === 'exit' && restart === 'always')
    report(['ready'], '"exit" is for a worker that ends, so it contradicts "restart: always"');
  const logDir = isAnotherUser(launch.user) ? scope.logDirForOthers() : scope.logDir;
  const spec: Spec = {
    name,
    ...launch,
    env: {
      ...launch.env,
      ...portVariable(
        listen.map(({ address }) => address),
        settings.env,
      ),
    },
    ...resolveInstances(settings, scope, report),
    oneHost: isJob ? null : resolveWorkerLock(name, settings, isOneOff({ restart, ready }), scope, report),
    autostart: settings.autostart ?? true,
    restart,
    backoff: resolveBackoff(settings, report),
    maxRestarts: settings.max_restarts ?? null,
    memoryLimitBytes: settings.memory_limit ?? null,
    memoryKillBytes: settings.memory_kill ?? null,
    minUptimeMs: isJob ? 0 : (settings.min_uptime ?? DEFAULT_MIN_UPTIME_MS),
    maxUptimeMs: settings.max_uptime ?? null,
    restartAt: resolveRestartAt(settings, scope, report),
    ...resolveWatch(settings, launch, scope, report),
    stopSignal,
    isStopSignalGiven: settings.stop_signal !== undefined,
    stopTimeoutMs: settings.stop_timeout === undefined ? 300_000 : settings.stop_timeout,
    leaveChildren: settings.leave_children ?? false,
    forwardSignals: settings.forward_signals ?? [],
    ready,
    health: resolveHealth(settings, report),
    checkVariables,
    secretsInArgv: substituted.filter((value) => value !== '' && launch.argv.some((word) => word.includes(value))),
    dependsOn: (settings.depends_on ?? []).map((dependency) => dependency.normalize()),
    isMigration: ready.kind === 'exit' && settings.autostart !== false,
    replace: settings.replace ?? (listens && !settings.one_host ? 'start_first' : 'stop_first'),
    listen,
    essential: settings.essential ?? false,
    log: resolveLog(name, settings, { ...scope, logDir }, report),
    queue,
    redisUrl: queue && scope.redisUrl,
    job: isJob ? resolveJob(name, settings, scope, report) : null,
  };
  if (spec.memoryKillBytes !== null && spec.memoryKillBytes <= (spec.memoryLimitBytes ?? 0)) {
    report(['memory_kill'], 'this must be higher than "memory_limit"');
  }
  if (spec.oneHost !== null && spec.replace === 'start_first' && spec.listen.length === 0)
    report(['replace'], '"start_first" would run two at once, which "one_host" is there to prevent');
  checkListen(spec, report);
  return mayBeWatched(spec) ? spec : { ...spec, watch: null };
}

/**
 * A one-off that others depend on is a migration. Unless it has a `ready` of its own, they wait for its success.
 * `withOwnReady` names the workers that have one.
 */
export function markMigrations(specs: readonly Spec[], withOwnReady: ReadonlySet<string>): Spec[] {
  const needed = new Set(specs.flatMap(({ dependsOn }) => dependsOn));
  return specs.map((spec) => {
    if (!needed.has(spec.name) || !isOneOff(spec)) return spec;
    const ready = withOwnReady.has(spec.name) ? spec.ready : ({ kind: 'exit', timeoutMs: null } as const);
    return { ...spec, isMigration: true, ready };
  });
}

/** After the name alone, so that hosts agree on it while a deploy has changed the command on only some of them. */
function resolveWorkerLock(
  name: string,
  { one_host }: Settings,
  runsOnce: boolean,
  scope: Scope,
  report: Report,
): string | null {
  if (!one_host) return null;
  if (scope.redisUrl === null) report(['one_host'], 'this needs "redis" at the top level');
  if (runsOnce) report(['one_host'], 'each host would run a one-off in its turn; make it a job');
  return one_host === true ? `worker-${name}` : one_host;
}

function resolveBackoff({ backoff: { min, max } = {} }: Settings, report: Report): Spec['backoff'] {
  if (min !== undefined && max !== undefined && min > max) report(['backoff'], '"min" is higher than "max"');
  const minMs = min ?? Math.min(100, max ?? 100);
  return { minMs, maxMs: max ?? Math.max(30_000, minMs) };
}

function resolveLog(name: string, { log = {} }: Settings, scope: Scope, report: Report): LogSpec {
  const pathOf = (key: 'file' | 'stderr_file'): string | null => {
    const path = log[key];
    if (path !== undefined && /^\/(?:dev\/(?:std|fd\/)|proc\/)/.test(path)) {
      report(['log', key], '"start" without -d already shows all output; for no file, give /dev/null');
    }
    return path === undefined ? null : absolutePath(scope.folder, path);
  };
  const file = pathOf('file') ?? join(scope.logDir, `${name}.log`);
  const stderrFile = pathOf('stderr_file');
  return {
    file,
    stderrFile: stderrFile === file ? null : stderrFile,
    maxSizeBytes: log.max_size ?? LOG_DEFAULTS.maxSizeBytes,
    keep: log.keep ?? LOG_DEFAULTS.keep,
    timestamps: log.timestamps ?? LOG_DEFAULTS.timestamps,
  };
}
