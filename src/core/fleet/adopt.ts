import { type Definition, inRelease } from '../definition.ts';
import { finishedAs, type Life, NEW_LIFE, type ProcessExit, runOf } from '../life/state.ts';
import { adoptDefinition } from './deploy.ts';
import { Draft } from './draft.ts';
import type { Clock } from './events.ts';
import { fit } from './group.ts';
import { signalRun } from './instance.ts';
import { holdLock } from './lock.ts';
import { adoptWorkerLock } from './one-host.ts';
import { rewire } from './order.ts';
import { allInstances, groupOf, hasRun } from './queries.ts';
import {
  type Group,
  type Instance,
  type InstanceKey,
  NO_ORDER,
  NOT_FOLLOWED_YET,
  newGroup,
  newInstance,
  type Predecessor,
  type Saved,
} from './state.ts';
import { finish, type Step, takeRunEvent } from './step.ts';

/** The latest run of an instance, as the kernel knows it. It may have ended since. */
export interface Survivor {
  readonly key: InstanceKey;
  readonly mark: number;
  readonly pid: number | null;
  /** Null unless its main process is alive. */
  readonly alive: { readonly uptimeMs: number; readonly cwd: string | null } | null;
  /** How that has ended, if the kernel still knows. */
  readonly exit?: ProcessExit | null;
}

export interface Findings {
  readonly saved: Saved | null;
  readonly predecessor: Predecessor;
  /** Times and pids of another boot mean nothing. */
  readonly isSameBoot: boolean;
  readonly survivors: readonly Survivor[];
  /** For the workers and jobs that the saved state lacks. */
  readonly definitions: readonly Definition[];
  readonly firstMark: number;
}

/** An adopted run that has been up this long counts as ready: the output that would prove it may be gone. */
const PRESUMED_READY_MS = 1000;

/** Builds a fleet from what was saved and what is alive. Where they differ, what is alive wins. */
export function adopt(findings: Findings, clock: Clock): Step {
  const { saved, survivors, definitions } = findings;
  const groups = (saved?.groups ?? []).map((group) => restore(group, findings.isSameBoot));
  const serials = [...groups.flatMap(allInstances), ...survivors.map(({ key }) => key)].map(({ serial }) => serial);
  const draft = new Draft(
    {
      role: { kind: 'attending', found: findings.predecessor },
      deploy: saved?.deploy ?? { kind: 'steady' },
      pausedAt: saved?.pausedAt ?? null,
      groups: [],
      positions: new Map(),
      hasMigration: false,
      waits: [],
      scaling: new Map(),
      queues: new Map(),
      backlogs: new Map(),
      watchers: new Map(),
      saves: new Map(),
      nextSerial: serials.reduce((most, serial) => Math.max(most, serial), 0) + 1,
      nextMark: findings.firstMark,
      cursor: 0,
    },
    clock,
  );
  const known = new Set(groups.map(({ name }) => name));
  const added = definitions.filter(({ spec }) => !known.has(spec.name));
  for (const { spec } of added) known.add(spec.name);
  const [model] = [...groups.map(({ definition }) => definition), ...added];
  const unknown = new Set(survivors.map(({ key }) => key.name).filter((name) => !known.has(name)));
  const standIns = model ? [...unknown].map((name) => standIn(name, model)) : [];
  draft.setGroups([...groups, ...[...added, ...standIns].map(newGroup)]);
  for (const definition of added) adoptDefinition(draft, definition.spec.name, definition);

  const unclaimed = new Map(survivors.map((survivor) => [survivor.key.serial, survivor]));
  for (const instance of groups.flatMap(allInstances)) {
    const survivor = unclaimed.get(instance.serial);
    const isItsOwn = survivor?.key.name === instance.name && survivor.key.index === instance.index;
    if (isItsOwn) unclaimed.delete(instance.serial);
    resume(draft, instance, isItsOwn ? survivor : undefined, findings.isSameBoot);
  }
  for (const survivor of unclaimed.values())
    if (groupOf(draft.fleet, survivor.key.name)) resume(draft, seat(draft, survivor), survivor, true);

  for (const { name, job, lock } of draft.fleet.groups) {
    for (const instance of allInstances(draft.touch(name))) draft.changed.set(instance.serial, instance);
    fit(draft, name);
    if (!job) adoptWorkerLock(draft, name, findings.isSameBoot);
    else if (lock) holdLock(draft, name, { ...lock, request: null, state: lock.state === 'lost' ? 'lost' : 'held' }, 0);
  }
  rewire(draft);
  return finish(draft);
}

function restore(group: Group, isSameBoot: boolean): Group {
  const { job } = group;
  const restoreInstance = (instance: Instance): Instance => {
    if (isSameBoot) return instance;
    const { life, replacement } = instance;
    const run = runOf(life);
    // A run that died with the host gets its entry in the history, and counts against no rollout.
    const phase: Life['phase'] = run ? { kind: 'alive', run } : finishedAs(life) ? life.phase : NEW_LIFE.phase;
    return {
      ...instance,
      wanted: instance.wanted && (!job || run !== null),
      isRepeatAfterBoot:
        instance.isRepeatAfterBoot ||
        (group.definition.spec.isMigration && life.phase.kind === 'done' && group.hasSucceeded),
      life: { ...NEW_LIFE, runs: life.runs, restarts: life.restarts, crashes: life.crashes, phase },
      replacement: replacement && { ...replacement, afterRun: life.runs },
    };
  };
  return {
    ...group,
    order: NO_ORDER,
    holds: isSameBoot ? group.holds : [],
    job: job && { ...job, following: NOT_FOLLOWED_YET, nextAt: null },
    instances: group.instances.map(restoreInstance),
    extras: new Map([...group.extras].map(([serial, extra]) => [serial, restoreInstance(extra)])),
  };
}

/** For a survivor that the saved state does not know. It gets its index, unless another run has that. */
function seat(draft: Draft, { key, alive }: Survivor): Instance {
  const group = draft.touch(key.name);
  while (group.instances.length <= key.index)
    group.instances.push(draft.createInstance(key.name, group.instances.length, group.enabled && !group.job));
  const present = group.instances[key.index];
  const isFree = present?.mark === null;
  const instance = newInstance(key, isFree && (group.job !== null || group.enabled || alive !== null));
  if (isFree) group.instances[key.index] = instance;
  else group.extras.set(key.serial, instance);
  return instance;
}

/** Takes over an instance's run, or closes it if it has ended meanwhile. */
function resume(draft: Draft, saved: Instance, survivor: Survivor | undefined, isSameBoot: boolean): void {
  const { clock } = draft;
  let instance = saved;
  if (survivor && survivor.mark === saved.earlierMark && saved.pid === null && saved.life.phase.kind === 'alive') {
    // The last supervisor died between deciding on a spawn and making it.
    const life: Life = { ...saved.life, runs: saved.life.runs - 1, phase: { kind: 'pending', at: clock.now } };
    draft.update(saved, { life, mark: survivor.mark });
    return;
  }
  if (survivor && survivor.mark !== saved.mark) instance = takeUnrecorded(draft, saved, survivor);
  const { life, mark } = instance;
  if (!hasRun(instance) || mark === null) return;

  const { phase } = life;
  const startedAt = isSameBoot ? {} : { startedAt: clock.now };
  if (phase.kind === 'alive' || phase.kind === 'ending')
    instance = draft.update(instance, {
      pid: survivor?.pid ?? instance.pid,
      life: {
        ...life,
        phase: {
          ...phase,
          run: { ...phase.run, ...startedAt, adoptedAt: clock.now, hasEndedUnseen: !survivor?.alive },
        },
      },
    });
  if (phase.kind === 'ending' && !phase.isSpared) signalRun(draft, instance);
  if (survivor?.alive || (phase.kind === 'ending' && phase.exit !== null)) return;
  const cause = isSameBoot ? instance.detail : 'the host or container was restarted';
  const detail = survivor?.exit ? null : [cause, 'no supervisor saw it end'].filter(Boolean).join('; ');
  const exit = survivor?.exit ?? { kind: 'unknown', ...(!isSameBoot && { wentWithHost: true }) };
  takeRunEvent(draft, { type: 'exited', key: instance, mark, exit, detail });
}

/** For a run that was spawned after the last save. */
function takeUnrecorded(draft: Draft, instance: Instance, { mark, alive }: Survivor): Instance {
  const { now, wall } = draft.clock;
  const group = draft.edit(instance.name);
  const uptimeMs = alive?.uptimeMs ?? 0;
  const { definition } = group;
  const ready = uptimeMs > PRESUMED_READY_MS && !['after', 'exit'].includes(definition.spec.ready.kind);
  const run = { id: instance.life.runs + 1, startedAt: now - uptimeMs, ready, stable: false, passedHealth: false };
  // The slots up to now may have had their run.
  group.job &&= { ...group.job, cursor: Math.max(group.job.cursor, wall) };
  // Behind a symlink, its working folder tells which release it has.
  const [cwd = ''] = definition.folders;
  const seen = alive?.cwd?.split('/').length === cwd.split('/').length && definition.release === cwd ? alive.cwd : null;
  return draft.update(instance, {
    wanted: instance.wanted || (group.job !== null && !group.extras.has(instance.serial)),
    life: { ...instance.life, runs: run.id, phase: { kind: 'alive', run } },
    launched: seen ? inRelease(definition, seen) : definition,
    mark,
    earlierMark: instance.mark,
    pid: null,
    signalled: [],
    detail: null,
  });
}

/** For a survivor that no spec is left for. All it needs is to be stopped gently. */
function standIn(name: string, model: Definition): Definition {
  const unlimited = { memoryLimitBytes: null, memoryKillBytes: null, maxUptimeMs: null, health: null };
  const plain = {
    job: null,
    queue: null,
    dependsOn: [],
    listen: [],
    backlog: null,
    watch: null,
    oneHost: null,
    essential: false,
    isMigration: false,
    leaveChildren: false,
  };
  const stop = { stopSignal: 'SIGTERM', stopTimeoutMs: 300_000 };
  return { ...model, spec: { ...model.spec, ...unlimited, ...plain, ...stop, name } };
}
