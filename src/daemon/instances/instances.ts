import { messageOf } from '../../core/failure.ts';
import type { Survivor } from '../../core/fleet/adopt.ts';
import type { Event, Signal, Spawn, Watch } from '../../core/fleet/events.ts';
import { groupOf, hasRun, instanceOf } from '../../core/fleet/queries.ts';
import type { Fleet, InstanceKey } from '../../core/fleet/state.ts';
import { type LogSpec, labelOf, mostInstances, type Spec } from '../../core/spec.ts';
import { monotonicMs, timerMs } from '../../os/clock.ts';
import { statusOf } from '../../os/exit-watch.ts';
import { fifoCapacity } from '../../os/fifo.ts';
import { survivorOf } from '../../store/pipes.ts';
import type { Installation } from '../installation.ts';
import type { Journal } from '../journal.ts';
import { type Launch, prepareLaunch } from './launch.ts';
import { Output } from './output.ts';
import { Pipes } from './pipes.ts';
import { Run, type RunContext } from './run.ts';
import type { FoundRun } from './survivors.ts';

/** What the supervisor holds open for one instance. */
interface Held extends RunContext {
  readonly key: InstanceKey;
  run: Run | null;
  log: LogSpec | null;
  tickAt: number | null;
  timer: NodeJS.Timeout | undefined;
}

export interface InstancesContext extends Pick<RunContext, 'processes' | 'errands' | 'installation' | 'ports'> {
  readonly pipesDir: string;
  readonly journal: Journal;
  tell(event: Event): void;
  onNewPipe(): void;
}

/** Carries out the effects that are about an instance, with its pipes, its timer and the processes of its run. */
export class Instances {
  private readonly held = new Map<number, Held>();
  private configuredPipes = 1;

  constructor(private readonly context: InstancesContext) {}

  /** Shares the room in pipes among the processes of a config. */
  configure(specs: readonly Spec[]): void {
    const pipesOf = (spec: Spec): number => mostInstances(spec) * (spec.log.stderrFile === null ? 1 : 2);
    this.configuredPipes = specs.reduce((sum, spec) => sum + pipesOf(spec), 0);
    for (const { pipes } of this.held.values()) pipes.shrink();
  }

  runOf({ serial }: InstanceKey): Run | null {
    return this.held.get(serial)?.run ?? null;
  }

  descriptors(): number[] {
    return [...this.held.values()].flatMap(({ pipes }) => pipes.descriptors);
  }

  outputOf(key: InstanceKey): Output {
    return this.hold(key).output;
  }

  /** Opens the pipes of the runs that were found, and tells which are alive. */
  takeOver(found: readonly FoundRun[]): Survivor[] {
    return found.map(({ entry, pipePath, stderrPath, tree, main }) => {
      const held = this.hold(entry);
      held.pipes.adopt(pipePath, stderrPath);
      held.run = new Run(held, tree);
      const id = main ?? entry.main;
      const survivor = survivorOf({ ...entry, main: id });
      if (main && survivor.alive) held.run.adopt(main);
      if (entry.hasSucceeded) return { ...survivor, exit: { kind: 'exit', code: 0 } };
      return { ...survivor, exit: id && !survivor.alive ? statusOf(id, -1) : null };
    });
  }

  /** Lets go of what was found, but has no place in the fleet. */
  dropUnclaimed(fleet: Fleet): void {
    for (const held of this.held.values()) {
      const instance = instanceOf(groupOf(fleet, held.key.name), held.key);
      if (held.run && !(instance && hasRun(instance) && instance.mark === held.run.tree.mark)) {
        this.context.processes.tracker.untrack(held.run.tree);
        endRun(held);
      }
      if (!instance) this.close(held.key);
    }
  }

  spawn(effect: Spawn): void {
    const held = this.hold(effect.key);
    held.log = effect.definition.spec.log;
    held.run = new Run(held, this.context.processes.tracker.track(effect.mark));
    held.run.spawn(effect.definition, launchOrCause(effect, this.context.installation));
    held.output.beginRun();
  }

  signal(effect: Signal): void {
    const held = this.hold(effect.key);
    // The state may know of a run whose FIFO is gone.
    held.run ??= new Run(held, this.context.processes.tracker.track(effect.mark));
    held.run.clear(effect, () => endRun(held));
  }

  watch(effect: Watch): void {
    const { key, tickAt } = effect;
    const held = this.hold(key);
    held.log = effect.definition.spec.log;
    held.run?.watch(effect);
    if (tickAt === held.tickAt) return;
    clearTimeout(held.timer);
    held.timer = undefined;
    held.tickAt = tickAt;
    if (tickAt === null) return;
    const tick = (): void => {
      held.tickAt = null;
      this.context.tell({ type: 'tick', key });
    };
    const delayMs = tickAt - monotonicMs();
    if (delayMs <= 0) tick();
    else held.timer = setTimeout(tick, timerMs(delayMs));
  }

  close({ serial }: InstanceKey): void {
    const held = this.held.get(serial);
    clearTimeout(held?.timer);
    held?.pipes.close();
    this.held.delete(serial);
  }

  private hold({ name, index, serial }: InstanceKey): Held {
    const known = this.held.get(serial);
    if (known) return known;
    const { pipesDir, journal, tell, processes, errands, installation, ports } = this.context;
    const key = { name, index, serial };
    const output = new Output(journal, name, labelOf(name, index), (bytes) => tell({ type: 'dropped', name, bytes }));
    const held: Held = {
      ...{ key, index, output, processes, errands, installation, ports },
      ...{ run: null, log: null, tickAt: null, timer: undefined },
      pipes: new Pipes(pipesDir, key, () => fifoCapacity(Math.max(this.configuredPipes, this.held.size)), {
        deliver: (lines, stream, isCut) => held.log && output.deliver(lines, stream, isCut, held.log),
        heard: () => output.hear(),
        opened: this.context.onNewPipe,
        isBackedUp: () => output.follower?.isBackedUp() ?? false,
      }),
      report: (mark, fact) => tell({ ...fact, key, mark }),
    };
    this.held.set(serial, held);
    return held;
  }
}

function launchOrCause(effect: Spawn, installation: Installation): Launch | string {
  try {
    return prepareLaunch(effect, installation);
  } catch (error) {
    return messageOf(error);
  }
}

function endRun(held: Held): void {
  held.run?.close();
  held.run = null;
}
