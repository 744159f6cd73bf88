import { needsNewProcess } from '../definition.ts';
import { describeExit, signalNumber } from '../describe-exit.ts';
import { hasExitedCleanly, isInCrashLoop } from '../life/condition.ts';
import { SHORTEST_LIFE_MS } from '../life/ending.ts';
import { type Ending, type Life, type LifeEvent, type Policy, policyOf } from '../life/state.ts';
import { deadlineOf, stepLife } from '../life/step.ts';
import { explainBindFailure, keepsServing } from '../listen.ts';
import { labelOf, type Spec } from '../spec.ts';
import type { Exit, ExitRecord } from '../status.ts';
import { plural } from '../text.ts';
import { formatDuration } from '../units.ts';
import type { Draft } from './draft.ts';
import type { Evidence, RunEvent, Spawn, Watch } from './events.ts';
import { areRivals } from './ports.ts';
import { hasRun, specOf } from './queries.ts';
import type { Fleet, Group, Instance, InstanceKey } from './state.ts';

/** Gives an event to an instance's life cycle, and turns the result into effects. Returns the instance as it is then. */
export function send(draft: Draft, key: InstanceKey, event: LifeEvent): Instance {
  const [group, before] = [draft.group(key.name), draft.instance(key) as Instance];
  const { life, effect } = stepLife(before.life, event, policyFor(group, before), draft.clock.now);
  if (life === before.life) return before;
  const instance = draft.update(key, { life });
  if (effect === 'spawn') return spawn(draft, group, instance);
  if (effect === 'ready' && !group.job) note(draft, instance, 'is ready');
  // A process sends READY=1 only once, so the next supervisor must find it in the saved state.
  if (effect === 'ready' && instance.launched?.spec.ready.kind === 'notify') draft.save('now');
  if (effect === 'spare') note(draft, instance, 'is to stop, and may finish its run first');
  if (effect === 'signal' || effect === 'kill') return signal(draft, instance);
  return instance;
}

export function policyFor(group: Group, instance: Instance): Policy {
  const { index, serial, isUrgent, replacement } = instance;
  const isOnTrial = replacement?.stage === 'starting' || replacement?.stage === 'trial';
  const awaitsSuccessor = keepsServing(group.definition.spec) && !group.extras.has(serial) && !isOnTrial;
  const policy = policyOf(specOf(group, instance), index, isUrgent || group.lock?.state === 'lost', awaitsSuccessor);
  return instance.isRepeatAfterBoot && policy.restart === 'never' ? { ...policy, restart: 'on-failure' } : policy;
}

/** Whoever stops a run by name, or with Ctrl-C, does not want to wait for it to end by itself. */
export function hurry(draft: Draft, instance: Instance): void {
  if (hasRun(instance)) draft.update(instance, { isUrgent: true });
}

/** Takes in what the daemon saw of a run. Returns the record of its exit if it is over. */
export function observe(draft: Draft, event: RunEvent): ExitRecord | null {
  const { key } = event;
  const instance = draft.instance(key);
  if (instance?.mark !== event.mark || !hasRun(instance)) return null;
  switch (event.type) {
    case 'spawned':
      draft.update(key, { pid: event.pid, launched: event.definition });
      if (event.pid !== null) note(draft, instance, `started (pid ${event.pid})`);
      return null;
    case 'signalled':
      draft.update(key, { signalled: event.processes });
      draft.save('now');
      return null;
    case 'fault':
      if (event.kill || instance.life.phase.kind === 'alive') draft.update(key, { detail: event.detail });
      break;
    case 'exited':
      if (event.detail !== null) draft.update(key, { detail: event.detail });
      break;
    case 'cleared':
      return close(draft, instance, event.evidence);
    case 'ready':
    case 'healthy':
  }
  send(draft, key, event);
  return null;
}

export function kill(draft: Draft, instance: Instance): void {
  if (hasRun(instance)) draft.update(instance, { detail: instance.detail ?? 'the stop was forced' });
  send(draft, instance, { type: 'stop' });
  send(draft, instance, { type: 'kill' });
}

export function watchOf({ role }: Fleet, group: Group, instance: Instance): Watch {
  const definition = (hasRun(instance) && instance.launched) || group.definition;
  const { spec } = definition;
  const { ready, health, memoryLimitBytes, memoryKillBytes } = spec;
  const { life } = instance;
  // An attendant could not restart a worker, so it neither checks one nor enforces its limits.
  const isWatched = role.kind !== 'attending' || spec.job !== null;
  const run = isWatched && life.phase.kind === 'alive' ? life.phase.run : null;
  return {
    type: 'watch',
    key: keyOf(instance),
    definition,
    tickAt: isWatched || life.phase.kind === 'ending' ? deadlineOf(life, policyFor(group, instance)) : null,
    check: !run ? null : run.ready ? health : ready.kind === 'after' || ready.kind === 'exit' ? null : ready,
    isServing: spec.listen.length > 0 && run?.ready === true,
    samplesMemory:
      (run !== null && memoryLimitBytes !== null) || (isWatched && hasRun(instance) && memoryKillBytes !== null),
  };
}

export function keyOf({ name, index, serial }: InstanceKey): InstanceKey {
  return { name, index, serial };
}

export function signalRun(draft: Draft, instance: Instance): void {
  const { stopSignal, stopTimeoutMs, leaveChildren } = specOf(draft.group(instance.name), instance);
  const { phase } = instance.life;
  const signal = phase.kind === 'ending' && phase.forced ? 'SIGKILL' : stopSignal;
  const isLingering = phase.kind === 'ending' && phase.isLingering === true;
  const { mark, signalled } = instance;
  // Some processes are signalled at half of the time-out. A supervisor that takes over a stop keeps that moment.
  const spentMs = phase.kind === 'ending' && signalled.length > 0 ? draft.clock.now - phase.since : 0;
  const timeoutMs = stopTimeoutMs === null ? null : Math.max(0, stopTimeoutMs - 2 * spentMs);
  if (mark !== null)
    draft.emit({
      type: 'signal',
      key: keyOf(instance),
      mark,
      signal,
      onlyMain: leaveChildren,
      isLingering,
      signalled,
      timeoutMs,
    });
}

function note(draft: Draft, { name, index }: InstanceKey, text: string): void {
  draft.note(name, `${draft.group(name).job ? name : labelOf(name, index)} ${text}`);
}

function spawn(draft: Draft, group: Group, instance: Instance): Instance {
  const { definition } = group;
  const mark = draft.fleet.nextMark;
  // The odd number after it marks the run's check commands.
  draft.fleet.nextMark += 2;
  const [followLinks, args] = [linkRule(draft.fleet, group), group.job ? instance.args : []];
  draft.emit({ type: 'spawn', key: keyOf(instance), mark, definition, args, followLinks });
  if (group.job) {
    if (!group.job.queued) draft.edit(group.name).job = { ...group.job, owedSlot: null };
    // A killed supervisor's successor must not run this slot again. With `catch_up`, neither must one after a power cut.
    draft.save(definition.spec.job?.catchUp ? 'durable' : 'now');
  }
  // A restart whose turn had not come is served by this run.
  const isOwed = instance.replacement?.stage === 'due' && instance.replacement.purpose === 'restart';
  const served = { stage: 'starting', afterRun: instance.life.runs - 1 } as const;
  const replacement = isOwed && instance.replacement ? { ...instance.replacement, ...served } : instance.replacement;
  const { launched } = instance;
  // A rollback runs a migration that has succeeded only if the deploy had interrupted its repeat.
  const isRepeatAfterBoot =
    (instance.isRepeatAfterBoot && launched !== null && !needsNewProcess(launched, definition)) ||
    (replacement?.purpose === 'rollback' && definition.spec.isMigration && group.hasSucceeded);
  return draft.update(instance, {
    launched: definition,
    mark,
    earlierMark: instance.mark,
    replacement,
    isRepeatAfterBoot,
  });
}

/** A run may go where a symlink leads, unless a deploy has chosen its release or that release may need a migration. */
export function linkRule({ deploy, hasMigration }: Fleet, { change }: Group): Spawn['followLinks'] {
  if (!hasMigration) return change ? 'if_deleted' : 'always';
  return 'hasMigrated' in deploy && deploy.hasMigrated ? 'if_deleted' : 'never';
}

function signal(draft: Draft, instance: Instance): Instance {
  const { phase } = instance.life;
  if (phase.kind !== 'ending') return instance;
  const waited = `still there ${formatDuration(draft.clock.now - phase.since)} into its stop`;
  const detail = instance.detail ?? (phase.forced && phase.exit === null ? waited : null);
  if (phase.forced) note(draft, instance, `gets SIGKILL: ${detail ?? `its children are ${waited}`}`);
  else if (phase.cause !== null)
    note(
      draft,
      instance,
      `is asked to stop${phase.cause === 'stopped' ? '' : `: ${phase.cause}`}${detail ? ` (${detail})` : ''}`,
    );
  signalRun(draft, instance);
  return draft.update(instance, { detail });
}

function close(draft: Draft, running: Instance, evidence: Evidence): ExitRecord | null {
  const { name, index, pid } = running;
  const spec = specOf(draft.group(name), running);
  const isJob = spec.job !== null;
  const { life } = send(draft, running, { type: 'cleared', leftChildren: running.signalled.length > 0 });
  if (life === running.life || !life.previous) return null;
  const lastExit = exitOf(running, life.previous, spec, evidence, draft.clock.wall);
  const { memory_bytes, memory_trend, output } = evidence;
  const record = { ...lastExit, instance: index, pid, memory_bytes, memory_trend, output };
  const wasAsked = running.life.phase.kind === 'ending' && running.life.phase.next !== 'policy';
  const instance = draft.update(running, {
    pid: null,
    signalled: [],
    detail: null,
    isUrgent: false,
    isRepeatAfterBoot: running.isRepeatAfterBoot && life.phase.kind !== 'done',
    habit: habitAfter(draft.group(name), running, life),
    lastExit,
    lastOutput: wasAsked && !lastExit.failed ? [] : output,
    failingSince: life.shortRuns <= 1 && life.failures <= 1 ? lastExit.at : running.failingSince,
  });
  note(
    draft,
    instance,
    `${pid === null ? '' : `(pid ${pid}) `}ended: ${describeExit(lastExit)}${outlook(draft, instance)}`,
  );
  draft.emit({ type: 'record', name, exit: record });
  // The next supervisor must not take a one-off that has succeeded for one whose end is unknown.
  if (life.phase.kind === 'done' && !isJob) draft.save('now');
  if (spec.isMigration) {
    draft.edit(name).hasSucceeded ||= hasExitedCleanly(life);
    // A migration that was added or renamed may be waiting for this one to end.
    for (const other of draft.fleet.groups) if (other.change?.isEarly) draft.touch(other.name);
  }

  if (areRivals(spec, draft.group(name).definition.spec)) draft.touch(name);
  const relief = reliefOf(draft.group(name), instance);
  if (relief?.life.previous?.runId === life.previous.runId)
    draft.update(relief, { lastExit, lastOutput: output, failingSince: relief.failingSince ?? lastExit.at });

  if (relief || (life.phase.kind === 'pending' && record.reason !== 'stopped')) {
    const group = draft.edit(name);
    const { restarts } = group.totals;
    group.totals = { ...group.totals, restarts: { ...restarts, [record.reason]: (restarts[record.reason] ?? 0) + 1 } };
  }
  const label = labelOf(name, index);
  const summary = `${label} ${describeExit(record)}`;
  if (record.reason === 'memory_limit' || record.reason === 'unhealthy')
    draft.alert(name, record.reason, summary, record);
  else if (record.forced) draft.alert(name, 'killed', summary, record);
  const next = relief?.life ?? life;
  if (!isJob && (relief || !wasAsked) && isInCrashLoop(next)) {
    const failures = plural(Math.max(next.failures, next.shortRuns), 'time');
    draft.alert(name, 'crash_loop', `${label} has failed ${failures} in a row: ${describeExit(record)}`, record);
  }
  return record;
}

/** The instance that has taken the place of one whose run has ended for a limit or a failed check. */
function reliefOf({ extras, instances }: Group, { serial, index, life }: Instance): Instance | undefined {
  const isRecycled = ['memory_limit', 'max_uptime', 'unhealthy'].includes(life.previous?.reason ?? '');
  return isRecycled && extras.get(serial)?.wanted === false ? instances[index] : undefined;
}

/** Learns whether early exits are normal for a worker, but only from code that has passed a deploy's trial. */
function habitAfter({ definition }: Group, { habit, replacement, launched }: Instance, life: Life): Instance['habit'] {
  const { uptimeMs = 0, wasReady = false } = life.previous ?? {};
  if (wasReady && uptimeMs >= Math.max(SHORTEST_LIFE_MS, definition.spec.minUptimeMs)) return null;
  const isAccepted = (replacement?.stage ?? 'over') === 'over' && launched && !needsNewProcess(launched, definition);
  return isAccepted && habit !== 'suspect' && hasExitedCleanly(life) ? { uptimeMs, wasReady } : habit;
}

function exitOf(instance: Instance, ending: Ending, spec: Spec, evidence: Evidence, wall: number): Exit {
  const { reason, exit, failed, forced } = ending;
  // For a server that has crashed, the crash is the cause, not that it accepted no connection.
  const isTelling = reason === 'timeout' || spec.ready.kind !== 'accepting';
  const neverReady = failed && !ending.wasReady && isTelling && evidence.unreadyBecause !== null;
  const left = reason === 'exit' || reason === 'signal' ? instance.signalled.length : 0;
  const leftovers =
    left > 0 ? `${plural(left, 'process')} that it left behind had to be ${forced ? 'killed' : 'stopped'}` : null;
  const early = {
    exited: `before its min_uptime of ${formatDuration(spec.minUptimeMs)}`,
    daemonized: `it daemonizes: ${leftovers}; make it stay in the foreground`,
  };
  return {
    reason,
    code: exit.kind === 'exit' ? exit.code : null,
    signal: exit.kind === 'signal' ? exit.signal : null,
    at: new Date(wall).toISOString(),
    uptime_ms: ending.uptimeMs,
    // An exit code that went with a killed supervisor may as well have been 0. But a job that went with its host was cut short.
    failed: failed && (reason !== 'unknown' || (spec.job !== null && 'wentWithHost' in exit)),
    forced,
    ...(diedOfStop(instance, ending, spec, evidence) && { unhandled_signal: spec.stopSignal }),
    detail:
      instance.detail ??
      (failed && !ending.wasReady ? explainBindFailure(spec, evidence.output) : null) ??
      (neverReady ? `never ready: ${evidence.unreadyBecause}` : ending.early ? early[ending.early] : leftovers),
  };
}

/** A wrapper may die of the signal while its worker handles it, or turn its worker's death into an exit code. */
function diedOfStop(
  { pid, signalled }: Instance,
  { reason, exit, forced }: Ending,
  { stopSignal }: Spec,
  { isCaughtBelow, hasDrained }: Evidence,
): boolean {
  if (forced || hasDrained || reason === 'signal' || reason === 'exit' || stopSignal === 'SIGKILL') return false;
  if (exit.kind === 'signal') return exit.signal === stopSignal && !isCaughtBelow;
  const isRelayed = signalled.length === 1 && !signalled[0]?.startsWith(`${pid}:`);
  return exit.kind === 'exit' && exit.code === 128 + signalNumber(stopSignal) && (isRelayed || isCaughtBelow === false);
}

function outlook({ clock }: Draft, { life: { phase, failures, previous }, launched }: Instance): string {
  if (previous?.reason === 'unknown' && launched?.spec.restart === 'on-failure' && phase.kind === 'pending')
    return '; it is started again, as it may have failed';
  if (phase.kind === 'failed' && failures > 1) return `; giving up after ${failures} failures in a row`;
  const delayMs = phase.kind === 'pending' && failures > 0 ? phase.at - clock.now : 0;
  return delayMs > 0 ? `; next try in ${formatDuration(delayMs)}` : '';
}
