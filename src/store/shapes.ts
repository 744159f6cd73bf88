import type { Change, Deploy, Group, Instance } from '../core/fleet/state.ts';
import type { Config, Environment, EventName, Spec } from '../core/spec.ts';

// The files of the current format. Specs and environments are large and change seldom, so `setup.json` holds them,
// each under a key, and `state.json` refers to them.

export interface SetupFile {
  /** The last good one. */
  readonly config: Omit<Config, 'specs'> & { readonly specs: readonly string[] };
  /** The events that its writer knew. A hook that has them all also gets those of later versions. */
  readonly knownEvents?: readonly EventName[];
  readonly env: string;
  readonly umask: number;
  /** Also those of earlier configs that runs still use. */
  readonly specs: Readonly<Record<string, Spec>>;
  readonly environments: Readonly<Record<string, Environment>>;
}

export interface FleetFile {
  /** Pids and monotonic times hold only within this. */
  readonly pidSpace: string;
  readonly deploy: Deploy;
  readonly pausedAt?: number | null;
  readonly groups: readonly StoredGroup[];
}

export interface StoredDefinition {
  readonly spec: string;
  readonly inherited: string;
  /** Null if they were not recorded. */
  readonly folders: readonly string[] | null;
}

export interface StoredGroup extends Omit<Group, 'definition' | 'change' | 'instances' | 'extras' | 'order'> {
  readonly definition: StoredDefinition;
  readonly change: (Omit<Change, 'from' | 'to'> & Record<'from' | 'to', StoredDefinition | null>) | null;
  readonly instances: readonly StoredInstance[];
  readonly extras: readonly StoredInstance[];
}

export interface StoredInstance extends Omit<Instance, 'launched' | 'lastOutput'> {
  readonly launched: StoredDefinition | null;
}
