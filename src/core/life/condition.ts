import { CRASH_LOOP } from './ending.ts';
import type { Life } from './state.ts';

export type State = 'waiting' | 'starting' | 'running' | 'stopping' | 'backoff' | 'stopped' | 'failed';

export function stateOf({ phase, blocked, failures }: Life): State {
  switch (phase.kind) {
    case 'pending':
      return blocked ? 'waiting' : failures > 0 ? 'backoff' : 'starting';
    case 'alive':
      return phase.run.ready ? 'running' : 'starting';
    case 'ending':
      return 'stopping';
    case 'stopped':
    case 'done':
      return 'stopped';
    case 'failed':
      return 'failed';
  }
}

/** One crash of a process that was working is taken for an accident. Anything more is a pattern. */
export function keepsFailing(life: Life): boolean {
  const { failures, previous } = life;
  if (isInCrashLoop(life)) return true;
  if (failures === 0 || !previous) return false;
  return failures > 1 || !(previous.wasReady || previous.wasUnseen) || previous.reason === 'unhealthy';
}

/** It has failed or ended early several times in a row, was given up, or has put itself in the background. */
export function isInCrashLoop({ phase, failures, shortRuns, previous }: Life): boolean {
  const hasLostItsDaemon = phase.kind === 'done' && previous?.early !== undefined;
  return phase.kind === 'failed' || hasLostItsDaemon || Math.max(failures, shortRuns) >= CRASH_LOOP;
}

/** It lasts until a run has clearly outlived the last: a worker that dies every three seconds must not look well in between. */
export function isFailing(life: Life, now: number): boolean {
  const { phase, previous } = life;
  if (!keepsFailing(life)) return false;
  if (phase.kind !== 'alive' || !phase.run.ready || !previous) return true;
  if (previous.reason === 'unhealthy') return !phase.run.passedHealth;
  return previous.early ? !phase.run.stable : now - phase.run.startedAt < 2 * previous.uptimeMs;
}

/** Its last run exited 0 by itself. */
export function hasExitedCleanly({ previous }: Life): boolean {
  return previous?.reason === 'exit' && !previous.failed;
}

/** Its last run exited 0 by itself, and not before `min_uptime` where it was meant to stay up. */
export function hasSucceeded(life: Life): boolean {
  return hasExitedCleanly(life) && !life.previous?.early;
}
