import { mainOf, Stop } from './stop.ts';
import type { ProcessTracker } from './tracker.ts';
import type { Tree } from './tree.ts';

export interface Clearing {
  readonly signal: string;
  readonly onlyMain: boolean;
  /** For now its processes may end by themselves, unless only daemons are left. */
  readonly isLingering?: boolean;
  /** When SIGKILL will follow, if ever. */
  readonly timeoutMs?: number | null;
  /** More of its processes have had the signal. */
  signalled?(): void;
  cleared(): void;
}

const MOST_PAUSE_MS = 100;

/** Ends process trees, and tells when nothing of one is left. */
export class Sweeper {
  private readonly clearings = new Map<Tree, Clearing & { readonly stop: Stop; reported: number }>();
  private timer: NodeJS.Timeout | undefined;
  private pauseMs = 1;

  constructor(
    private readonly tracker: ProcessTracker,
    private readonly defer: (chore: () => void) => void,
  ) {}

  /** Calling it again changes the signal. */
  clear(tree: Tree, clearing: Clearing): void {
    const { signal, timeoutMs = null } = clearing;
    const earlier = this.clearings.get(tree);
    const stop = earlier?.stop.signal === signal ? earlier.stop : new Stop(tree, signal, timeoutMs);
    if (stop !== earlier?.stop) earlier?.stop.close();
    this.clearings.set(tree, { ...clearing, stop, reported: earlier?.reported ?? tree.signalled.size });
    this.wake();
  }

  wake(): void {
    this.pauseMs = 1;
    this.defer(this.sweep);
  }

  private readonly sweep = (): void => {
    const { tracker } = this;
    clearTimeout(this.timer);
    if (this.clearings.size === 0) return;
    // Set first, so that an error below cannot end the sweeping.
    this.timer = setTimeout(this.sweep, this.pauseMs);
    this.pauseMs = Math.min(MOST_PAUSE_MS, this.pauseMs * 2);
    // In this order, a member that forks and exits meanwhile cannot hide its child.
    for (const tree of this.clearings.keys()) tree.prune();
    tracker.discover();

    for (const [tree, clearing] of this.clearings) {
      const members = clearing.onlyMain ? mainOf(tree) : tree.members;
      if (members.size === 0) {
        this.clearings.delete(tree);
        clearing.stop.close();
        tracker.untrack(tree);
        clearing.cleared();
        continue;
      }
      if (clearing.isLingering) clearing.stop.linger(members);
      else clearing.stop.signalDue(members);
      if (tree.signalled.size === clearing.reported) continue;
      clearing.reported = tree.signalled.size;
      this.pauseMs = 1;
      clearing.signalled?.();
    }
  };
}
