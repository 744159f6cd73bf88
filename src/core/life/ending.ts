import type { Ending, EndingPhase, Life, Phase, Policy, Reason, Run } from './state.ts';

/** A worker that exits 0 at once must not spin, and a `min_uptime` below this must not turn off the back-off. */
export const SHORTEST_LIFE_MS = 1000;
const NEVER = Number.POSITIVE_INFINITY;
/** Enough for a helper that ends with its parent, and well within the pause before a restart. */
const MOMENT_MS = 250;
const SHORT_RUN_MS = 300_000;
/** This many failures or short runs in a row are a crash loop. */
export const CRASH_LOOP = 3;

/** When a run has proved itself, so that earlier failures are forgotten. Never, while it is unready or not known to be healthy. */
export function provenAt(run: Run, policy: Policy): number {
  const canProve = run.ready && (run.passedHealth || !policy.checksHealth);
  return canProve ? run.startedAt + Math.max(SHORTEST_LIFE_MS, policy.minUptimeMs) : NEVER;
}

/** When a run has shown that the short ones before it are over. */
export function outlivedAt({ previous }: Life, run: Run, policy: Policy): number {
  return run.startedAt + (previous?.early ? policy.minUptimeMs : 2 * (previous?.uptimeMs ?? 0));
}

/** Until when what a run leaves behind at exit 0 may end by itself: it may be the last step of its work. */
export function lingersUntil({ run, since, next }: EndingPhase, policy: Policy): number {
  if (next !== 'policy') return since + policy.graceMs;
  const isEarly = !policy.isTask && since - run.startedAt < policy.minUptimeMs;
  const isKeptRunning = !policy.isTask && policy.restart === 'always';
  // A worker that may have daemonized is given only the time that it takes to tell.
  const earlyMs = isKeptRunning ? MOMENT_MS : Math.max(SHORTEST_LIFE_MS, policy.minUptimeMs);
  const ms = isEarly ? earlyMs : isKeptRunning ? 0 : NEVER;
  const timeoutAt = run.startedAt + (policy.lifetime?.ms ?? NEVER);
  return Math.min(since + ms, since + (policy.stopTimeoutMs ?? NEVER) / 2, timeoutAt);
}

/** Closes a run whose tree is gone, and decides what follows it. */
export function conclude(life: Life, phase: EndingPhase, policy: Policy, now: number, leftChildren: boolean): Life {
  const wasProven = phase.since >= provenAt(phase.run, policy);
  const uptimeMs = (phase.cause === null ? (phase.exitedAt ?? phase.since) : now) - phase.run.startedAt;
  const [reason, failed] = [reasonOf(phase), hasFailed(phase, policy, wasProven)];
  const isEarly = reason === 'exit' && !failed && !policy.isTask && uptimeMs < policy.minUptimeMs;
  const isUnasked = phase.next === 'policy';
  // After a stop, children that were left behind are no sign of daemonizing.
  const early = !isEarly
    ? null
    : leftChildren && isUnasked
      ? 'daemonized'
      : policy.restart === 'always'
        ? 'exited'
        : null;
  const previous: Ending = {
    runId: phase.run.id,
    reason,
    exit: phase.exit ?? { kind: 'unknown' },
    at: now,
    uptimeMs,
    wasReady: phase.run.ready,
    ...(phase.run.hasEndedUnseen && { wasUnseen: true }),
    failed,
    ...(early && { early }),
    forced: phase.forced,
  };
  const failures = failed && isUnasked ? (wasProven ? 0 : life.failures) + 1 : 0;
  const shortRuns = isUnasked && (early || (failed && uptimeMs < SHORT_RUN_MS)) ? life.shortRuns + 1 : 0;
  const next = nextPhase(phase, failures, policy, now);
  const restarts = life.restarts + (next.kind === 'pending' && phase.cause !== 'stopped' ? 1 : 0);
  const crashes = life.crashes + Number(failed && isUnasked && reason !== 'unknown');
  return { ...life, phase: next, failures, shortRuns, restarts, crashes, previous };
}

function backoffMs(failures: number, { minMs, maxMs }: Policy['backoff']): number {
  return failures <= 1 ? 0 : Math.min(maxMs, minMs * 2 ** Math.min(failures - 2, 60));
}

function reasonOf({ cause, forced, exit }: EndingPhase): Reason {
  if (forced && (cause === 'stopped' || cause === 'replaced')) return 'killed';
  return cause ?? exit?.kind ?? 'unknown';
}

function hasFailed({ cause, exit, run }: EndingPhase, policy: Policy, wasProven: boolean): boolean {
  switch (cause) {
    case 'stopped':
    case 'replaced':
    case 'max_uptime':
      return false;
    case 'memory_limit':
      // After a long run it is routine recycling.
      return !wasProven || policy.restart === 'never';
    case 'unhealthy':
    case 'timeout':
      return true;
    case null:
      return exit?.kind !== 'exit' || exit.code !== 0 || (policy.probed && !run.ready && policy.restart === 'always');
  }
}

function nextPhase({ next, cause, run }: EndingPhase, failures: number, policy: Policy, now: number): Phase {
  if (next !== 'policy' && next !== 'pending') return { kind: next };
  if (next === 'pending' || cause === 'max_uptime') return { kind: 'pending', at: now };
  if (failures > 0) {
    const givesUp = policy.restart === 'never' || failures > (policy.maxRestarts ?? NEVER);
    return givesUp ? { kind: 'failed' } : { kind: 'pending', at: now + backoffMs(failures, policy.backoff) };
  }
  if (cause === null && policy.restart !== 'always') return { kind: 'done' };
  return { kind: 'pending', at: Math.max(now, run.startedAt + SHORTEST_LIFE_MS) };
}
