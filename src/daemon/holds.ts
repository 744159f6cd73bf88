import type { Event } from '../core/fleet/events.ts';
import type { Fleet, Group, Hold } from '../core/fleet/state.ts';
import { watchExit } from '../os/exit-watch.ts';
import { readLiving } from '../os/procfs.ts';
import type { Processes } from './processes/processes.ts';
import type { Tree } from './processes/tree.ts';

export interface HoldsContext {
  readonly machine: { readonly fleet: Fleet; tell(event: Event): void };
  readonly processes: Processes;
}

interface Followed {
  readonly tree: Tree;
  /** The one that is being sent. */
  signal: string | null;
  unwatch(): void;
}

/** Follows the processes that `exec` runs in an instance's place, and stops them when the machine says so. */
export class Holds {
  /** By mark. */
  private readonly followed = new Map<number, Followed>();

  constructor(private readonly supervisor: HoldsContext) {}

  /** After any change of the fleet. */
  follow(): void {
    const { machine, processes } = this.supervisor;
    const over = new Map(this.followed);
    for (const group of machine.fleet.groups)
      for (const hold of group.holds) {
        over.delete(hold.mark);
        this.signal(group, hold, this.followed.get(hold.mark) ?? this.watch(group.name, hold));
      }
    for (const [mark, { tree, unwatch }] of over) {
      unwatch();
      processes.tracker.untrack(tree);
      this.followed.delete(mark);
    }
  }

  private watch(name: string, { mark, holder, hasTerminal }: Hold): Followed {
    const { machine, processes } = this.supervisor;
    const { tracker } = processes;
    const tree = tracker.track(mark);
    const main = readLiving(holder);
    if (main) tracker.setMain(tree, main, false);
    // A new supervisor has seen its children before it knew of the hold.
    tracker.rescan();
    const abandon = (): void => {
      followed.unwatch();
      machine.tell({ type: 'holdAbandoned', name, hold: mark });
    };
    // A worker may well survive the hang-up, and nobody could reach it then.
    const terminal = { sample: (): void => void (!readLiving(holder)?.hasTerminal && abandon()) };
    const unwatchExit = watchExit(holder, abandon);
    processes.keepSampling(terminal, hasTerminal);
    const followed: Followed = {
      tree,
      signal: null,
      unwatch() {
        followed.unwatch = () => {};
        unwatchExit();
        processes.keepSampling(terminal, false);
      },
    };
    this.followed.set(mark, followed);
    return followed;
  }

  private signal({ name, definition: { spec } }: Group, { mark, ending }: Hold, followed: Followed): void {
    const { machine, processes } = this.supervisor;
    if (!ending?.signal || ending.signal === followed.signal) return;
    followed.signal = ending.signal;
    processes.sweeper.clear(followed.tree, {
      signal: ending.signal,
      onlyMain: spec.leaveChildren,
      timeoutMs: spec.stopTimeoutMs,
      cleared: () => machine.tell({ type: 'holdCleared', name, hold: mark }),
    });
  }
}
