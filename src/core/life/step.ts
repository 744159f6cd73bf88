import { CRASH_LOOP, conclude, lingersUntil, outlivedAt, provenAt } from './ending.ts';
import { type Cause, type EndingPhase, isStarted, type Life, type LifeEvent, type Policy, type Run } from './state.ts';

export interface LifeStep {
  readonly life: Life;
  /** `signal` asks the run's processes to end. `spare` lets them finish first. */
  readonly effect?: 'spawn' | 'ready' | 'spare' | 'signal' | 'kill';
}

const NEVER = Number.POSITIVE_INFINITY;

/** The life cycle of workers, jobs and queue consumers alike. An event that changes nothing returns the same life. */
export function stepLife(life: Life, event: LifeEvent, policy: Policy, now: number): LifeStep {
  if (event.type === 'block') return { life: { ...life, blocked: event.blocked } };
  if (event.type === 'tick' && now < (deadlineOf(life, policy) ?? NEVER)) return { life };
  const { phase } = life;
  if (phase.kind === 'alive') return whileAlive(life, phase.run, event, policy, now);
  if (phase.kind === 'ending') return whileEnding(life, phase, event, policy, now);
  return withoutRun(life, event, now);
}

/** When the next `tick` is due. Derived, so that a changed limit applies to the run in progress. */
export function deadlineOf(life: Life, policy: Policy): number | null {
  const { phase } = life;
  switch (phase.kind) {
    case 'pending':
      return life.blocked ? null : phase.at;
    case 'alive':
      return unlessNever(Math.min(...Object.values(milestones(life, phase.run, policy))));
    case 'ending':
      if (phase.forced) return null;
      if (phase.isLingering) return unlessNever(lingersUntil(phase, policy));
      return unlessNever(phase.since + (phase.isSpared ? policy.graceMs : (policy.stopTimeoutMs ?? NEVER)));
    case 'stopped':
    case 'done':
    case 'failed':
      return null;
  }
}

function unlessNever(at: number): number | null {
  return at === NEVER ? null : at;
}

function milestones(
  life: Life,
  run: Run,
  policy: Policy,
): Record<'ready' | 'stable' | 'proven' | 'steady' | 'end', number> {
  const { lifetime } = policy;
  // Instances that started together get unequal first lives, and stay apart from then on.
  const headStartMs = life.previous?.reason === 'max_uptime' ? 0 : (lifetime?.headStartMs ?? 0);
  // Nobody probed while no supervisor was there, so that time does not count.
  const probedSince = (policy.probed ? run.adoptedAt : undefined) ?? run.startedAt;
  return {
    ready: run.ready ? NEVER : probedSince + (policy.readyMs ?? NEVER),
    stable: run.ready && !run.stable ? run.startedAt + policy.minUptimeMs : NEVER,
    proven: life.failures > 0 ? provenAt(run, policy) : NEVER,
    steady: life.shortRuns >= CRASH_LOOP ? Math.max(provenAt(run, policy), outlivedAt(life, run, policy)) : NEVER,
    end: lifetime && !(run.overdue && policy.awaitsSuccessor) ? run.startedAt + lifetime.ms - headStartMs : NEVER,
  };
}

function withoutRun(life: Life, event: LifeEvent, now: number): LifeStep {
  if (event.type === 'start' || (event.type === 'replace' && isStarted(life)))
    return { life: { ...life, failures: 0, shortRuns: 0, phase: { kind: 'pending', at: now } } };
  if (event.type === 'stop' || event.type === 'finish')
    return {
      life: { ...life, failures: 0, shortRuns: 0, phase: { kind: event.type === 'finish' ? event.as : 'stopped' } },
    };
  if (event.type !== 'tick') return { life };
  const run = { id: life.runs + 1, startedAt: now, ready: false, stable: false, passedHealth: false };
  return { life: { ...life, runs: run.id, phase: { kind: 'alive', run } }, effect: 'spawn' };
}

function whileAlive(life: Life, run: Run, event: LifeEvent, policy: Policy, now: number): LifeStep {
  const end = (cause: Cause | null, changes: Partial<EndingPhase> = {}): LifeStep => {
    const isSpared = policy.graceMs > 0 && !changes.forced && (cause === 'stopped' || cause === 'memory_limit');
    const phase: EndingPhase = {
      kind: 'ending',
      run,
      cause,
      since: now,
      forced: false,
      isSpared,
      exit: null,
      next: 'policy',
      ...changes,
    };
    return {
      life: { ...life, phase: lingering(phase, policy, now) },
      effect: isSpared ? 'spare' : phase.forced ? 'kill' : 'signal',
    };
  };
  const withRun = (changes: Partial<Run>): Life => ({ ...life, phase: { kind: 'alive', run: { ...run, ...changes } } });
  const overLimit = (cause: Cause): LifeStep => {
    if (!policy.awaitsSuccessor || !run.ready || (cause !== 'memory_limit' && cause !== 'max_uptime'))
      return end(cause);
    return { life: run.overdue ? life : withRun({ overdue: cause }) };
  };
  switch (event.type) {
    case 'stop':
      return end('stopped', { next: 'stopped' });
    case 'finish':
      return end('stopped', { next: event.as });
    case 'replace':
      return end('replaced', { next: 'pending' });
    case 'fault':
      return event.kill ? end(event.cause, { forced: true }) : overLimit(event.cause);
    case 'recycle':
      return run.overdue ? end(run.overdue) : { life };
    case 'exited':
      return end(null, { exit: event.exit });
    case 'ready':
      return run.ready ? { life } : { life: withRun({ ready: true }), effect: 'ready' };
    case 'healthy':
      return { life: run.passedHealth ? life : withRun({ passedHealth: true }) };
    case 'tick': {
      const at = milestones(life, run, policy);
      if (policy.lifetime && now >= at.end) return overLimit(policy.lifetime.cause);
      if (now >= at.ready) return policy.probed ? end('timeout') : { life: withRun({ ready: true }), effect: 'ready' };
      const [failures, shortRuns] = [now >= at.proven ? 0 : life.failures, now >= at.steady ? 0 : life.shortRuns];
      return { life: { ...withRun({ stable: true }), failures, shortRuns } };
    }
    case 'start':
    case 'kill':
    case 'block':
    case 'cleared':
      return { life };
  }
}

function lingering(phase: EndingPhase, policy: Policy, now: number): EndingPhase {
  const hasSucceeded = phase.exit?.kind === 'exit' && phase.exit.code === 0;
  return hasSucceeded && now < lingersUntil(phase, policy) ? { ...phase, isLingering: true } : phase;
}

function whileEnding(life: Life, phase: EndingPhase, event: LifeEvent, policy: Policy, now: number): LifeStep {
  const withPhase = (changes: Partial<EndingPhase>): Life => ({ ...life, phase: { ...phase, ...changes } });
  const kill = (): LifeStep =>
    phase.forced
      ? { life }
      : { life: withPhase({ forced: true, isSpared: false, isLingering: false }), effect: 'kill' };
  switch (event.type) {
    case 'start':
      return { life: withPhase({ next: 'pending' }) };
    case 'replace':
      return { life: isStarted(life) ? withPhase({ next: 'pending' }) : life };
    case 'stop':
      return { life: withPhase({ next: 'stopped' }) };
    case 'finish':
      return { life: withPhase({ next: event.as }) };
    case 'kill':
      return kill();
    case 'tick':
      if (!phase.isSpared && !phase.isLingering) return kill();
      return { life: withPhase({ isSpared: false, isLingering: false }), effect: 'signal' };
    case 'fault':
      return event.kill ? kill() : { life };
    case 'exited':
      // A run that was never signalled has ended by itself, and only what it left behind is cleared.
      if (phase.isSpared) {
        const ended = { ...phase, exit: event.exit, exitedAt: now, cause: null, isSpared: false };
        return { life: withPhase(lingering(ended, policy, now)), effect: 'signal' };
      }
      return { life: withPhase({ exit: phase.exit ?? event.exit }) };
    case 'cleared':
      return { life: conclude(life, phase, policy, now, event.leftChildren ?? false) };
    case 'ready':
    case 'healthy':
    case 'recycle':
    case 'block':
      return { life };
  }
}
