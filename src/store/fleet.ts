import { define, defineAll } from '../config/invocation.ts';
import type { Definition } from '../core/definition.ts';
import type { Findings, Survivor } from '../core/fleet/adopt.ts';
import { type Group, type Instance, newGroup, newInstance, newJob, type Saved } from '../core/fleet/state.ts';
import { NEW_LIFE } from '../core/life/state.ts';
import { type Environment, EVENT_NAMES, type Spec } from '../core/spec.ts';
import { checksum, readStateFile, writeStateFile } from './file.ts';
import { isInUse, statePath } from './location.ts';
import { pidSpaceOf } from './pipes.ts';
import { loadSetup, type Setup, type StoredSetup } from './setup.ts';
import type { FleetFile, SetupFile, StoredDefinition, StoredGroup, StoredInstance } from './shapes.ts';
import { upgradeFleet } from './upgrade.ts';

/** The stored fleet of one state directory: what the last supervisor left, and what this one saves. */
export class FleetStore {
  /** What the last supervisor ran with, or else the given one. */
  readonly setup: Setup;
  readonly isDamaged: boolean;
  private readonly stored: StoredSetup | null;
  private readonly file: FleetFile | null;
  private readonly wasInUse: boolean;
  private readonly pidSpace: string;
  private readonly keys = new WeakMap<Spec | Environment, string>();
  /** What `setup.json` has, and what `state.json` refers to. */
  private written: { setup: Setup | null; keys: ReadonlySet<string> } = { setup: null, keys: new Set() };
  private referred: Tables;

  /** `upcoming` is the config that the caller has come with. */
  constructor(
    private readonly stateDir: string,
    private readonly upcoming: Setup,
  ) {
    const file = readStateFile(statePath(stateDir, 'snapshot'));
    this.stored = loadSetup(stateDir, upcoming);
    this.setup = this.stored ?? upcoming;
    this.file = typeof file === 'string' ? null : upgradeFleet(file);
    this.isDamaged = file === 'damaged';
    this.wasInUse = isInUse(stateDir);
    this.pidSpace = pidSpaceOf(stateDir);
    this.referred = { specs: new Map(this.stored?.specs), environments: new Map(this.stored?.environments) };
    for (const [key, value] of [...this.referred.specs, ...this.referred.environments]) this.keys.set(value, key);
  }

  /** All that `adopt` needs. */
  findings(survivors: readonly Survivor[], firstMark: number): Findings {
    const { file, stored, setup, upcoming } = this;
    const isSameBoot = !file || file.pidSpace === this.pidSpace;
    const names = new Set(survivors.map(({ key }) => key.name));
    // A job that `run` started without a supervisor may be in no stored config.
    const strangers = upcoming.config.specs.filter(
      ({ name }) => names.has(name) && !setup.config.specs.some((spec) => spec.name === name),
    );
    const saved = file && this.readFleet(file);
    const known = new Set(saved?.groups.map(({ name }) => name));
    const missing = [...(file && stored ? [] : setup.config.specs), ...strangers].filter(
      ({ name }) => !known.has(name),
    );
    return {
      saved,
      predecessor: !this.wasInUse && survivors.length === 0 ? 'stopped' : isSameBoot ? 'left' : 'rebooted',
      isSameBoot,
      survivors,
      definitions: defineAll(missing, setup.env),
      firstMark,
    };
  }

  /**
   * An attendant has no `setup` to save. `setup.json` goes first, and keeps what the `state.json` before this one needs.
   * Returns null, or why it had to use spare room.
   */
  save(setup: Setup | null, { deploy, groups, pausedAt }: Saved, durable: boolean): string | null {
    const referred: Tables = { specs: new Map(), environments: new Map() };
    const refer = ({ spec, inherited, folders }: Definition): StoredDefinition => ({
      spec: this.enter(referred.specs, spec),
      inherited: this.enter(referred.environments, inherited),
      folders,
    });
    const file: FleetFile = {
      pidSpace: this.pidSpace,
      deploy,
      pausedAt,
      groups: groups.map((group) => storeGroup(group, refer)),
    };
    const isCovered = [...referred.specs.keys(), ...referred.environments.keys()].every((key) =>
      this.written.keys.has(key),
    );
    let shortage: string | null;
    try {
      if (setup && (setup !== this.written.setup || !isCovered)) this.saveSetup(setup, referred);
    } finally {
      // Even without the new definitions, the next supervisor must know which slots have run.
      shortage = writeStateFile(statePath(this.stateDir, 'snapshot'), file, { durable, keepsRoom: true });
    }
    this.referred = referred;
    return shortage;
  }

  /** The next save writes every file. */
  forgetWritten(): void {
    this.written = { setup: null, keys: new Set() };
  }

  private saveSetup(setup: Setup, referred: Tables): void {
    const specs = new Map([...this.referred.specs, ...referred.specs]);
    const environments = new Map([...this.referred.environments, ...referred.environments]);
    const config = { ...setup.config, specs: setup.config.specs.map((spec) => this.enter(specs, spec)) };
    const env = this.enter(environments, setup.env);
    const file: SetupFile = {
      config,
      knownEvents: EVENT_NAMES,
      env,
      umask: setup.umask,
      specs: Object.fromEntries(specs),
      environments: Object.fromEntries(environments),
    };
    writeStateFile(statePath(this.stateDir, 'setup'), file, { durable: true, keepsRoom: true });
    this.written = { setup, keys: new Set([...specs.keys(), ...environments.keys()]) };
  }

  private enter<Value extends Spec | Environment>(table: Map<string, Value>, value: Value): string {
    const key = this.keys.get(value) ?? checksum(JSON.stringify(value));
    this.keys.set(value, key);
    table.set(key, value);
    return key;
  }

  /** A reference that `setup.json` lacks stands for the config's spec of that name, or the last start's environment. */
  private readFleet({ deploy, groups, pausedAt = null }: FleetFile): Saved {
    const { stored, setup, upcoming } = this;
    const byName = new Map([...upcoming.config.specs, ...setup.config.specs].map((spec) => [spec.name, spec]));
    const resolve = (name: string, reference: StoredDefinition | null): Definition | null => {
      const spec = reference && (stored?.specs.get(reference.spec) ?? byName.get(name));
      if (!spec) return null;
      const folders = reference.folders?.length === spec.fileArgs.length + 1 ? reference.folders : undefined;
      return define(spec, stored?.environments.get(reference.inherited) ?? setup.env, folders);
    };
    return {
      deploy,
      pausedAt,
      groups: groups.flatMap((group) => readGroup(group, (reference) => resolve(group.name, reference)) ?? []),
    };
  }
}

interface Tables {
  readonly specs: Map<string, Spec>;
  readonly environments: Map<string, Environment>;
}

export function storeGroup(
  { order: _derived, ...group }: Group,
  refer: (definition: Definition) => StoredDefinition,
): StoredGroup {
  const { definition, change, instances, extras } = group;
  const storeInstance = ({ lastOutput: _inHistory, ...instance }: Instance): StoredInstance => ({
    ...instance,
    launched: instance.launched && refer(instance.launched),
  });
  return {
    ...group,
    definition: refer(definition),
    change: change && { ...change, from: change.from && refer(change.from), to: change.to && refer(change.to) },
    instances: instances.map(storeInstance),
    extras: [...extras.values()].map(storeInstance),
  };
}

/** Each part is laid over a new one, so a field that was added since has its default. Null if its spec is lost. */
export function readGroup(
  stored: StoredGroup,
  resolve: (reference: StoredDefinition | null) => Definition | null,
): Group | null {
  const { change, job } = stored;
  const definition = resolve(stored.definition);
  if (!definition || (stored.inUse && !definition.spec.job !== !job)) return null;
  const readInstance = (instance: StoredInstance): Instance => ({
    ...newInstance(instance, false),
    ...instance,
    life: { ...NEW_LIFE, ...instance.life },
    launched: resolve(instance.launched),
  });
  return {
    ...newGroup(definition),
    ...stored,
    definition,
    change: change && { ...change, from: resolve(change.from), to: resolve(change.to) },
    instances: stored.instances.map(readInstance),
    extras: new Map(stored.extras.map((extra) => [extra.serial, readInstance(extra)])),
    job: job && { ...newJob(0), ...job },
  };
}
