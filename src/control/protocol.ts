import type { Definition } from '../core/definition.ts';
import type { Outcome, Spawn } from '../core/fleet/events.ts';
import type { Target } from '../core/spec.ts';
import type { Exit, Pending, PlanEntry, Status } from '../core/status.ts';

/**
 * One request a connection, then messages until a result or an error, each a line of JSON. Raise this when a
 * command changes in a way that an older client or supervisor would misread; a new key or command does not.
 * `ping`, `stop`, `handover` and `upgrade` never may: they are how any version gets rid of any other.
 */
export const PROTOCOL = 1;
export const TIMELESS_COMMANDS: readonly string[] = ['ping', 'stop', 'handover', 'upgrade'];

export const OTHER_VERSION =
  'the running supervisor is of another version. "tsup-ervisor restart --supervisor" moves to this one, and leaves the workers running.';

/** A supervisor has little for background threads to do. As a flag, this does not reach workers. */
export const NODE_FLAGS = ['--v8-pool-size=1'];

/** By command. `requests.ts` has what each takes. */
export interface Results {
  /** An attendant holds the lock for one `run` or `stop`. It starts no worker and no schedule. */
  ping: { pid: number; role: 'supervising' | 'attending' | 'stopping' };
  status: Status;
  subscribe: never;
  start: Outcome;
  /** `unrecorded`: why the next supervisor would not know of the stop. */
  stop: Outcome & { unrecorded?: string };
  pauseJob: Outcome;
  restart: Outcome;
  scale: Outcome;
  pause: Outcome;
  reload: Outcome;
  apply: Outcome;
  signal: { signalled: readonly string[] };
  run: Exit;
  runWith: Exit;
  interrupt: object;
  plan: RunPlan;
  hold: { index: number; mark: number; isGranted: boolean; pending: readonly Pending[] };
  handover: { pid: number };
  upgrade: { pid: number; adopted: number };
  supervise: { activated: boolean };
}

/** What the next run of a worker or job would start from. */
export interface RunPlan extends Target {
  readonly definition: Definition;
  readonly followLinks: Spawn['followLinks'];
  readonly umask: number;
}

export type Progress =
  | { readonly note: string }
  | { readonly pending: readonly Pending[] }
  | { readonly plan: readonly PlanEntry[] }
  | { readonly began: { readonly serial: number } }
  /** To a subscriber, at once and whenever `status` would differ in more than its measurements. */
  | { readonly changed: true }
  /** One character a byte. */
  | { readonly output: string; readonly stream: 'stdout' | 'stderr' };

export type Message =
  | Progress
  | { readonly result: unknown }
  /** `version` is the supervisor's, and comes with `OTHER_VERSION`. */
  | { readonly error: string; readonly exitCode: number; readonly version?: string };

/** The line that a detached supervisor answers its boot with. */
export type BootReply =
  | { readonly kind: 'up'; readonly pid: number; readonly adopted: number }
  | { readonly kind: 'busy' }
  | { readonly kind: 'error'; readonly message: string; readonly exitCode: number };
