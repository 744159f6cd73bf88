import type { Details } from '../client/details.ts';
import type { Project } from '../client/projects.ts';
import type { HostStatus } from '../core/hosts.ts';
import type { DeployStatus, JobStatus, QueueStatus, ScalingStatus, WorkerStatus } from '../core/status.ts';

// These types are the public JSON of the dashboard, hence their spelling. Times are Unix milliseconds.

/** `off` is wanted so, and `busy` will pass by itself. */
export type Tone = 'ok' | 'busy' | 'warn' | 'bad' | 'off';

export interface State {
  readonly tone: Tone;
  readonly state: string;
}

export interface Problem {
  readonly kind: 'worker' | 'job' | 'queue';
  readonly name: string;
  readonly cause: string;
  /** The last lines of the run that failed. */
  readonly output: readonly string[];
}

/** Whether all is well, and if not, why. */
export interface Health {
  readonly tone: Tone;
  readonly headline: string;
  readonly running: boolean;
  /** The first of them. `failing` counts all. */
  readonly problems: readonly Problem[];
  readonly failing: Readonly<Record<Problem['kind'], number>>;
  readonly notes: readonly { readonly tone: Tone; readonly text: string }[];
  readonly deploy: (DeployStatus & { readonly in_progress: readonly string[] }) | null;
}

export interface Summary extends Health {
  readonly project: string;
  readonly host: string;
  readonly time_zone: string;
  readonly now: number;
  readonly read_only: boolean;
  /** The worker that this dashboard runs as. */
  readonly own_worker: string | null;
  /** Why all that comes from the supervisor is out of date. */
  readonly stale: string | null;
  readonly totals: Totals;
}

export interface Totals {
  readonly workers: number;
  readonly instances: number;
  readonly running: number;
  readonly jobs: number;
  readonly queues: number;
  readonly memory_bytes: number;
  readonly cpu_percent: number;
  /** Null while a queue cannot be counted. */
  readonly waiting: number | null;
  readonly failed_messages: number | null;
}

export interface Paged<Row> {
  readonly rows: readonly Row[];
  readonly page: number;
  readonly has_more: boolean;
}

export interface WorkerRow extends State {
  readonly name: string;
  readonly note: string;
  readonly instances: number;
  readonly running: number;
  /** The instances that have done their work, and so are not missing. */
  readonly succeeded: number;
  /** Of its largest instance, as the limit is for each. */
  readonly memory_bytes: number | null;
  readonly memory_limit_bytes: number | null;
  readonly near_limit: boolean;
  readonly cpu_percent: number | null;
  readonly crashes: number | null;
  readonly listen: readonly string[];
  readonly rolled_back: boolean;
  readonly scaling: ScalingStatus | null;
}

/** Seconds, and then a column for each figure. Null where nothing was measured. */
export interface History {
  readonly times: readonly number[];
  readonly columns: readonly (readonly (number | null)[])[];
  /** When this dashboard took its first sample. */
  readonly since: number;
}

export interface Mark {
  readonly at: number;
  readonly kind: 'restart' | 'crash' | 'deploy' | 'rollback' | 'skip';
  readonly text: string;
}

export interface Run {
  readonly began_at: number;
  readonly ended_at: number;
  readonly instance: number;
  readonly tone: Tone;
  readonly text: string;
}

export interface WorkerView extends WorkerRow {
  readonly summary: string;
  readonly details: Details | null;
  readonly processes: Paged<WorkerStatus & { readonly tone: Tone; readonly note: string }>;
  readonly exits: readonly (Run & { readonly remarks: readonly string[]; readonly output: readonly string[] })[];
  readonly history: History;
  readonly marks: readonly Mark[];
}

export interface JobRow extends Omit<JobStatus, 'state'>, State {
  readonly summary: string;
  /** Both newest first. */
  readonly runs: readonly Run[];
  readonly skips: readonly Mark[];
}

export interface QueueRow extends State {
  readonly worker: string;
  readonly names: readonly string[];
  readonly note: string;
  /** Null without a supervisor. */
  readonly status: QueueStatus | null;
  readonly done_per_minute: number | null;
}

export interface FailedMessage {
  /** Tells it from all others, as an id may be missing or used twice. */
  readonly key: string;
  readonly id: string;
  readonly queue: string;
  readonly attempts: number;
  readonly failed_at: number | null;
  readonly error: string;
  readonly stack: string;
  readonly data: string;
}

export interface Log {
  readonly lines: readonly { readonly at: number | null; readonly label: string; readonly text: string }[];
  /** What is missing, and why. */
  readonly note: string | null;
}

/** By the path under `/api/`. */
export interface Views {
  summary: Summary;
  workers: Paged<WorkerRow>;
  worker: WorkerView;
  jobs: Paged<JobRow>;
  job: JobRow;
  output: Log;
  log: Log;
  queues: Paged<QueueRow>;
  queue: QueueRow & { readonly history: History };
  failed: Paged<FailedMessage>;
  projects: Paged<Project & { readonly id: string; readonly tone: Tone }>;
  /** Null if the config has no Redis. */
  hosts: Paged<HostStatus & { readonly tone: Tone }> | null;
}

export type ActionRequest =
  | { readonly action: 'restart' | 'stop' | 'start' | 'run' | 'pause' | 'resume'; readonly name: string }
  | { readonly action: 'scale'; readonly name: string; readonly count: number | null }
  | QueueRequest;

/** `worker` tells apart queues of one name under several prefixes. */
export type QueueRequest = { readonly worker?: string | undefined } & (
  | { readonly action: 'pause_queue' | 'resume_queue'; readonly name: string }
  | { readonly action: 'retry' | 'delete'; readonly key: string }
  /** Without a name, those of all the config's queues. */
  | { readonly action: 'retry_all' | 'delete_all'; readonly name: string | null }
);

export interface ActionResult {
  /** `unknown`: it was begun, and its end was not seen. */
  readonly result: 'done' | 'failed' | 'unknown';
  readonly text: string;
}

export type ActionMessage = { readonly progress: string } | ActionResult;
