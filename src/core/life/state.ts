import { mostInstances, type Spec } from '../spec.ts';

/** The life cycle of one instance, which has at most one run at a time. Times are monotonic milliseconds. */
export interface Life {
  /** Something else must happen before a spawn, such as a dependency becoming ready. */
  readonly blocked: boolean;
  readonly phase: Phase;
  /** Also the id of the latest run. */
  readonly runs: number;
  readonly restarts: number;
  /** Runs that failed with nobody having asked them to end. A deploy, a restart or routine recycling is none. */
  readonly crashes: number;
  /** In a row. */
  readonly failures: number;
  /** Runs in a row that crashed within minutes, or exited 0 before `min_uptime`. Unlike failures, they add no delay. */
  readonly shortRuns: number;
  readonly previous: Ending | null;
}

/** It is not restarted: it has succeeded, or was given up. */
export type Finished = 'done' | 'failed';

export type Phase =
  | { readonly kind: 'stopped' | Finished }
  | { readonly kind: 'pending'; readonly at: number }
  | { readonly kind: 'alive'; readonly run: Run }
  | EndingPhase;

/** Lasts until the whole process tree is gone. */
export interface EndingPhase {
  readonly kind: 'ending';
  readonly run: Run;
  /** Null when the main process ended by itself. */
  readonly cause: Cause | null;
  readonly since: number;
  readonly forced: boolean;
  /** It has not been signalled yet, in the hope that it ends by itself. */
  readonly isSpared?: boolean;
  /** It has exited 0, and what it left behind may still end by itself. */
  readonly isLingering?: boolean;
  readonly exit: ProcessExit | null;
  /** When the main process ended by itself, if that was not at `since`. */
  readonly exitedAt?: number;
  /** What follows the run. With `policy`, the `restart` key decides. */
  readonly next: 'policy' | 'pending' | 'stopped' | Finished;
}

export interface Run {
  readonly id: number;
  readonly startedAt: number;
  /** When a later supervisor took it over. */
  readonly adoptedAt?: number;
  /** It had ended by then. */
  readonly hasEndedUnseen?: boolean;
  readonly ready: boolean;
  /** It is ready, and has been up for `min_uptime`. */
  readonly stable: boolean;
  readonly passedHealth: boolean;
  /** It has passed this limit, and goes on until its successor is ready. */
  readonly overdue?: 'memory_limit' | 'max_uptime';
}

export type Fault = 'memory_limit' | 'unhealthy' | 'timeout';
export type Cause = Fault | 'max_uptime' | 'stopped' | 'replaced';
export type ProcessExit =
  | { readonly kind: 'exit'; readonly code: number }
  | { readonly kind: 'signal'; readonly signal: string }
  | { readonly kind: 'spawn_failed' }
  | { readonly kind: 'unknown'; readonly wentWithHost?: true };
export type Reason = Cause | ProcessExit['kind'] | 'killed';

export interface Ending {
  readonly runId: number;
  readonly reason: Reason;
  readonly exit: ProcessExit;
  readonly at: number;
  readonly uptimeMs: number;
  readonly wasReady: boolean;
  /** No supervisor was there, so it may have been ready after all. */
  readonly wasUnseen?: boolean;
  readonly failed: boolean;
  /** A worker exited 0 before `min_uptime`, where it was meant to stay up or had put itself in the background. */
  readonly early?: 'exited' | 'daemonized';
  /** We sent SIGKILL to some of the tree. */
  readonly forced: boolean;
}

export type LifeEvent =
  | { readonly type: 'start' | 'stop' | 'replace' | 'kill' | 'tick' | 'ready' | 'healthy' }
  /** Ends a run that is overdue. */
  | { readonly type: 'recycle' }
  /** `leftChildren`: some of its processes had to be signalled. */
  | { readonly type: 'cleared'; readonly leftChildren?: boolean }
  /** Ends any run, and leaves the instance as a one-off that has already run. */
  | { readonly type: 'finish'; readonly as: Finished }
  | { readonly type: 'block'; readonly blocked: boolean }
  | { readonly type: 'fault'; readonly cause: Fault; readonly kill: boolean }
  | { readonly type: 'exited'; readonly exit: ProcessExit };

export const NEW_LIFE: Life = {
  blocked: false,
  phase: { kind: 'stopped' },
  runs: 0,
  restarts: 0,
  crashes: 0,
  failures: 0,
  shortRuns: 0,
  previous: null,
};

/** The part of a spec that the life cycle follows. */
export interface Policy {
  readonly restart: Spec['restart'];
  readonly backoff: Spec['backoff'];
  readonly maxRestarts: number | null;
  readonly stopTimeoutMs: number | null;
  /** A job or a migration, which is meant to end by itself. */
  readonly isTask: boolean;
  /** How long a stop lets a run go on before it signals it. */
  readonly graceMs: number;
  /** Ready after this long or, when `probed`, given up on. */
  readonly readyMs: number | null;
  readonly probed: boolean;
  readonly minUptimeMs: number;
  readonly checksHealth: boolean;
  /** A limit makes a run that is ready overdue, and does not end it. */
  readonly awaitsSuccessor: boolean;
  readonly lifetime: { readonly ms: number; readonly headStartMs: number; readonly cause: Cause } | null;
}

export function policyOf(spec: Spec, index: number, isUrgent: boolean, awaitsSuccessor = false): Policy {
  const { ready } = spec;
  const isTask = spec.job !== null || ready.kind === 'exit';
  return {
    restart: spec.restart,
    backoff: spec.backoff,
    maxRestarts: spec.maxRestarts,
    stopTimeoutMs: spec.stopTimeoutMs,
    isTask,
    // A signal would kill an ordinary script in mid-run, so it may finish first, unless the config names a `stop_signal`.
    graceMs: isTask && !isUrgent && !spec.isStopSignalGiven ? (spec.stopTimeoutMs ?? Number.POSITIVE_INFINITY) / 2 : 0,
    readyMs: ready.kind === 'after' ? ready.afterMs : ready.timeoutMs,
    probed: ready.kind !== 'after',
    minUptimeMs: spec.minUptimeMs,
    checksHealth: spec.health !== null,
    awaitsSuccessor,
    lifetime: lifetimeOf(spec, index),
  };
}

function lifetimeOf(spec: Spec, index: number): Policy['lifetime'] {
  const { job, maxUptimeMs } = spec;
  if (job?.timeoutMs) return { ms: job.timeoutMs, headStartMs: 0, cause: 'timeout' };
  if (maxUptimeMs === null || spec.ready.kind === 'exit') return null;
  const count = Math.max(mostInstances(spec), index + 1);
  return { ms: maxUptimeMs, headStartMs: (maxUptimeMs * index) / (2 * count), cause: 'max_uptime' };
}

export function runOf({ phase }: Life): Run | null {
  return phase.kind === 'alive' || phase.kind === 'ending' ? phase.run : null;
}

export function isReady({ phase }: Life): boolean {
  return phase.kind === 'alive' && phase.run.ready;
}

export function isStable({ phase }: Life): boolean {
  return phase.kind === 'alive' && phase.run.stable;
}

/** False from a `stop` until the next `start`. */
export function isStarted({ phase }: Life): boolean {
  return (phase.kind === 'ending' ? phase.next : phase.kind) !== 'stopped';
}

export function finishedAs({ phase }: Life): Finished | null {
  return phase.kind === 'done' || phase.kind === 'failed' ? phase.kind : null;
}
