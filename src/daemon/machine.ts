import { compileSchedule } from '../config/schedule.ts';
import { Failure } from '../core/failure.ts';
import type { Clock, Effect, Event, Outcome, Request } from '../core/fleet/events.ts';
import type { Fleet, InstanceKey } from '../core/fleet/state.ts';
import { type Step, step } from '../core/fleet/step.ts';
import type { NextSlot } from '../core/schedule.ts';
import type { Timing } from '../core/spec.ts';
import { monotonicMs, timerMs } from '../os/clock.ts';

/** The effects that reach outside the machine. */
export type OuterEffect = Exclude<Effect, { type: 'remind' | 'began' | 'reply' | 'refuse' }>;

export interface World {
  carryOut(effect: OuterEffect): void;
  /** After each batch of work. `hasChanged`: a group or the deploy is not as it was. */
  afterBatch(hasChanged: boolean): void;
  /** For a bug. It is logged and the supervisor goes on, since its exit would leave the runs unsupervised. */
  internalError(error: unknown): void;
}

interface Asker {
  resolve(outcome: Outcome): void;
  reject(failure: Failure): void;
  readonly onBegan: ((key: InstanceKey) => void) | undefined;
}

/** A thousand spawns take seconds. Between slices, signals, output and commands get in. */
const SLICE_MS = 15;
const TICKS_AT_ONCE = 4;

const schedules = new WeakMap<Timing, NextSlot>();

export function readClock(): Clock {
  return { now: monotonicMs(), wall: Date.now(), nextSlot };
}

function nextSlot(timing: Timing, afterMs: number): number | null {
  const compiled = schedules.get(timing) ?? compileSchedule(timing.schedule ?? '', timing.timezone);
  schedules.set(timing, compiled);
  return compiled(afterMs);
}

/** Holds the fleet, and drives `step`. Events are queued, so none is ever taken from inside an effect. */
export class Machine {
  private current: Fleet | null = null;
  private events: Event[] = [];
  /** Ticks may spawn, so they wait until all other events are in. By serial. */
  private readonly ticks = new Map<number, InstanceKey>();
  private readonly chores = new Set<() => void>();
  private readonly reminders = new Map<string, NodeJS.Timeout>();
  private readonly askers = new Map<number, Asker>();
  private lastRequest = 0;
  private isScheduled = false;
  private isClosed = false;
  private hasChanged = false;

  constructor(private readonly world: World) {}

  get fleet(): Fleet {
    if (!this.current) throw new Error('nothing has been adopted yet');
    return this.current;
  }

  get isIdle(): boolean {
    return this.events.length + this.ticks.size + this.chores.size === 0;
  }

  /** Takes a step's fleet, and carries out its effects. */
  take({ fleet, effects }: Step): void {
    this.hasChanged ||= fleet.groups !== this.current?.groups || fleet.deploy !== this.current.deploy;
    this.current = fleet;
    for (const effect of effects) this.attempt(() => this.carryOut(effect));
    this.schedule();
  }

  readonly tell = (event: Event): void => {
    if (event.type === 'tick') this.ticks.set(event.key.serial, event.key);
    else this.events.push(event);
    this.schedule();
  };

  /** Work to do once, when the events so far have been taken. */
  readonly defer = (chore: () => void): void => {
    this.chores.add(chore);
    this.schedule();
  };

  /** Takes a command at once, and throws if it is refused. `caller` is the mark of the run that gave it. */
  ask(
    request: Request,
    caller: number | null = null,
    onBegan?: (key: InstanceKey) => void,
  ): { request: number; outcome: Promise<Outcome> } {
    this.takeEvents();
    const id = ++this.lastRequest;
    const next = step(this.fleet, [{ ...request, request: id, caller }], readClock());
    const outcome = new Promise<Outcome>((resolve, reject) => this.askers.set(id, { resolve, reject, onBegan }));
    this.take(next);
    return { request: id, outcome };
  }

  takeEvents(): void {
    while (this.events.length > 0) this.takeBatch(this.events.splice(0));
  }

  /** Nothing is decided after this. */
  close(): void {
    this.isClosed = true;
  }

  private takeBatch(events: readonly Event[]): void {
    if (this.isClosed) return;
    try {
      this.take(step(this.fleet, events, readClock()));
    } catch (error) {
      // A step that throws changes nothing, so the others need not be lost with the event that it cannot take.
      if (events.length === 1) this.world.internalError(error);
      else for (const event of events) this.takeBatch([event]);
    }
  }

  private schedule(): void {
    if (!this.isScheduled) setImmediate(() => this.runSlice());
    this.isScheduled = true;
  }

  private runSlice(): void {
    for (const end = monotonicMs() + SLICE_MS; !this.isIdle && !this.isClosed && monotonicMs() < end; ) {
      this.takeEvents();
      for (const chore of [...this.chores]) {
        this.chores.delete(chore);
        this.attempt(chore);
      }
      this.takeEvents();
      const due: Event[] = [];
      for (const [serial, key] of this.ticks) {
        this.ticks.delete(serial);
        if (due.push({ type: 'tick', key }) === TICKS_AT_ONCE) break;
      }
      if (due.length > 0) this.takeBatch(due);
      this.takeEvents();
    }
    this.isScheduled = false;
    if (this.isClosed) return;
    if (!this.isIdle) this.schedule();
    const { hasChanged } = this;
    this.hasChanged = false;
    this.world.afterBatch(hasChanged);
  }

  private carryOut(effect: Effect): void {
    if (effect.type === 'remind') {
      const { event, at } = effect;
      const id = `${event.type} ${'name' in event ? event.name : ''}`;
      clearTimeout(this.reminders.get(id));
      const remind = (): void => {
        if (monotonicMs() < at) this.carryOut(effect);
        else if (this.reminders.delete(id)) this.tell(event);
      };
      this.reminders.set(id, setTimeout(remind, timerMs(at - monotonicMs())));
    } else if (effect.type === 'began') {
      this.askers.get(effect.request)?.onBegan?.(effect.key);
    } else if (effect.type === 'reply' || effect.type === 'refuse') {
      const asker = this.askers.get(effect.request);
      this.askers.delete(effect.request);
      if (effect.type === 'reply') asker?.resolve(effect.outcome);
      else asker?.reject(new Failure(effect.message, effect.exitCode));
    } else {
      this.world.carryOut(effect);
    }
  }

  private attempt(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.world.internalError(error);
    }
  }
}
