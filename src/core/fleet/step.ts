import { describeExit } from '../describe-exit.ts';
import { labelOf } from '../spec.ts';
import { askForBacklog, followBacklog, takeBacklog } from './backlog.ts';
import { takeCommand } from './commands.ts';
import { Draft } from './draft.ts';
import type { Clock, Effect, Event, RunEvent } from './events.ts';
import { giveBack, takeAbandoned } from './holds.ts';
import { observe, send, watchOf } from './instance.ts';
import { endRun, followSchedules, takeLockAnswer } from './job.ts';
import { acquireLock, askForSuccess, renewLock, takeRenewal, takeSuccess } from './lock.ts';
import { takeWorkerLockAnswer } from './one-host.ts';
import { groupOf } from './queries.ts';
import { askForReading, judgeConsumers } from './queue.ts';
import { followRestarts } from './restart-at.ts';
import { takeQuiet, takeSaves, takeWatcherReport } from './saves.ts';
import { settle } from './settle.ts';
import type { Fleet, Wait } from './state.ts';
import { isAbout, report } from './waits.ts';

export interface Step {
  readonly fleet: Fleet;
  readonly effects: readonly Effect[];
}

/**
 * All that a supervisor decides. Events come in batches, so that a thousand exits at once cost one look at the fleet.
 * A command that cannot be taken throws a Failure, so it should come alone.
 */
export function step(fleet: Fleet, events: readonly Event[], clock: Clock): Step {
  const draft = new Draft(fleet, clock);
  for (const [position, event] of events.entries()) {
    // A tick may spawn, which must not happen before the consequences of earlier events are drawn.
    if (event.type === 'tick' && position > 0 && events[position - 1]?.type !== 'tick') settle(draft);
    take(draft, event);
  }
  return finish(draft);
}

export function finish(draft: Draft): Step {
  settle(draft);
  const { fleet, saving } = draft;
  const watches = [...draft.changed.values()].flatMap((key) => {
    const instance = draft.instance(key);
    return instance ? watchOf(fleet, draft.group(key.name), instance) : [];
  });
  const save: Effect[] = saving === 'no' ? [] : [{ type: 'save', when: saving }];
  return { fleet, effects: [...save, ...draft.effects, ...watches] };
}

function take(draft: Draft, event: Event): void {
  if ('request' in event) takeCommand(draft, event);
  else if ('mark' in event) takeRunEvent(draft, event);
  else if (event.type === 'scheduleDue') followSchedules(draft);
  else if (event.type === 'restartsDue') followRestarts(draft);
  else if (event.type === 'tick') {
    if (!draft.instance(event.key)) return;
    send(draft, event.key, event);
    // A timer may fire early, and has to be set again.
    draft.changed.set(event.key.serial, event.key);
  } else if (groupOf(draft.fleet, event.name)) takeGroupEvent(draft, event);
}

function takeGroupEvent(draft: Draft, event: Exclude<Extract<Event, { name: string }>, { request: number }>): void {
  const { name } = event;
  switch (event.type) {
    case 'patienceDue':
      draft.touch(name);
      break;
    case 'renewalDue':
      renewLock(draft, name);
      break;
    case 'acquireDue':
      acquireLock(draft, name);
      break;
    case 'successDue':
      askForSuccess(draft, name);
      break;
    case 'lastSuccess':
      takeSuccess(draft, name, event.at);
      break;
    case 'readingDue':
      askForReading(draft, name);
      break;
    case 'backlogDue':
      askForBacklog(draft, name);
      break;
    case 'backlog':
      takeBacklog(draft, event);
      break;
    case 'acquired':
      if (draft.group(name).job) takeLockAnswer(draft, name, event.token, event.answer);
      else takeWorkerLockAnswer(draft, event);
      break;
    case 'renewed':
      takeRenewal(draft, event);
      break;
    case 'reading':
      judgeConsumers(draft, name, event);
      followBacklog(draft, name, event.report);
      break;
    case 'saved':
      takeSaves(draft, event);
      break;
    case 'quietDue':
      takeQuiet(draft, name);
      break;
    case 'watching':
      takeWatcherReport(draft, event);
      break;
    case 'holdAbandoned':
      takeAbandoned(draft, name, event.hold);
      break;
    case 'holdCleared':
      giveBack(draft, name, event.hold);
      break;
    case 'dropped': {
      const group = draft.edit(name);
      group.totals = { ...group.totals, dropped_log_bytes: group.totals.dropped_log_bytes + event.bytes };
    }
  }
}

export function takeRunEvent(draft: Draft, event: RunEvent): void {
  const { fleet } = draft;
  const { key } = event;
  const exit = observe(draft, event);
  if (!exit) return;
  const label = labelOf(key.name, key.index);
  const hasStoppedIt = (wait: Wait): boolean => wait.kind !== 'start' && wait.kind !== 'run' && isAbout(wait, key);
  if (exit.forced) {
    if (fleet.role.kind === 'stopping') fleet.role = { ...fleet.role, hasKilled: true };
    report(draft, { label, text: describeExit(exit), output: [] }, hasStoppedIt);
  }
  const signal = exit.unhandled_signal;
  if (signal !== undefined)
    fleet.waits = fleet.waits.map((wait) =>
      hasStoppedIt(wait) ? { ...wait, unhandled: wait.unhandled.concat({ label, signal }) } : wait,
    );
  if (draft.instance(key)?.launched?.spec.job) endRun(draft, key, exit);
}
