import type { QueueSpec } from './queue-spec.ts';

export type Environment = Readonly<Record<string, string>>;

/** A supervisor.yaml with every default filled in and every path absolute. Symlinks are left unresolved. */
export interface Config {
  readonly file: string;
  readonly specs: readonly Spec[];
  readonly pidFile: string;
  readonly logDir: string;
  readonly redisUrl: string | null;
  readonly onEvent: readonly Hook[];
  readonly metricsListen: { readonly host: string; readonly port: number } | null;
  readonly watchConfig: boolean;
  /** It was started with `--watch`. */
  readonly watchesAll: boolean;
  /** A digest of each file that was read, by path. */
  readonly sources: Readonly<Record<string, string>>;
}

/** A worker or a job. It is stored, so it holds no path of Node or of this package. */
export interface Spec extends Launch {
  readonly name: string;
  readonly instances: number;
  /** When set, the count follows the backlog, from `instances` up to this. */
  readonly maxInstances: number | null;
  /** How many waiting jobs call for one instance. Null for a queue's `concurrency`, or else 1. */
  readonly perInstance: number | null;
  /** What the count follows, unless that is its `queue`. */
  readonly backlog: BacklogSpec | null;
  /** The name of a worker's lock in Redis. A job's is in `job`. */
  readonly oneHost: string | null;
  readonly autostart: boolean;
  readonly restart: 'always' | 'on-failure' | 'never';
  readonly backoff: { readonly minMs: number; readonly maxMs: number };
  readonly maxRestarts: number | null;
  readonly memoryLimitBytes: number | null;
  readonly memoryKillBytes: number | null;
  readonly minUptimeMs: number;
  readonly maxUptimeMs: number | null;
  readonly restartAt: readonly Timing[];
  readonly watch: WatchSpec | null;
  /** What `start --watch` would leave out of its folder. Null where the config decides. */
  readonly watchIfAsked: Omit<WatchSpec, 'paths'> | null;
  readonly stopSignal: string;
  /** The config names it, so the program is known to handle it. */
  readonly isStopSignalGiven: boolean;
  readonly stopTimeoutMs: number | null;
  readonly leaveChildren: boolean;
  readonly forwardSignals: readonly string[];
  readonly ready: Readiness;
  readonly health: Health | null;
  /** The names of the variables that `ready`, `health` and `backlog` use. */
  readonly checkVariables: readonly string[];
  /** What `${VAR}` has put into `argv` from an env file, or from a variable that is named like a secret. */
  readonly secretsInArgv: readonly string[];
  readonly dependsOn: readonly string[];
  /** A one-off that a deploy runs before it changes anything else. */
  readonly isMigration: boolean;
  readonly replace: 'stop_first' | 'start_first';
  /** The sockets that the supervisor binds, and its instances share. */
  readonly listen: readonly Listener[];
  readonly essential: boolean;
  readonly log: LogSpec;
  readonly queue: QueueSpec | null;
  /** Only with `queue`. */
  readonly redisUrl: string | null;
  readonly job: JobSpec | null;
}

export interface Launch {
  /** Set where the supervisor's own Node runs `argv`, alone or with tsx. */
  readonly runtime: 'node' | 'tsx' | null;
  /** Set where `argv` begins with a Node of the user's choice, which is to load tsx. */
  readonly addsTsx: boolean;
  readonly argv: readonly string[];
  /** Where `argv` has the `script`, if there is one. */
  readonly scriptArg: number | null;
  /** Where `argv` names files. Their folders and `cwd` make up the release. */
  readonly fileArgs: readonly number[];
  readonly cwd: string;
  /** On top of the supervisor's own. */
  readonly env: Environment;
  readonly user: Account | null;
  /** Whether it gets all of the supervisor's variables, or only a small base and those that it names. */
  readonly inheritEnv: boolean;
  readonly stdin: 'open' | 'closed';
}

/** The files whose change restarts a worker. */
export interface WatchSpec {
  readonly paths: readonly PathPattern[];
  /** Globs for the name of a file or folder at any depth. */
  readonly ignoredNames: readonly string[];
  readonly ignoredPaths: readonly PathPattern[];
}

/** A file or folder or, with a glob, what matches that below it. */
export interface PathPattern {
  readonly base: string;
  readonly glob: string | null;
}

export interface Account {
  readonly name: string;
  readonly uid: number;
  readonly gid: number;
  readonly groups: readonly number[];
  readonly home: string;
}

export type BacklogSpec = (
  | { readonly lists: readonly string[]; readonly redisUrl: string }
  | { readonly argv: readonly string[] }
) & { readonly everyMs: number; readonly timeoutMs: number };

export interface Listener {
  /** `127.0.0.1:3000`, `[::]:3000` or an absolute path. */
  readonly address: string;
  /** For a unix socket. A null id is the supervisor's. */
  readonly file: { readonly mode: string; readonly uid: number | null; readonly gid: number | null } | null;
}

export type NetworkProbe = (
  | { readonly kind: 'port'; readonly address: string }
  | { readonly kind: 'http'; readonly url: string }
) & {
  /** Any process may answer, not only the run's own. */
  readonly external?: true;
};

export type Probe = NetworkProbe | { readonly kind: 'command'; readonly argv: readonly string[] };

export type Readiness =
  | { readonly kind: 'after'; readonly afterMs: number }
  | { readonly kind: 'exit'; readonly timeoutMs: number | null }
  /** With `listen`, `accepting` is also part of each kind below. */
  | { readonly kind: 'accepting'; readonly timeoutMs: number }
  | { readonly kind: 'notify'; readonly timeoutMs: number }
  | ((Probe | { readonly kind: 'log'; readonly pattern: string }) & { readonly timeoutMs: number });

export type Health = (Probe | { readonly kind: 'silence'; readonly silenceMs: number }) & {
  readonly everyMs: number;
  readonly timeoutMs: number;
  readonly failures: number;
};

export interface LogSpec {
  readonly file: string;
  readonly stderrFile: string | null;
  readonly maxSizeBytes: number;
  readonly keep: number;
  readonly timestamps: boolean;
}

export interface Timing {
  readonly schedule: string | null;
  readonly timezone: string | null;
}

export interface JobSpec extends Timing {
  readonly overlap: 'skip' | 'queue' | 'allow';
  readonly timeoutMs: number | null;
  readonly catchUp: boolean;
  /** The name of the lock in Redis. */
  readonly oneHost: string | null;
}

export const EVENT_NAMES = [
  'crash_loop',
  'recovered',
  'memory_limit',
  'unhealthy',
  'killed',
  'queue_failing',
  'message_failed',
  'lock_failing',
  'disk_failing',
  'job_failed',
  'job_skipped',
  'reload_failed',
  'supervisor_recovered',
] as const;

export type EventName = (typeof EVENT_NAMES)[number];

/** Chats that refuse the event as it is. */
export const CHAT_FORMATS = ['discord', 'teams'] as const;
export type ChatFormat = (typeof CHAT_FORMATS)[number];

export type Hook = ({ readonly argv: readonly string[] } | { readonly url: string; readonly format?: ChatFormat }) & {
  readonly events: readonly EventName[];
  readonly timeoutMs: number;
};

/** The label and log name of the supervisor's own events. No worker may take it. */
export const SUPERVISOR_LABEL = 'tsup-ervisor';

/** As `stopSignal`: a stop waits for the processes to end by themselves. */
export const NO_SIGNAL = 'none';

export const MOST_PROCESSES = 10_000;

export const DEFAULT_MIN_UPTIME_MS = 10_000;

export function mostInstances({ instances, maxInstances }: Spec): number {
  return maxInstances ?? instances;
}

export const LOG_DEFAULTS = { maxSizeBytes: 50 * 2 ** 20, keep: 5, timestamps: true } as const;

/** Stands for `${WORKER_INSTANCE}` until the spawn. No real argument or variable can hold a NUL. */
export const INSTANCE_MARK = '\0';

export function forInstance(text: string, instance: number): string {
  return text.replaceAll(INSTANCE_MARK, String(instance));
}

/** As the config has it. */
export function withInstanceVariable(text: string): string {
  return text.replaceAll(INSTANCE_MARK, '${WORKER_INSTANCE}');
}

export function isOneOff({ restart, ready }: Pick<Spec, 'restart' | 'ready'>): boolean {
  return restart === 'never' || ready.kind === 'exit';
}

export function labelOf(name: string, instance: number): string {
  return `${name}.${instance}`;
}

/** A worker or job, or one of its instances. */
export interface Target {
  readonly name: string;
  readonly instance: number | null;
  /** It comes from a pattern or `all`, so a command passes over it where it does not apply. */
  readonly isMatched?: true;
}

/** `orders` or `orders.2`. No name ends in a dot and digits. */
export function parseLabel(label: string): Target {
  const [, name = label, instance] = /^(.+)\.(\d+)$/.exec(label) ?? [];
  return { name: name.normalize(), instance: instance === undefined ? null : Number(instance) };
}
