import { EXIT, Failure } from '../failure.ts';
import { isOneOff, MOST_PROCESSES, mostInstances } from '../spec.ts';
import { plural } from '../text.ts';
import type { Draft } from './draft.ts';
import type { Command } from './events.ts';
import { fit, whole } from './group.ts';
import { planSchedule } from './job.ts';
import { allInstances, hasRun, isDeploying } from './queries.ts';
import { addWait, replacesRuns, reply, startsRuns } from './waits.ts';

// What an operator does during an incident. Each lasts, through reloads and the supervisor's death, until it is undone.

export function overrideCount(draft: Draft, command: Extract<Command, { type: 'scale' }>): void {
  const { name, count } = command;
  const { spec } = draft.group(name).definition;
  if (spec.job || isOneOff(spec))
    throw new Failure(`${name} is ${spec.job ? 'a job' : 'a one-off'}, and has no count to change`, EXIT.usage);
  const others = draft.fleet.groups.filter((group) => group.name !== name);
  const total = others.reduce(
    (sum, { override, definition }) => sum + (override ?? mostInstances(definition.spec)),
    count ?? 0,
  );
  if (total > MOST_PROCESSES)
    throw new Failure(`${total} processes in all is over the limit of ${MOST_PROCESSES}`, EXIT.usage);
  draft.touch(name).override = count;
  draft.note(
    name,
    count === null
      ? `${name} follows its config again`
      : `${name} is scaled to ${plural(count, 'instance')} by command`,
  );
  draft.save('durable');
  fit(draft, name);
  addWait(draft, command, 'scale', [whole(command)]);
}

/** What is wanted stays as it is, so `resume` brings back exactly that. */
export function setPaused(draft: Draft, command: Extract<Command, { type: 'pause' }>): void {
  const { fleet, clock } = draft;
  const { isOn } = command;
  if (isOn !== (fleet.pausedAt !== null)) {
    const cutShort = { label: isOn ? 'the command' : 'the pause', output: [] };
    const text = isOn
      ? 'was cut short by a pause, and goes on at "resume"'
      : 'was ended by "resume" before all had finished';
    for (const wait of fleet.waits)
      if (isOn ? replacesRuns(wait) || startsRuns(wait) : wait.kind === 'pause')
        reply(draft, wait, { troubles: [...wait.troubles, { ...cutShort, text }] });
    fleet.pausedAt = isOn ? clock.wall : null;
    draft.note(null, isOn ? 'pausing: all workers and jobs finish' : 'resuming');
    draft.save('durable');
    for (const { name } of fleet.groups) planSchedule(draft, draft.touch(name).name);
  }
  const running = fleet.groups.flatMap((group) => (allInstances(group).some(hasRun) ? group.name : []));
  // A deploy that came in between has its trial now, and may go back.
  const hasTrial = isDeploying(fleet) || fleet.groups.some(({ rollout }) => rollout);
  addWait(draft, command, isOn ? 'pause' : hasTrial ? 'apply' : 'start', fleet.groups.map(whole), isOn ? running : []);
}
