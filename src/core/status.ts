import type { State } from './life/condition.ts';
import type { Reason } from './life/state.ts';
import type { Trend } from './memory-trend.ts';
import { listSome } from './text.ts';

// These types are the public JSON, hence their spelling.

export interface Status {
  readonly running: boolean;
  readonly pid: number | null;
  /** Of the process that takes over if a background supervisor dies. */
  readonly standby_pid: number | null;
  /** The version of the running supervisor. */
  readonly version: string | null;
  readonly config: string;
  /** A `reload` would change something. */
  readonly config_changed: boolean;
  readonly pid_file: string | null;
  readonly state_dir: string;
  /** Why the state cannot be saved. Missing from a supervisor of version 0.1. */
  readonly state_error?: string | null;
  /** The supervisor's own events. */
  readonly log_file: string | null;
  /** Null unless a deploy is in progress, or was rolled back. */
  readonly deploy: DeployStatus | null;
  /** Set from `pause` until `resume`. */
  readonly paused_since?: string | null;
  readonly workers: readonly WorkerStatus[];
  /** The workers whose count follows a backlog, or was set by `scale`. Missing from a supervisor of version 0.1. */
  readonly scaling?: readonly ScalingStatus[];
  readonly jobs: readonly JobStatus[];
  readonly queues: readonly QueueStatus[];
  /** By worker or job. */
  readonly totals: Readonly<Record<string, Totals>>;
}

/** The part of a status that comes from the fleet alone. */
export type FleetStatus = Pick<Status, 'deploy' | 'paused_since' | 'workers' | 'scaling' | 'jobs' | 'totals'>;

export interface ScalingStatus {
  readonly worker: string;
  readonly instances: number;
  readonly min: number;
  readonly max: number;
  /** The count that `scale` has set. */
  readonly override: number | null;
  /** As last read. Null while it cannot be, and for a `queue`, which has a row of its own. */
  readonly backlog: number | null;
  /** Why it is failing, which no instance shows while it has none. */
  readonly problem: string | null;
}

export interface DeployStatus {
  readonly state: 'migrating' | 'rolling' | 'on_trial' | 'rolling_back' | 'rolled_back';
  /** What made it fail. */
  readonly cause: string | null;
}

/** Why a command did not succeed. */
export interface Trouble {
  readonly label: string;
  readonly text: string;
  readonly output: readonly string[];
}

/** A run that died of its stop signal, and so may have dropped its job. */
export interface Unhandled {
  readonly label: string;
  readonly signal: string;
}

/** A run that a command is waiting for. */
export interface Pending {
  readonly label: string;
  readonly doing: 'finishing' | 'starting' | 'running' | 'on trial';
  readonly forMs: number;
  readonly killInMs: number | null;
  /** How long its trial lasts. */
  readonly trialMs?: number;
}

export interface PlanEntry {
  readonly name: string;
  /** `updated` restarts nothing. */
  readonly action: 'added' | 'removed' | 'changed' | 'updated' | 'retried' | 'untouched';
  readonly differences: readonly string[];
}

export interface RunStatus {
  readonly pid: number | null;
  readonly uptime_ms: number | null;
  readonly memory_bytes: number | null;
  readonly memory_limit_bytes: number | null;
  readonly cpu_percent: number | null;
  readonly cpu_seconds: number | null;
  readonly log_file: string;
  /** Why output is being dropped. */
  readonly log_error: string | null;
  /** It runs an earlier definition, because the latest deploy failed. */
  readonly rolled_back: boolean;
}

export interface WorkerStatus extends RunStatus {
  readonly name: string;
  readonly instance: number;
  readonly state: State | 'paused' | 'held';
  /** The pid of the `exec` that has its place. */
  readonly held_by?: number | null;
  readonly failing: boolean;
  /** It is `stopped` because it has done its work, as a migration does. Missing from a supervisor of version 0.1. */
  readonly succeeded?: boolean;
  /** Why it gets no work done, or not enough, though it runs. */
  readonly problem: string | null;
  readonly restarts: number;
  /** Runs that failed by themselves. Missing from a supervisor of version 0.1. */
  readonly crashes?: number;
  /** In a row. */
  readonly failures: number;
  readonly failing_since: string | null;
  readonly next_try_ms: number | null;
  readonly stopping_ms: number | null;
  /** By `restart_at`. Missing from a supervisor of version 0.1. */
  readonly next_restart?: string | null;
  readonly waiting_for: readonly string[];
  /** With `one_host`: the other host that runs it. */
  readonly runs_on?: string | null;
  /** The real folder, where the config leads there through a symlink. */
  readonly release: string | null;
  /** The addresses that it shares. Missing from a supervisor of version 0.1. */
  readonly listen?: readonly string[];
  readonly last_exit: Exit | null;
}

export interface JobStatus extends RunStatus {
  readonly name: string;
  readonly state: 'idle' | 'waiting' | 'running' | 'stopping' | 'paused' | 'held';
  readonly held_by?: number | null;
  readonly failing: boolean;
  /** Why its slots get no run, while that makes it failing. */
  readonly problem: string | null;
  readonly schedule: string | null;
  readonly next_run: string | null;
  readonly last_run: (Exit & { readonly duration_ms: number }) | null;
  readonly last_success: string | null;
  readonly skipped: number;
  readonly last_skip: { readonly at: string; readonly cause: string } | null;
}

export interface QueueCounts {
  readonly waiting: number;
  readonly running: number;
  readonly delayed: number;
  readonly failed: number;
}

/** Of all of a worker's queues, across all hosts. */
export interface QueueFigures {
  /** All of them are. */
  readonly paused: boolean;
  readonly paused_queues: readonly string[];
  readonly rate_limited: boolean;
  /** Null where messages do not say when they were sent. */
  readonly oldest_wait_ms: number | null;
  readonly done_total: number;
  readonly failed_total: number;
}

/** The figures are missing while Redis does not answer, and from a supervisor of version 0.1. */
interface QueueRow extends Partial<QueueFigures> {
  readonly worker: string;
  readonly queue: string;
  /** Set while a message has waited longer than `max_wait`. */
  readonly problem?: string;
}

export type QueueStatus = QueueRow &
  (QueueCounts | { readonly error: string } | (QueueCounts & { readonly error: string }));

export interface Totals {
  readonly restarts: Readonly<Partial<Record<Reason, number>>>;
  readonly succeeded: number;
  readonly failed: number;
  readonly dropped_log_bytes: number;
}

export const NO_TOTALS: Totals = { restarts: {}, succeeded: 0, failed: 0, dropped_log_bytes: 0 };

export interface Exit {
  readonly reason: Reason;
  readonly code: number | null;
  readonly signal: string | null;
  readonly at: string;
  readonly uptime_ms: number;
  readonly failed: boolean;
  /** The supervisor sent SIGKILL to some of the run's processes. */
  readonly forced: boolean;
  /** The stop signal, if the run died of it. */
  readonly unhandled_signal?: string;
  /** The cause in words, where the reason alone does not give it. */
  readonly detail: string | null;
}

/** An entry of the history. */
export interface ExitRecord extends Exit {
  readonly instance: number;
  readonly pid: number | null;
  readonly memory_bytes: number | null;
  readonly memory_trend: Trend | null;
  readonly output: readonly string[];
}

/** The names of the workers and jobs that are stopped or paused, in whole or in part. */
export function switchedOffIn({ workers, jobs }: Status): string[] {
  const rows = [...workers.filter(({ succeeded }) => !succeeded), ...jobs].filter(
    ({ state }) => state === 'stopped' || state === 'paused',
  );
  return [...new Set(rows.map(({ name }) => name))];
}

/** A one-off that has succeeded is not missing, so it is in neither count. */
export function countInstances(workers: readonly WorkerStatus[]): { running: number; total: number } {
  return {
    running: workers.filter(({ state }) => state === 'running').length,
    total: workers.filter(({ succeeded }) => !succeeded).length,
  };
}

export function describeSwitchedOff(names: readonly string[]): string {
  return `left stopped: ${listSome(names, 10)}. "tsup-ervisor start NAME" starts one.`;
}
