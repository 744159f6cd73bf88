import { join } from 'node:path';
import { isEqual } from '../core/equal.ts';
import { QUEUE_DEFAULTS } from '../core/queue-spec.ts';
import {
  type Config,
  DEFAULT_MIN_UPTIME_MS,
  type Environment,
  EVENT_NAMES,
  type EventName,
  type Hook,
  type Spec,
  SUPERVISOR_LABEL,
} from '../core/spec.ts';
import { FORMAT, readStateFile } from './file.ts';
import { statePath } from './location.ts';
import { upgradeSetup } from './upgrade.ts';

/** What a `start` hands to the supervisor, and what the watchdog needs to repeat it. */
export interface Setup {
  readonly config: Config;
  readonly env: Environment;
  readonly umask: number;
}

export interface StoredSetup extends Setup {
  /** It was written by a version that may have read the config differently. */
  readonly isUpgraded: boolean;
  /** By the keys that `state.json` uses. */
  readonly specs: ReadonlyMap<string, Spec>;
  readonly environments: ReadonlyMap<string, Environment>;
}

type FirstSpecFields =
  | 'name'
  | 'argv'
  | 'scriptArg'
  | 'fileArgs'
  | 'cwd'
  | 'env'
  | 'user'
  | 'instances'
  | 'maxInstances'
  | 'autostart'
  | 'restart'
  | 'backoff'
  | 'maxRestarts'
  | 'memoryLimitBytes'
  | 'memoryKillBytes'
  | 'maxUptimeMs'
  | 'stopSignal'
  | 'stopTimeoutMs'
  | 'leaveChildren'
  | 'forwardSignals'
  | 'ready'
  | 'health'
  | 'dependsOn'
  | 'replace'
  | 'essential'
  | 'log'
  | 'queue'
  | 'job';
type FirstConfigFields =
  'file' | 'specs' | 'pidFile' | 'logDir' | 'redisUrl' | 'onEvent' | 'metricsListen' | 'watchConfig' | 'sources';

// What a spec or config gets that was stored before the field existed. A new field does not compile until it is here.
const LATER_SPEC_FIELDS: Omit<Spec, FirstSpecFields> = {
  runtime: null,
  redisUrl: null,
  minUptimeMs: DEFAULT_MIN_UPTIME_MS,
  isMigration: false,
  checkVariables: [],
  secretsInArgv: [],
  inheritEnv: true,
  addsTsx: false,
  restartAt: [],
  watch: null,
  watchIfAsked: { ignoredNames: [], ignoredPaths: [] },
  stdin: 'closed',
  isStopSignalGiven: false,
  listen: [],
  perInstance: null,
  backlog: null,
  oneHost: null,
};
const LATER_CONFIG_FIELDS: Omit<Config, FirstConfigFields> = { watchesAll: false };

// What a hook without `events` was stored with, before `knownEvents` said so.
const FORMAT_1_EVENTS: readonly EventName[] = [
  'crash_loop',
  'recovered',
  'memory_limit',
  'unhealthy',
  'killed',
  'job_failed',
  'job_skipped',
  'reload_failed',
  'supervisor_recovered',
];
const FORMAT_2_EVENTS: readonly EventName[] = [...FORMAT_1_EVENTS, 'queue_failing', 'message_failed', 'lock_failing'];

/**
 * What the supervisor runs or last ran with. `reread` is the config as this version has just read it: if its files
 * and variables are those of an earlier version's setup, it says best what that setup meant.
 */
export function loadSetup(stateDir: string, reread?: Setup): StoredSetup | null {
  const file = readStateFile(statePath(stateDir, 'setup'));
  if (typeof file === 'string') return null;
  const stored = upgradeSetup(file);
  const isUpgraded = file.format < FORMAT;
  const specs = new Map(Object.entries(stored.specs).map(([key, spec]) => [key, withLaterFields(spec)]));
  const environments = new Map(Object.entries(stored.environments));
  const env = environments.get(stored.env) ?? {};
  if (isUpgraded && reread && isEqual([reread.config.sources, reread.env], [stored.config.sources, env]))
    for (const [position, spec] of reread.config.specs.entries()) specs.set(stored.config.specs[position] ?? '', spec);
  const known = stored.knownEvents ?? (file.format === 1 ? FORMAT_1_EVENTS : FORMAT_2_EVENTS);
  const withLaterEvents = (hook: Hook): Hook =>
    known.every((event) => hook.events.includes(event)) ? { ...hook, events: [...EVENT_NAMES] } : hook;
  const config = {
    ...LATER_CONFIG_FIELDS,
    ...stored.config,
    onEvent: stored.config.onEvent.map(withLaterEvents),
    specs: stored.config.specs.flatMap((key) => specs.get(key) ?? []),
  };
  return { config, env, umask: stored.umask, isUpgraded, specs, environments };
}

function withLaterFields(spec: Spec): Spec {
  return { ...LATER_SPEC_FIELDS, ...spec, queue: spec.queue && { ...QUEUE_DEFAULTS, ...spec.queue } };
}

/** The supervisor's own log. */
export function journalFile({ logDir }: Config): string {
  return join(logDir, `${SUPERVISOR_LABEL}.log`);
}
