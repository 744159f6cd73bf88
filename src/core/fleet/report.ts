import { isInCrashLoop, stateOf } from '../life/condition.ts';
import { finishedAs, runOf } from '../life/state.ts';
import { addressesOf } from '../listen.ts';
import { labelOf, mostInstances, type Spec, type Target } from '../spec.ts';
import type {
  DeployStatus,
  FleetStatus,
  JobStatus,
  Pending,
  RunStatus,
  ScalingStatus,
  WorkerStatus,
} from '../status.ts';
import { problemOf } from './job.ts';
import { hasFailed } from './lock.ts';
import { isUnreplaced, upstreamOf } from './order.ts';
import {
  allInstances,
  consumerTrouble,
  groupOf,
  hasRun,
  isLiving,
  outerTroubleOf,
  overdueOf,
  readsBacklog,
  specOf,
} from './queries.ts';
import { nextRestartOf } from './restart-at.ts';
import { whyOutdated } from './saves.ts';
import { type Fleet, type Group, type Instance, newInstance } from './state.ts';
import { hasProvedItself, isAbout, isInTrouble } from './waits.ts';

export type Usage = Pick<RunStatus, 'memory_bytes' | 'cpu_percent' | 'cpu_seconds'>;

/** What only a running supervisor knows. */
export interface Measurements {
  /** By serial. */
  readonly usage: ReadonlyMap<number, Usage>;
  logErrorOf(spec: Spec): string | null;
}

export interface Selection {
  readonly group: Group;
  readonly instances: readonly Instance[];
}

/** No targets select everything. */
export function select(fleet: Fleet, targets: readonly Target[]): Selection[] {
  const names = new Set(targets.map(({ name }) => name));
  const groups = targets.length === 0 ? fleet.groups : [...names].flatMap((name) => groupOf(fleet, name) ?? []);
  const isChosen = ({ name, index }: Instance): boolean =>
    targets.length === 0 || targets.some((target) => target.name === name && (target.instance ?? index) === index);
  return groups.map((group) => ({ group, instances: withHeldPlaces(group).filter(isChosen) }));
}

/** `exec` may hold a place that has no instance, as in a worker that has scaled to nothing. */
function withHeldPlaces(group: Group): readonly Instance[] {
  const { name, job, holds, instances } = group;
  const beyond = job ? [] : holds.filter(({ index }) => index >= instances.length);
  return [...allInstances(group), ...beyond.map(({ index }) => newInstance({ name, index, serial: -1 }, false))];
}

/** The pid of the `exec` that has this place. */
function holderAt({ measurements }: View, { holds }: Group, index: number): number | null {
  return (measurements && holds.find((hold) => hold.index === index)?.holder.pid) ?? null;
}

/** The rows of `status`. Without measurements no supervisor is there, and whatever has no living process is stopped. */
export function reportFleet(
  fleet: Fleet,
  selections: readonly Selection[],
  now: number,
  measurements: Measurements | null,
): FleetStatus {
  const view: View = { fleet, now, measurements };
  const shown = selections.map(({ group, instances }) => ({
    group,
    instances: measurements ? instances : instances.flatMap((instance) => unsupervised(group, instance)),
  }));
  return {
    deploy: reportDeploy(fleet),
    paused_since: fleet.pausedAt === null ? null : new Date(fleet.pausedAt).toISOString(),
    scaling: shown.flatMap(({ group }) => reportScaling(fleet, group) ?? []),
    workers: shown.flatMap(({ group, instances }) =>
      group.job ? [] : instances.toSorted((a, b) => a.index - b.index).map((one) => reportWorker(view, group, one)),
    ),
    jobs: shown.flatMap(({ group, instances }) => (group.job ? reportJob(view, group, instances) : [])),
    totals: Object.fromEntries(shown.map(({ group }) => [group.name, group.totals])),
  };
}

interface View {
  readonly fleet: Fleet;
  readonly now: number;
  readonly measurements: Measurements | null;
}

function unsupervised(group: Group, instance: Instance): Instance[] {
  const { life } = instance;
  if (isLiving(instance)) return [instance];
  const stopped: Instance = {
    ...instance,
    pid: null,
    life: { ...life, phase: { kind: 'stopped' }, failures: 0, shortRuns: 0 },
  };
  return group.extras.has(instance.serial) ? [] : [stopped];
}

function reportDeploy({ deploy, groups }: Fleet): DeployStatus | null {
  switch (deploy.kind) {
    case 'steady':
      return null;
    case 'migrating':
      return { state: 'migrating', cause: null };
    case 'rolling': {
      const isReplacing = groups.some(({ change, instances }) => change && instances.some(isUnreplaced));
      return { state: isReplacing ? 'rolling' : 'on_trial', cause: null };
    }
    case 'returning':
    case 'held':
      return { state: deploy.kind === 'held' ? 'rolled_back' : 'rolling_back', cause: deploy.cause };
  }
}

function reportScaling(fleet: Fleet, group: Group): ScalingStatus | null {
  const { name, override, instances, definition, inUse } = group;
  const { spec } = definition;
  if (!inUse || (override === null && spec.maxInstances === null)) return null;
  const reading = readsBacklog(fleet, group) ? fleet.backlogs.get(name) : undefined;
  const range = { min: spec.instances, max: mostInstances(spec), override };
  return {
    worker: name,
    instances: instances.length,
    ...range,
    backlog: reading?.waiting ?? null,
    problem: reading?.trouble?.text ?? null,
  };
}

function reportWorker(view: View, group: Group, instance: Instance): WorkerStatus {
  const { fleet, now } = view;
  const { life } = instance;
  const state = stateOf(life);
  const failures = isInCrashLoop(life) ? Math.max(life.failures, life.shortRuns) : life.failures;
  const ofGroup =
    instance.wanted && view.measurements
      ? (outerTroubleOf(fleet, group) ?? overdueOf(fleet, group) ?? whyOutdated(fleet, group, instance))
      : null;
  const holder = holderAt(view, group, instance.index);
  const isPaused = state === 'stopped' && instance.wanted && fleet.pausedAt !== null && !finishedAs(life);
  const isTroubled = isInTrouble(fleet, group, instance, now);
  return {
    name: group.name,
    instance: instance.index,
    state: holder !== null && !hasRun(instance) ? 'held' : isPaused ? 'paused' : state,
    held_by: holder,
    failing: isTroubled || ofGroup !== null,
    succeeded: finishedAs(life) === 'done' && !isTroubled && holder === null,
    // Its own trouble is the likely cause of a backlog, and must not be hidden by that.
    problem: consumerTrouble(fleet, instance)?.text ?? (isTroubled ? null : ofGroup),
    ...reportRun(view, group, instance),
    restarts: life.restarts,
    crashes: life.crashes,
    failures,
    failing_since: failures > 0 ? instance.failingSince : null,
    next_try_ms: life.phase.kind === 'pending' && !life.blocked ? Math.max(0, life.phase.at - now) : null,
    stopping_ms: life.phase.kind === 'ending' ? now - life.phase.since : null,
    next_restart: nextRestartOf(fleet, group, instance),
    waiting_for: state === 'waiting' ? upstreamOf(fleet, group).waitingFor : [],
    release: instance.pid === null ? null : (instance.launched?.release ?? null),
    runs_on: state === 'waiting' && group.lock?.state === 'elsewhere' ? (group.lock.holder ?? 'another host') : null,
    listen: addressesOf(specOf(group, instance), instance.index),
    last_exit: instance.lastExit,
  };
}

function reportJob(view: View, group: Group, instances: readonly Instance[]): JobStatus {
  const { name, job, definition } = group;
  const active = instances.find((instance) => hasRun(instance) || instance.life.phase.kind === 'pending');
  const state = active && stateOf(active.life);
  const [isOn, lastRun, schedule] = [
    group.enabled && group.inUse && view.fleet.pausedAt === null,
    job?.lastRun ?? null,
    definition.spec.job?.schedule ?? null,
  ];
  const holder = holderAt(view, group, 0);
  const resting = holder !== null ? 'held' : isOn ? 'idle' : 'paused';
  const problem = isOn && view.measurements ? problemOf(view.fleet, group) : null;
  return {
    name,
    held_by: holder,
    state: !state ? resting : state === 'waiting' || state === 'stopping' ? state : 'running',
    failing: problem !== null || (isOn && schedule !== null && job !== null && hasFailed(job)),
    problem,
    schedule,
    next_run: view.fleet.role.kind === 'supervising' && job?.nextAt ? new Date(job.nextAt).toISOString() : null,
    last_run: lastRun && { ...lastRun, duration_ms: lastRun.uptime_ms },
    last_success: job?.lastSuccess ?? null,
    skipped: job?.skipped ?? 0,
    last_skip: job?.lastSkip ?? null,
    ...reportRun(view, group, active),
  };
}

const UNMEASURED: Usage = { memory_bytes: null, cpu_percent: null, cpu_seconds: null };

function reportRun({ fleet, now, measurements }: View, group: Group, instance: Instance | undefined): RunStatus {
  const run = instance && runOf(instance.life);
  const { spec } = group.definition;
  return {
    pid: instance?.pid ?? null,
    uptime_ms: run ? now - run.startedAt : null,
    ...((run && measurements?.usage.get(instance.serial)) ?? UNMEASURED),
    memory_limit_bytes: spec.memoryLimitBytes,
    log_file: spec.log.file,
    log_error: measurements?.logErrorOf(spec) ?? null,
    rolled_back: group.change !== null && 'cause' in fleet.deploy,
  };
}

/** Who a command is waiting for. */
export function pendingOf(fleet: Fleet, request: number, now: number): Pending[] {
  const wait = fleet.waits.find((one) => one.request === request);
  if (!wait || wait.kind === 'run') return [];
  return fleet.groups.flatMap((group) =>
    withHeldPlaces(group).flatMap((instance): Pending[] => {
      const isInDeploy = group.change !== null && wait.kind !== 'stop' && wait.kind !== 'start';
      // A dependent that is finishing holds up what the command is about.
      if (wait.kind !== 'apply' && !isAbout(wait, instance) && !isInDeploy && !group.order.goesFirst) return [];
      const { phase } = instance.life;
      const spec = specOf(group, instance);
      const label = labelOf(instance.name, instance.index);
      if (phase.kind !== 'alive') return [finishingOf(group, instance, now) ?? []].flat();
      const about = { label, forMs: now - phase.run.startedAt, killInMs: null };
      if (spec.ready.kind === 'exit' || (spec.job && (group.order.goesFirst || wait.kind === 'pause')))
        return [{ ...about, doing: 'running' }];
      if (!phase.run.ready) return [{ ...about, doing: 'starting' }];
      const isOnTrial =
        instance.replacement?.stage === 'trial' ||
        (wait.kind === 'apply' && !spec.job && !hasProvedItself(instance.life, spec));
      return isOnTrial ? [{ ...about, doing: 'on trial', trialMs: spec.minUptimeMs }] : [];
    }),
  );
}

/** For an instance whose run, or the `exec` in its place, is being stopped. */
export function finishingOf(group: Group, instance: Instance, now: number): Pending | null {
  const { name, index, life } = instance;
  const ending = life.phase.kind === 'ending' ? life.phase : group.holds.find((hold) => hold.index === index)?.ending;
  if (!ending) return null;
  const { stopTimeoutMs } = specOf(group, instance);
  const killInMs = stopTimeoutMs === null ? null : ending.since + stopTimeoutMs - now;
  return { label: labelOf(name, index), doing: 'finishing', forMs: now - ending.since, killInMs };
}

/** An attendant stays to see a stop through, and for the exit code of what it has started. */
export function hasNothingToAttend({ groups, waits }: Fleet): boolean {
  const isIdle = ({ life: { phase } }: Instance): boolean =>
    phase.kind === 'alive' ? phase.run.adoptedAt !== undefined : phase.kind !== 'ending';
  return waits.length === 0 && groups.every((group) => group.holds.length === 0 && allInstances(group).every(isIdle));
}
