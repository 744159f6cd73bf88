import { conclude } from '../life/ending.ts';
import { type Cause, finishedAs, isReady } from '../life/state.ts';
import { keepsServing } from '../listen.ts';
import type { Draft } from './draft.ts';
import { promote, retire } from './group.ts';
import { policyFor, send } from './instance.ts';
import { isUnreplaced } from './order.ts';
import { hasRun, isPaused, isRelief } from './queries.ts';
import type { Instance } from './state.ts';

/**
 * Restarts the servers that have passed a limit or failed their health check, with no gap in service. One over a limit
 * serves until its relief is ready. The relief of an unhealthy one does not wait for it to end.
 */
export function recycle(draft: Draft, name: string): void {
  const group = draft.edit(name);
  const isOn =
    keepsServing(group.definition.spec) &&
    group.inUse &&
    draft.fleet.role.kind === 'supervising' &&
    !isPaused(draft.fleet, group) &&
    group.lock?.state !== 'lost';
  if (!isOn && group.extras.size === 0) return;
  const reliefs = new Map([...group.extras.values()].filter(isRelief).map((relief) => [relief.index, relief]));
  for (const relief of draft.fleet.role.kind === 'supervising' ? reliefs.values() : []) {
    const seated = group.instances[relief.index];
    if (!seated || !isOn || !mayBeRelieved(seated) || (causeOf(seated) === null && !hasRun(relief))) {
      retire(draft, relief);
      reliefs.delete(relief.index);
    }
  }
  for (const seated of isOn ? [...group.instances] : []) {
    const relief = reliefs.get(seated.index) ?? callRelief(draft, seated);
    if (!relief || (seated.life.phase.kind === 'alive' && !isReady(relief.life) && !finishedAs(relief.life))) continue;
    const { replacement, habit, lastExit, failingSince } = seated;
    promote(draft, { ...relief, replacement, habit, ...(relief.lastExit === null && { lastExit, failingSince }) });
    send(draft, seated, { type: 'recycle' });
  }
}

/** Not during a rollout: that replaces it anyway or, if it is on trial, must count the limit as a failure. */
function mayBeRelieved(instance: Instance): boolean {
  return instance.wanted && !isUnreplaced(instance) && instance.replacement?.stage !== 'trial';
}

function causeOf({ life: { phase } }: Instance): Cause | null {
  if (phase.kind === 'alive') return phase.run.overdue ?? null;
  return phase.kind === 'ending' && phase.next === 'policy' && phase.run.ready ? phase.cause : null;
}

/** It has the life that the instance would have after this run, with its failures and its delay. */
function callRelief(draft: Draft, seated: Instance): Instance | null {
  const { phase } = seated.life;
  const cause = causeOf(seated);
  if (cause === null || !('run' in phase) || !mayBeRelieved(seated)) return null;
  const { now } = draft.clock;
  const ending = {
    kind: 'ending',
    run: phase.run,
    cause,
    since: now,
    forced: false,
    exit: null,
    next: 'policy',
  } as const;
  const life = conclude(seated.life, ending, policyFor(draft.group(seated.name), seated), now, false);
  if (life.phase.kind !== 'pending') {
    send(draft, seated, { type: 'recycle' });
    return null;
  }
  const relief = { ...draft.createInstance(seated.name, seated.index, true), life };
  draft.touch(seated.name).extras.set(relief.serial, relief);
  return draft.update(relief, {});
}
