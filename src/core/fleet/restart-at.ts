import { isEqual } from '../equal.ts';
import { finishedAs } from '../life/state.ts';
import { CORRECTION_MS, LONGEST_SLEEP_MS, ON_TIME_MS } from '../schedule.ts';
import type { Trouble } from '../status.ts';
import type { Draft } from './draft.ts';
import type { Clock } from './events.ts';
import { enlist } from './rollout.ts';
import type { Fleet, Group, Instance, PlannedRestart } from './state.ts';
import { isRolling, replacesRuns } from './waits.ts';

/** Plans each worker's next `restart_at`, and begins a rolling restart of those whose slot has come. */
export function followRestarts(draft: Draft): void {
  const { fleet, clock } = draft;
  if (fleet.role.kind !== 'supervising') return;
  const since = Math.min(fleet.role.since, clock.wall);
  fleet.role = { ...fleet.role, since };
  let earliest = Number.POSITIVE_INFINITY;
  for (const { name, definition, plannedRestart: planned } of fleet.groups) {
    const times = definition.spec.restartAt;
    if (times.length === 0 && !planned) continue;
    // A slot that passed with no supervisor, or under other times, is not owed. Otherwise the plan is kept, so that a
    // clock that steps back repeats no slot.
    const holds =
      planned && planned.at > since && planned.madeAt - clock.wall <= CORRECTION_MS && isEqual(planned.times, times);
    const isDue = holds && clock.wall >= planned.at;
    if (isDue && isOnTime(times, clock)) restart(draft, name);
    if (isDue || !holds) draft.edit(name).plannedRestart = planAfter(clock.wall, times, clock);
    earliest = Math.min(earliest, draft.group(name).plannedRestart?.at ?? earliest);
  }
  if (earliest === Number.POSITIVE_INFINITY) return;
  const at = clock.now + Math.min(LONGEST_SLEEP_MS, earliest - clock.wall);
  draft.emit({ type: 'remind', event: { type: 'restartsDue' }, at });
}

/** When the clock will next restart this instance, as things stand. */
export function nextRestartOf({ role }: Fleet, group: Group, instance: Instance): string | null {
  const planned = role.kind === 'supervising' && isRestarted(group, instance) ? group.plannedRestart : null;
  return planned && new Date(planned.at).toISOString();
}

/** A command reports the failure of its own restart. One that the clock began has only the alert. */
export function alertIfUnattended(draft: Draft, name: string, { label, text }: Trouble): void {
  const isAttended = draft.fleet.waits.some((wait) => replacesRuns(wait) && wait.scope.has(name));
  const isAlerted = draft.effects.some(
    (effect) => effect.type === 'alert' && effect.event === 'reload_failed' && effect.name === name,
  );
  if (!isAttended && !isAlerted)
    draft.emit({
      type: 'alert',
      event: 'reload_failed',
      name,
      summary: `restart failed: ${label} ${text}`,
      exit: null,
    });
}

/** A restart that a suspend or a jump of the clock has made late is skipped, as it might fall in busy hours. */
function isOnTime(times: PlannedRestart['times'], clock: Clock): boolean {
  const latest = planAfter(clock.wall - ON_TIME_MS, times, clock);
  return latest !== null && latest.at <= clock.wall;
}

function planAfter(wall: number, times: PlannedRestart['times'], clock: Clock): PlannedRestart | null {
  const slots = times.flatMap((time) => clock.nextSlot(time, wall) ?? []);
  return slots.length === 0 ? null : { times, madeAt: wall, at: Math.min(...slots) };
}

/** Of those that have ended, only an `on-failure` worker that exited 0 runs again. A migration never does. */
function isRestarted({ inUse, definition: { spec } }: Group, { wanted, life }: Instance): boolean {
  const finished = finishedAs(life);
  if (spec.isMigration || spec.ready.kind === 'exit') return false;
  return inUse && wanted && (finished === null || (finished === 'done' && spec.restart === 'on-failure'));
}

function restart(draft: Draft, name: string): void {
  const { fleet } = draft;
  const group = draft.group(name);
  const instances = group.instances.filter((instance) => isRestarted(group, instance));
  if (instances.length === 0 || fleet.pausedAt !== null) return;
  const isBusy = (fleet.deploy.kind !== 'steady' && fleet.deploy.kind !== 'held') || isRolling(fleet, group);
  draft.note(
    name,
    isBusy ? `${name} skips its restart_at: a deploy or restart is in progress` : `${name} is restarted by restart_at`,
  );
  if (isBusy) return;
  for (const instance of instances) enlist(draft, instance, { purpose: 'restart' });
  // A killed supervisor's successor must finish this rollout, and not begin it again.
  draft.save('now');
}
