import type { Definition } from '../definition.ts';
import { type Incidents, NO_INCIDENTS } from '../incidents.ts';
import { type Ending, type Finished, type Life, NEW_LIFE } from '../life/state.ts';
import type { Scaling } from '../scaling.ts';
import type { Timing, WatchSpec } from '../spec.ts';
import { type Exit, type JobStatus, NO_TOTALS, type Totals, type Trouble, type Unhandled } from '../status.ts';

/** All that a supervisor knows and intends. Only `step` and `adopt` make one. */
export interface Fleet {
  readonly role: Role;
  readonly deploy: Deploy;
  /** When `pause` was given, in Unix milliseconds. */
  readonly pausedAt: number | null;
  /** In the order of the config. */
  readonly groups: readonly Group[];
  /** Where each name is in `groups`. */
  readonly positions: ReadonlyMap<string, number>;
  /** With a migration, only a deploy follows symlinks. */
  readonly hasMigration: boolean;
  /** The commands that have not been answered. */
  readonly waits: readonly Wait[];
  readonly scaling: ReadonlyMap<string, Scaling>;
  /** By worker: what Redis has told of its queue. */
  readonly queues: ReadonlyMap<string, QueueHealth>;
  /** By worker: the latest reading of its `backlog`. */
  readonly backlogs: ReadonlyMap<string, { readonly waiting: number | null; readonly trouble: Lasting | null }>;
  /** By worker: the `watch` that is being followed, and why saves may go unseen. */
  readonly watchers: ReadonlyMap<string, { readonly watch: WatchSpec; readonly trouble: string | null }>;
  /** By worker, with the latest first. */
  readonly saves: ReadonlyMap<string, readonly Saves[]>;
  readonly nextSerial: number;
  /** Counts up from a random start, so that no two supervisors give out the same. */
  readonly nextMark: number;
  /** Where the last search for an unfinished group ended. */
  readonly cursor: number;
}

/** The part of a fleet that outlives its supervisor. */
export type Saved = Pick<Fleet, 'deploy' | 'groups' | 'pausedAt'>;

/** The latest changes of one watched file, which tell a developer's saves from the worker's own writing. */
export interface Saves {
  readonly path: string;
  readonly at: number;
  /** How many have come in quick succession. */
  readonly streak: number;
  /**
   * `followed`: each gives a restart. `owed`: they give one, when the file has been quiet. `tested`: it has had that one,
   * so this start shows who changes the file. `own`: the worker does.
   */
  readonly stage: 'followed' | 'owed' | 'tested' | 'own';
}

/** A fault that may pass by itself. */
export interface Lasting {
  readonly text: string;
  readonly since: number;
}

/** A fault must last this long to be alerted, so that a restart or failover of Redis is not. */
export const ALERT_AFTER_MS = 5000;

export type Role =
  /** It holds the lock for one `run` or `stop`, and starts no worker and no schedule. */
  | { readonly kind: 'attending'; readonly found: Predecessor }
  /**
   * No schedule was followed until `since`, though slots of the `owedMs` before it are still run. The wall clock was last
   * read at `seenAt`. In Unix milliseconds.
   */
  | { readonly kind: 'supervising'; readonly owedMs: number; readonly since: number; readonly seenAt: number }
  | { readonly kind: 'stopping'; readonly exitCode: number | null; readonly hasKilled: boolean }
  | { readonly kind: 'stopped' };

/** How the last supervisor ended: it stopped its runs, it left them, or the host went down under it. */
export type Predecessor = 'stopped' | 'left' | 'rebooted';

export type Deploy =
  | { readonly kind: 'steady' }
  /** Without `replacesAll`, a `restart` began it, and only what that named is replaced. */
  | {
      readonly kind: 'migrating' | 'rolling';
      readonly replacesAll: boolean;
      /** Its migrations and what they depend on. While they migrate, these run even in a pause. */
      readonly needed?: readonly string[];
    }
  | { readonly kind: 'returning' | 'held'; readonly cause: string; readonly hasMigrated: boolean };

/** One worker or job. */
export interface Group {
  readonly name: string;
  /** What new runs start from. */
  readonly definition: Definition;
  /** False if it is no part of what runs now: it was removed, or added by a deploy that has not reached it or has failed. */
  readonly inUse: boolean;
  /** Its part in the deploy that is in progress or held. */
  readonly change: Change | null;
  /** Whether a new instance starts; for a job, whether its schedule runs. */
  readonly enabled: boolean;
  /** For a migration: a run has exited 0. That holds for its dependents even if it is stopped by name. */
  readonly hasSucceeded: boolean;
  /** The number of instances that `scale` has set. */
  readonly override: number | null;
  /** By index. */
  readonly instances: readonly Instance[];
  /** Instances on their way out, and `start_first` replacements that are not ready yet. By serial. */
  readonly extras: ReadonlyMap<number, Instance>;
  /** Set while any instance has a replacement. */
  readonly rollout: Rollout | null;
  readonly job: Job | null;
  readonly plannedRestart: PlannedRestart | null;
  readonly lock: Lock | null;
  /** A worker keeps one token, so that it gets back a lock whose release did not reach Redis. */
  readonly lockToken: string | null;
  readonly holds: readonly Hold[];
  readonly order: Order;
  readonly totals: Totals;
  readonly incidents: Incidents;
}

/** Null stands for a config without the group. */
export interface Change {
  readonly from: Definition | null;
  readonly to: Definition | null;
  /** It moves before all others, as a migration or for one. */
  readonly isEarly: boolean;
}

/** How the old runs behaved, which tells a new one that recycles from one that gives up with exit 0. */
export interface Rollout {
  readonly exitedEarly: boolean;
  readonly gotReady: boolean;
  /** How long the oldest of them had been up. */
  readonly livedMs: number;
}

/** A group's place in the order of starting and stopping. All of it is derived. */
export interface Order {
  /** What it depends on, or its runs of an earlier definition do. Never a cycle. */
  readonly needs: readonly string[];
  readonly neededBy: readonly string[];
  readonly supply: Supply;
  readonly progress: Progress;
  /** It or a dependent has a run that must end before what they depend on may stop. */
  readonly goesFirst: boolean;
  /** Since when something that it depends on has been in a rollout. */
  readonly awaitedSince: number | null;
}

/** Whether dependents can start. `stuck`: waiting for it could take for ever. */
export type Supply = 'ready' | 'coming' | 'stuck';

/** Of the rollouts of a group and all that it depends on. `draining`: dependents that are to be replaced must stop now. */
export type Progress = 'moved' | 'draining' | 'moving';

export interface InstanceKey {
  readonly name: string;
  readonly index: number;
  /** Tells apart the instances that share an index while one replaces the other. */
  readonly serial: number;
}

export interface Instance extends InstanceKey {
  /** What the user or the schedule asked for. It reaches `life` when the order of stopping allows. */
  readonly wanted: boolean;
  readonly life: Life;
  readonly replacement: Replacement | null;
  /** What the latest run was started from. */
  readonly launched: Definition | null;
  /** What `run JOB -- ARGS` adds to the command of a job's latest run. */
  readonly args: readonly string[];
  /** The number that the latest run's processes carry. */
  readonly mark: number | null;
  /** The mark before that, which the FIFO keeps as its name until the spawn. */
  readonly earlierMark: number | null;
  /** The mark of the latest run whose watched files changed after its start. */
  readonly outdatedMark: number | null;
  readonly pid: number | null;
  /** Who has had the stop signal. A second one makes some workers drop their job. */
  readonly signalled: readonly string[];
  /** Its run is to be signalled at once, even if it is a job's. */
  readonly isUrgent: boolean;
  /** A migration that had succeeded before the host was restarted. If it fails now, its database is not up yet. */
  readonly isRepeatAfterBoot: boolean;
  /** Why the run was stopped, or could not start. */
  readonly detail: string | null;
  /**
   * How it last exited 0 on code that had passed its trial, so that a replacement may end as early. Null once a run has
   * stayed up. `suspect` after such an exit has failed a restart, so that a second restart fails on it too.
   */
  readonly habit: Pick<Ending, 'uptimeMs' | 'wasReady'> | 'suspect' | null;
  readonly lastExit: Exit | null;
  /** Of the last run, if it ended by itself. Not saved. */
  readonly lastOutput: readonly string[];
  readonly failingSince: string | null;
}

/** One instance's part in a rollout. */
export interface Replacement {
  /**
   * `due`: its turn has not come. `overlapped`: its successor is starting beside it. `starting`: the new run is not
   * ready yet. `trial`: it is ready, but has not lived for `min_uptime`.
   */
  readonly stage: 'due' | 'overlapped' | 'starting' | 'trial' | 'over';
  readonly purpose: 'deploy' | 'restart' | 'rollback';
  /** Only later runs are judged. */
  readonly afterRun: number;
  /** Set for a one-off that had already run. A rollback puts it back in that state instead of running it. */
  readonly wasFinished: Finished | null;
}

export interface Job {
  /** The schedule that `nextAt` comes from: null in a pause, and `unknown` until this supervisor has looked. */
  readonly following: string | null;
  /** Slots up to this moment are dealt with. Like `nextAt`, in Unix milliseconds. */
  readonly cursor: number;
  readonly nextAt: number | null;
  readonly queued: boolean;
  /** A slot that was to get a run, until that has begun. */
  readonly owedSlot: number | null;
  /** For the run that is waiting for its lock. */
  readonly nextArgs: readonly string[];
  readonly skipped: number;
  /** The slots that have had no run since the last one that did, and why the latest had none. */
  readonly unserved: { readonly slots: number; readonly cause: string; readonly wasBusy: boolean } | null;
  readonly lastSkip: JobStatus['last_skip'];
  readonly lastRun: Exit | null;
  readonly lastSuccess: string | null;
}

/** The first slot of a worker's `restart_at` after `madeAt`. In Unix milliseconds. */
export interface PlannedRestart {
  readonly times: readonly Timing[];
  readonly madeAt: number;
  readonly at: number;
}

/** `exec` has the place of an instance, or of a job's run, until the last of its processes is gone. */
export interface Hold {
  readonly index: number;
  readonly mark: number;
  readonly holder: { readonly pid: number; readonly startTime: number };
  readonly hasTerminal: boolean;
  /** What the group was when it was held. */
  readonly lockName: string | null;
  readonly isJob: boolean;
  /** The instance has ended, and the holder may run. */
  readonly isGranted: boolean;
  /** `signal` is what its processes are being sent. A job is first let finish, unless it `isUrgent`. */
  readonly ending: { readonly since: number; readonly isUrgent: boolean; readonly signal: string | null } | null;
}

/** The `one_host` lock of a worker, or of one run of a job. */
export interface Lock {
  readonly name: string;
  readonly token: string;
  readonly renewedAt: number;
  /** For how long from then. A reload may have changed what the next renewal asks for. */
  readonly grantedMs?: number;
  /** `elsewhere`: another host has it, and a worker keeps asking. */
  readonly state: 'asked' | 'elsewhere' | 'held' | 'lost';
  /** A worker's, from an earlier supervisor, until it is renewed. */
  readonly isUnconfirmed?: boolean;
  /** The host that has it. */
  readonly holder?: string | null;
  /** Why a worker can neither take nor renew it. */
  readonly trouble?: Lasting | null;
  /** The `run` command that it was taken for, if it was not for a slot. */
  readonly request: number | null;
}

export interface QueueHealth {
  /** Since when its Redis has been away, refusing writes or evicting. */
  readonly troubledSince: number | null;
  /** By the run's mark. One that is still starting is not listed. */
  readonly consumers: ReadonlyMap<number, ConsumerHealth>;
  /** Set from when a message has outwaited `max_wait` until the queue has caught up. A pause leaves it without a text. */
  readonly overdue: { readonly text: string | null; readonly seenAt: number } | null;
  /** The stamp of the last failed message that needs no alert. Null before the first reading. */
  readonly knownFailure: number | null;
}

/** `excused`: Redis cannot tell. `missing`: it has had no lease for a moment. */
export type ConsumerHealth =
  | { readonly kind: 'well' | 'excused' }
  | { readonly kind: 'missing'; readonly since: number }
  | { readonly kind: 'failing'; readonly text: string };

export type CallingRun = InstanceKey & { readonly mark: number };

/** A command that is waiting for its outcome. */
export interface Wait {
  readonly request: number;
  readonly kind: 'start' | 'stop' | 'scale' | 'pause' | 'shutdown' | 'restart' | 'reload' | 'apply' | 'run';
  /** The groups that it is about, each with its chosen instances, or null for all. */
  readonly scope: ReadonlyMap<string, readonly number[] | null>;
  readonly names: readonly string[];
  /** Where in `names` the last search for an unfinished group ended. */
  readonly cursor: number;
  readonly since: number;
  /** The run that gave the command, if one of ours did. */
  readonly caller: CallingRun | null;
  readonly troubles: readonly Trouble[];
  /** The runs that died of their stop signal. */
  readonly unhandled: readonly Unhandled[];
  /** The names of those that it changes. */
  readonly affected: readonly string[];
  readonly isRolledBack: boolean;
  /** For `run`, once the job has an instance. */
  readonly serial: number | null;
}

export const NO_ORDER: Order = {
  needs: [],
  neededBy: [],
  supply: 'coming',
  progress: 'moved',
  goesFirst: false,
  awaitedSince: null,
};

export function newGroup(definition: Definition): Group {
  return {
    name: definition.spec.name,
    definition,
    inUse: false,
    change: null,
    enabled: definition.spec.autostart,
    hasSucceeded: false,
    override: null,
    instances: [],
    extras: new Map(),
    rollout: null,
    job: null,
    plannedRestart: null,
    lock: null,
    lockToken: null,
    holds: [],
    order: NO_ORDER,
    totals: NO_TOTALS,
    incidents: NO_INCIDENTS,
  };
}

export const NOT_FOLLOWED_YET = 'unknown';

export function newJob(wall: number): Job {
  const results = { skipped: 0, unserved: null, lastSkip: null, lastRun: null, lastSuccess: null };
  const waiting = { queued: false, owedSlot: null, nextArgs: [] };
  return { following: NOT_FOLLOWED_YET, cursor: wall, nextAt: null, ...waiting, ...results };
}

const NOTHING: readonly string[] = [];

export function newInstance({ name, index, serial }: InstanceKey, wanted: boolean): Instance {
  return {
    name,
    index,
    serial,
    wanted,
    life: NEW_LIFE,
    replacement: null,
    launched: null,
    args: NOTHING,
    mark: null,
    earlierMark: null,
    outdatedMark: null,
    pid: null,
    signalled: NOTHING,
    isUrgent: false,
    isRepeatAfterBoot: false,
    detail: null,
    habit: null,
    lastExit: null,
    lastOutput: NOTHING,
    failingSince: null,
  };
}
