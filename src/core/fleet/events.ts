import type { Definition } from '../definition.ts';
import type { Fault, ProcessExit } from '../life/state.ts';
import type { ConsumerReport, QueueSpec } from '../queue-spec.ts';
import type { QueueState } from '../queue-state.ts';
import type { Backlog } from '../scaling.ts';
import type { EventName, Health, Readiness, Target, Timing, WatchSpec } from '../spec.ts';
import type { Exit, ExitRecord, Trouble, Unhandled } from '../status.ts';
import type { Hold, InstanceKey, Lock, Wait } from './state.ts';

export interface Clock {
  /** Monotonic milliseconds, which all processes of one boot share. */
  readonly now: number;
  /** Unix milliseconds. */
  readonly wall: number;
  /** The first slot of a schedule after a moment; null if there is none. */
  nextSlot(timing: Timing, afterMs: number): number | null;
}

export type Event = Command | RunEvent | Reminder | Answer;

/** Each gets one `reply` or `refuse`. `caller` is the mark of the run that gave it, if one of ours did. */
export type Command = { readonly request: number; readonly caller: number | null } & Request;

export type Request =
  | Activation
  /** Without targets it starts nothing, and only waits for what is wanted. */
  | { readonly type: 'start'; readonly targets: readonly Target[] }
  | { readonly type: 'stop'; readonly targets: readonly Target[]; readonly force: boolean }
  /** After a deliberate one the watchdog leaves things down. SIGTERM is none, as every process gets it at a reboot. */
  | {
      readonly type: 'shutdown';
      readonly cause: string;
      readonly isDeliberate: boolean;
      readonly force: boolean;
      readonly isUrgent?: boolean;
    }
  /** `resolved` has the definitions in use, with their symlinks followed anew. */
  | { readonly type: 'restart'; readonly targets: readonly Target[]; readonly resolved: readonly Definition[] }
  /** `apply` also waits until all that is wanted has proved itself. `hasStarted`: its caller has just started the supervisor. */
  | { readonly type: 'reload' | 'apply'; readonly definitions: readonly Definition[]; readonly hasStarted?: boolean }
  /** Null follows the config again. */
  | { readonly type: 'scale'; readonly name: string; readonly count: number | null }
  | { readonly type: 'pause'; readonly isOn: boolean }
  | { readonly type: 'pauseJob'; readonly name: string }
  /** An attendant runs the job as the caller's file has it. */
  | {
      readonly type: 'run';
      readonly name: string;
      readonly borrowed: Definition | null;
      readonly args?: readonly string[];
    }
  /** For `exec`. Without an instance, it gets the first that is not held. `isRepeat`: it has had an answer before. */
  | ({
      readonly type: 'hold';
      readonly isRepeat: boolean;
      readonly borrowed: Definition | null;
    } & Target &
      Pick<Hold, 'holder' | 'hasTerminal'>)
  /** A command that the program before an upgrade had taken. */
  | { readonly type: 'resume'; readonly wait: Wait }
  | { readonly type: 'interrupt'; readonly name: string; readonly serial: number; readonly force: boolean };

/** Takes a supervisor from attending to supervising. */
export interface Activation {
  readonly type: 'activate';
  /** `recover` is the watchdog's start, and `resume` follows a handover. */
  readonly mode: 'start' | 'recover' | 'resume';
  readonly definitions: readonly Definition[];
  /** Start only these. */
  readonly targets: readonly Target[];
  readonly wasStoppedOnPurpose: boolean;
}

/** Each names its run by its mark, so that a late one cannot touch the next. */
export type RunEvent = { readonly key: InstanceKey; readonly mark: number } & RunFact;

export type RunFact =
  /** `definition` has the folders that it really got. */
  | { readonly type: 'spawned'; readonly pid: number | null; readonly definition: Definition }
  | { readonly type: 'ready' | 'healthy' }
  | { readonly type: 'fault'; readonly cause: Fault; readonly detail: string; readonly kill: boolean }
  | { readonly type: 'signalled'; readonly processes: readonly string[] }
  | { readonly type: 'exited'; readonly exit: ProcessExit; readonly detail: string | null }
  | { readonly type: 'cleared'; readonly evidence: Evidence };

/** What the daemon saw of a run that has ended. */
export interface Evidence extends Pick<ExitRecord, 'memory_bytes' | 'memory_trend' | 'output'> {
  /** The last failure of its `ready` check. */
  readonly unreadyBecause: string | null;
  /** Of the processes below the main one that got the stop signal: whether one had a handler. Null if none got it. */
  readonly isCaughtBelow: boolean | null;
  /** A server had begun to finish its requests. Many end by giving themselves the signal again. */
  readonly hasDrained?: boolean;
}

/** Events that the machine has asked for at a certain time. One that comes early or twice does no harm. */
export type Reminder =
  | { readonly type: 'tick'; readonly key: InstanceKey }
  | { readonly type: 'scheduleDue' }
  | { readonly type: 'restartsDue' }
  | {
      readonly type:
        | 'patienceDue'
        | 'renewalDue'
        | 'acquireDue'
        | 'successDue'
        | 'readingDue'
        | 'backlogDue'
        | 'quietDue';
      readonly name: string;
    };

export type Answer = { readonly name: string } & (
  | {
      readonly type: 'acquired';
      readonly token: string;
      readonly askedAt: number;
      readonly ttlMs: number;
      readonly answer: LockAnswer;
      readonly holder?: string | null;
    }
  /** `isOurs` is null if Redis did not answer. */
  | {
      readonly type: 'renewed';
      readonly token: string;
      readonly askedAt: number;
      readonly ttlMs: number;
      readonly isOurs: boolean | null;
    }
  /** When a run under the job's lock last succeeded on any host, in Unix milliseconds. */
  | { readonly type: 'lastSuccess'; readonly at: number | null }
  | ({ readonly type: 'reading' } & QueueReading)
  | { readonly type: 'backlog'; readonly definition: Definition; readonly reading: BacklogReading }
  /** A burst of changes to its watched files, of which the last came at `at`. `definition` has the values of a saved env file. */
  | {
      readonly type: 'saved';
      readonly paths: readonly string[];
      readonly at: number;
      readonly definition?: Definition | undefined;
    }
  | { readonly type: 'watching'; readonly watch: WatchSpec; readonly trouble: string | null }
  /** `hold` is its mark. */
  | { readonly type: 'holdAbandoned' | 'holdCleared'; readonly hold: number }
  | { readonly type: 'dropped'; readonly bytes: number }
);

export interface QueueReading {
  /** Null if no consumer could keep a lease there. It lists those on this host that have one. */
  readonly report:
    | (Backlog & {
        readonly states?: readonly QueueState[];
        readonly consumers: readonly (Omit<ConsumerReport, 'pid'> & { readonly mark: number | null })[];
      })
    | null;
  /** What is wrong with Redis. */
  readonly trouble: string | null;
}

export type BacklogReading = Backlog | { readonly error: string };

export type LockAnswer = 'acquired' | 'held' | 'slot_taken' | { readonly error: string };

/** To be carried out in order. A `save` that cannot wait comes first, and replies come after all that they report. */
export type Effect =
  /** `durable` also waits for the disk. */
  | { readonly type: 'save'; readonly when: 'soon' | 'now' | 'durable' }
  | { readonly type: 'markStopped'; readonly stopped: boolean }
  | Spawn
  | Signal
  | Watch
  /** The instance is gone. */
  | { readonly type: 'close'; readonly key: InstanceKey }
  /** In place of an earlier reminder of the same type and name. */
  | { readonly type: 'remind'; readonly event: Exclude<Reminder, { type: 'tick' }>; readonly at: number }
  | LockEffect
  | { readonly type: 'recordSuccess' | 'readSuccess'; readonly name: string; readonly lockName: string }
  | { readonly type: 'readQueue'; readonly name: string; readonly queue: QueueSpec; readonly redisUrl: string | null }
  | { readonly type: 'readBacklog'; readonly name: string; readonly definition: Definition }
  /** `name` is the worker or job that it is about. */
  | { readonly type: 'note'; readonly name: string | null; readonly text: string }
  | Alert
  | { readonly type: 'record'; readonly name: string; readonly exit: ExitRecord }
  /** A `run` has its instance. */
  | { readonly type: 'began'; readonly request: number; readonly key: InstanceKey }
  | { readonly type: 'reply'; readonly request: number; readonly outcome: Outcome }
  | { readonly type: 'refuse'; readonly request: number; readonly message: string; readonly exitCode: number }
  | { readonly type: 'exit'; readonly exitCode: number };

export interface Spawn {
  readonly type: 'spawn';
  readonly key: InstanceKey;
  readonly mark: number;
  readonly definition: Definition;
  /** On top of the definition's. */
  readonly args: readonly string[];
  /** When to follow the spec's symlinks anew, in place of the definition's folders. */
  readonly followLinks: 'always' | 'if_deleted' | 'never';
}

/** Ends a run's processes. `cleared` follows once none is left. */
export interface Signal {
  readonly type: 'signal';
  readonly key: InstanceKey;
  readonly mark: number;
  readonly signal: string;
  readonly onlyMain: boolean;
  readonly timeoutMs: number | null;
  /** Until the next `signal`, what is left may end by itself. */
  readonly isLingering: boolean;
  /** Those that have had the stop signal, and must not get it again. */
  readonly signalled: readonly string[];
}

/** What is to be watched of an instance from now on. */
export interface Watch {
  readonly type: 'watch';
  readonly key: InstanceKey;
  /** Of its run or, without one, of its group. */
  readonly definition: Definition;
  readonly tickAt: number | null;
  readonly check: Exclude<Readiness, { kind: 'after' | 'exit' }> | Health | null;
  readonly samplesMemory: boolean;
  /** It is ready, and has shared sockets. */
  readonly isServing: boolean;
}

export interface LockTerm {
  readonly name: string;
  readonly lock: Lock;
  readonly ttlMs: number;
  readonly isForWorker: boolean;
}

export type LockEffect = LockTerm &
  ({ readonly type: 'acquire'; readonly slot: number | null } | { readonly type: 'renew' | 'release' });

export interface Alert {
  readonly type: 'alert';
  readonly event: EventName;
  readonly name: string | null;
  readonly summary: string;
  readonly exit: ExitRecord | null;
}

export interface Outcome {
  /** Empty when all went well. */
  readonly troubles: readonly Trouble[];
  readonly unhandled?: readonly Unhandled[];
  /** The workers and jobs that the command changed. */
  readonly affected?: readonly string[];
  /** The instance that gave the command, if the answer came early because the command has to wait for that one. */
  readonly waitsFor?: string;
  /** Its deploy failed, and all of it went back. */
  readonly isRolledBack?: boolean;
  /** What the caller might otherwise take for done. */
  readonly notes?: readonly string[];
  /** Its deploy goes on at `resume`. */
  readonly awaitsResume?: boolean;
  /** Of a `run`. */
  readonly exit?: Exit;
}
