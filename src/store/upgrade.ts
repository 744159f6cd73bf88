import type { Job, Replacement } from '../core/fleet/state.ts';
import type { Ending, EndingPhase, Life, Phase } from '../core/life/state.ts';
import type { Config, Environment, Health, Readiness, Spec } from '../core/spec.ts';
import type { StateFile } from './file.ts';
import type { FleetFile, SetupFile, StoredDefinition, StoredGroup, StoredInstance } from './shapes.ts';

// Brings the files of every earlier format to the current one. Format 1 is that of version 0.1.0.

export function upgradeSetup({ format, data }: StateFile): SetupFile {
  return format === 1 ? setupFrom1(data as Setup1) : (data as SetupFile);
}

export function upgradeFleet({ format, data }: StateFile): FleetFile {
  return format === 1 ? fleetFrom1(data as Fleet1) : (data as FleetFile);
}

/** A reference that no table has. It stands for the config's spec of that name, or the environment of the last start. */
const CURRENT = '';

type Spec1 = Spec & { readonly id: string; readonly launchId: string };

interface Setup1 {
  readonly config: Omit<Config, 'specs'> & { readonly specs: readonly Spec1[] };
  readonly env: Environment;
  readonly umask: number;
  readonly retained: readonly Spec1[];
}

function setupFrom1({ config, env, umask, retained }: Setup1): SetupFile {
  return {
    config: { ...config, specs: config.specs.map(({ id }) => id) },
    env: 'start',
    umask,
    specs: Object.fromEntries([...retained, ...config.specs].map((spec) => [spec.id, specFrom1(spec)])),
    environments: { start: env },
  };
}

/** Format 1 had the paths of Node, tsx and the consumer in `argv`, and the consumer's settings among the variables. */
function specFrom1({ id: _id, launchId: _launchId, ...spec }: Spec1): Spec {
  const { TSUP_ERVISOR_CONSUMER: consumer, ...env } = spec.env;
  const { argv, scriptArg, queue } = spec;
  const first = queue && queue.handler !== 'module' ? 3 : 0;
  const loader = queue?.handler === 'module' ? 1 : 0;
  const interpreter = scriptArg === null ? [] : argv.slice(first, scriptArg - loader);
  const isNode = /\.[cm]?[jt]s$/i.test(argv[scriptArg ?? -1] ?? '') && /^\/.*\/node[^/]*$/.test(interpreter[0] ?? '');
  const isTsx = interpreter.length === 3 && /^file:.*\/tsx\//.test(interpreter[2] ?? '');
  const runtime = !isNode ? null : isTsx ? 'tsx' : interpreter.length === 1 ? 'node' : null;
  const kept = [...argv.keys()].filter(
    (index) => index >= first + (runtime ? interpreter.length : 0) && !(loader && index + 1 === scriptArg),
  );
  return {
    ...spec,
    runtime,
    ready: answeredByAnyone(spec.ready),
    health: spec.health && answeredByAnyone(spec.health),
    isStopSignalGiven: spec.stopSignal !== 'SIGTERM',
    argv: argv.filter((_, index) => kept.includes(index)),
    scriptArg: scriptArg === null ? null : kept.indexOf(scriptArg),
    fileArgs: spec.fileArgs.map((index) => kept.indexOf(index)).filter((index) => index >= 0),
    env,
    redisUrl: consumer === undefined ? null : JSON.parse(consumer).redisUrl,
    ...(spec.job && { minUptimeMs: 0 }),
  };
}

/** Version 0.1.0 did not ask who answers a check, and a worker that passed then must not be restarted as unhealthy. */
function answeredByAnyone<Check extends Readiness | Health>(check: Check): Check {
  return check.kind === 'port' || check.kind === 'http' ? { ...check, external: true } : check;
}

interface Definition1 {
  readonly specId: string;
  readonly folders: readonly string[];
}

interface Fleet1 {
  readonly pidSpace: string;
  readonly groups: readonly Group1[];
}

interface Group1 extends Pick<StoredGroup, 'name' | 'enabled' | 'totals' | 'incidents'> {
  readonly heldAt: Definition1 | null;
  readonly rollout: { readonly fallback: Definition1 | null } | null;
  readonly job: (Omit<Job, 'following'> & { readonly lease: StoredGroup['lock'] }) | null;
  readonly slots: readonly Slot1[];
}

interface Slot1
  extends Pick<
    StoredInstance,
    'serial' | 'wanted' | 'mark' | 'pid' | 'signalled' | 'detail' | 'lastExit' | 'failingSince'
  > {
  readonly instance: number;
  readonly owesRestart: boolean;
  readonly extra: boolean;
  readonly launched: Definition1 | null;
  readonly life: Life & { readonly wanted: boolean; readonly phase: Phase & { readonly again?: boolean } };
}

function fleetFrom1({ pidSpace, groups }: Fleet1): FleetFile {
  const held = groups.find(({ heldAt }) => heldAt);
  const isRolling = !held && groups.some(({ rollout }) => rollout);
  return {
    pidSpace,
    deploy: held
      ? { kind: 'held', cause: `${held.name}: a new process did not get ready`, hasMigrated: true }
      : isRolling
        ? { kind: 'migrating', replacesAll: true }
        : { kind: 'steady' },
    groups: groups.map((group) => groupFrom1(group, isRolling)),
  };
}

function groupFrom1(
  { name, enabled, totals, incidents, heldAt, rollout, job, slots }: Group1,
  isRolling: boolean,
): StoredGroup {
  const configured: StoredDefinition = { spec: CURRENT, inherited: CURRENT, folders: null };
  const running = slots.find(({ pid, extra }) => pid !== null && !extra)?.launched;
  const from = definitionFrom1(heldAt ?? (isRolling ? rollout?.fallback : null));
  // A rollout that was past going back has only its new definition.
  const change = heldAt || (isRolling && rollout) ? { from: from ?? configured, to: configured, isEarly: false } : null;
  const definition = change?.from ?? definitionFrom1(rollout || job ? null : running) ?? configured;
  const seated = slots.filter(({ extra }) => !extra).map(instanceFrom1);
  return {
    name,
    definition,
    inUse: true,
    change,
    enabled,
    hasSucceeded: false,
    instances: seated,
    extras: slots
      .filter(({ extra }) => extra)
      .map((slot) => ({ ...instanceFrom1(slot), wanted: false, replacement: null })),
    rollout: seated.some(({ replacement }) => replacement) ? { exitedEarly: false, gotReady: true, livedMs: 0 } : null,
    job: job && jobFrom1(job),
    plannedRestart: null,
    holds: [],
    lock: job?.lease ? { ...job.lease, state: 'held', request: null } : null,
    lockToken: null,
    override: null,
    totals,
    incidents,
  };

  function instanceFrom1({ instance, owesRestart, extra: _extra, launched, life, ...slot }: Slot1): StoredInstance {
    const { serial, wanted, mark, pid, signalled, detail, lastExit, failingSince } = slot;
    const replacement: Replacement = { stage: 'due', purpose: 'restart', afterRun: life.runs, wasFinished: null };
    return {
      args: [],
      ...{ name, index: instance, serial, wanted, mark, pid, signalled, detail, lastExit, failingSince },
      life: lifeFrom1(life),
      replacement: owesRestart ? replacement : null,
      launched: definitionFrom1(launched),
      earlierMark: null,
      habit: life.previous?.reason === 'exit' && !life.previous.failed ? life.previous : null,
      isUrgent: false,
      outdatedMark: null,
      isRepeatAfterBoot: false,
    };
  }
}

function jobFrom1({ lease: _inTheGroup, ...job }: NonNullable<Group1['job']>): Job {
  return { ...job, following: null };
}

function definitionFrom1(definition: Definition1 | null | undefined): StoredDefinition | null {
  return definition ? { spec: definition.specId, inherited: CURRENT, folders: definition.folders } : null;
}

function lifeFrom1({
  wanted,
  blocked,
  phase: { again, ...phase },
  runs,
  restarts,
  failures,
  previous,
}: Slot1['life']): Life {
  const next: EndingPhase['next'] = !wanted ? 'stopped' : again ? 'pending' : 'policy';
  const run = 'run' in phase && { run: { ...phase.run, stable: false } };
  const ending: Ending | null = previous && { ...previous, at: 0 };
  return {
    ...{ blocked, runs, restarts, crashes: 0, failures, shortRuns: 0, previous: ending },
    phase: { ...phase, ...run, ...(phase.kind === 'ending' && { next }) } as Phase,
  };
}
