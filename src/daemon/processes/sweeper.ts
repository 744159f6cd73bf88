import { NO_SIGNAL } from '../../core/spec.ts';
import { dueForSignal } from '../../core/tree.ts';
import { sendSignal } from '../../os/procfs.ts';
import { wrapperKind } from '../../os/wrappers.ts';
import type { ProcessTracker } from './tracker.ts';
import type { Tree, TreeMember } from './tree.ts';

export interface Clearing {
  readonly signal: string;
  readonly onlyMain: boolean;
  /** More of its processes have had the signal. */
  signalled?(): void;
  cleared(): void;
}

const MOST_PAUSE_MS = 100;

/** Ends process trees, and tells when nothing of one is left. */
export class Sweeper {
  private readonly clearings = new Map<Tree, Clearing>();
  private timer: NodeJS.Timeout | undefined;
  private pauseMs = 1;

  constructor(
    private readonly tracker: ProcessTracker,
    private readonly defer: (chore: () => void) => void,
  ) {}

  /** Calling it again changes the signal. */
  clear(tree: Tree, clearing: Clearing): void {
    this.clearings.set(tree, clearing);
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
      const members = clearing.onlyMain
        ? new Map([...tree.members].filter(([pid]) => pid === tree.mainPid))
        : tree.members;
      if (members.size === 0) {
        this.clearings.delete(tree);
        tracker.untrack(tree);
        clearing.cleared();
      } else if (signalDue(tree, members, clearing.signal)) {
        this.pauseMs = 1;
        clearing.signalled?.();
      }
    }
  };
}

function signalDue(tree: Tree, members: ReadonlyMap<number, TreeMember>, signal: string): boolean {
  if (signal === NO_SIGNAL) return false;
  const passesShells = signal === 'SIGINT' || signal === 'SIGQUIT';
  const due =
    signal === 'SIGKILL' ? [...members.values()] : dueForSignal(members, passesShells ? wrapperKind : () => null);
  let hasSignalled = false;
  for (const { pid, startTime } of due) {
    const id = `${pid}:${startTime}`;
    if (signal !== 'SIGKILL' && tree.signalled.has(id)) continue;
    hasSignalled ||= !tree.signalled.has(id);
    tree.signalled.add(id);
    // CONT, or a stopped process would never get to it.
    if (sendSignal(pid, signal)) sendSignal(pid, 'SIGCONT');
    else if (pid !== tree.mainPid) tree.drop(pid);
  }
  return hasSignalled;
}
