import { NO_SIGNAL } from '../../core/spec.ts';
import { childrenByParent, reachable, StopOrder } from '../../core/stop-order.ts';
import { monotonicMs } from '../../os/clock.ts';
import { sendSignal } from '../../os/procfs.ts';
import { catchesSignal, watchForSignal } from '../../os/signal-watch.ts';
import { wrapperKind } from '../../os/wrappers.ts';
import { findWriters } from './pipelines.ts';
import type { Tree, TreeMember } from './tree.ts';

/** A wrapper may pass the stop on as another signal than it got. */
const STOP_SIGNALS = ['SIGTERM', 'SIGINT', 'SIGQUIT'];

/** Gives one signal to the processes of one tree: to each in its turn, and only once. */
export class Stop {
  private readonly order: StopOrder<TreeMember>;
  /** With how to bring each watch up to date. */
  private readonly watched = new WeakMap<TreeMember, (() => void) | null>();
  private hasHadOthers = false;

  constructor(
    private readonly tree: Tree,
    readonly signal: string,
    timeoutMs: number | null,
  ) {
    this.order = new StopOrder(signal, monotonicMs(), (timeoutMs ?? Number.POSITIVE_INFINITY) / 2);
  }

  signalDue(members: ReadonlyMap<number, TreeMember>): void {
    const { tree, signal } = this;
    if (signal === NO_SIGNAL) return;
    if (signal === 'SIGKILL') {
      for (const member of [...members.values()]) this.send(member);
      return;
    }
    // Most trees are one process, which needs no order.
    const alone = members.size === 1 ? members.get(tree.mainPid ?? 0) : undefined;
    if (alone && !this.hasHadOthers) {
      if (!tree.signalled.has(idOf(alone))) this.send(alone);
      return;
    }
    this.hasHadOthers = true;
    const now = monotonicMs();
    const writersTo = findWriters(members, now);
    const due = this.order.due(
      members,
      {
        kindOf: wrapperKind,
        catchesSignal: ({ pid }) => catchesSignal(pid, signal),
        hasHadSignal: (member) => tree.signalled.has(idOf(member)),
        writersTo: (member) => (member.pid === tree.mainPid ? null : writersTo(member)),
      },
      now,
    );
    const children = childrenByParent(members);
    for (const member of due) {
      this.watched.get(member)?.();
      if (tree.signalled.has(idOf(member))) continue;
      if (children.has(member.pid) && catchesSignal(member.pid, signal)) {
        const descendants = reachable(member, ({ pid }) => children.get(pid) ?? []);
        for (const below of descendants) if (below !== member && !due.includes(below)) this.watch(below);
      }
      this.send(member);
    }
  }

  /** A process above it may pass the signal on and exit. To many workers, a second one means "quit now". */
  private watch(member: TreeMember): void {
    const { tree, signal, watched } = this;
    if (watched.has(member) || !catchesSignal(member.pid, signal)) return;
    const onSignal = (): void => {
      tree.signalled.add(idOf(member));
      tree.isCaughtBelow = true;
    };
    watched.set(member, watchForSignal(member.pid, [signal, ...STOP_SIGNALS], onSignal));
  }

  private send(member: TreeMember): void {
    const { tree, signal } = this;
    tree.signalled.add(idOf(member));
    if (member.pid !== tree.mainPid) tree.isCaughtBelow ||= catchesSignal(member.pid, signal);
    // CONT, or a stopped process would never get to it.
    if (sendSignal(member.pid, signal)) sendSignal(member.pid, 'SIGCONT');
    else if (member.pid !== tree.mainPid) tree.drop(member.pid);
  }
}

/** The main process and, where that only relays, the command that it stands for. */
export function mainOf(tree: Tree): Map<number, TreeMember> {
  const main = tree.members.get(tree.mainPid ?? 0);
  if (!main) return new Map();
  const children = childrenByParent(tree.members);
  const commandOf = (member: TreeMember): TreeMember[] =>
    children.has(member.pid) && wrapperKind(member) === 'relay' ? (children.get(member.pid) ?? []) : [];
  return new Map([...reachable(main, commandOf)].map((member) => [member.pid, member]));
}

function idOf({ pid, startTime }: TreeMember): string {
  return `${pid}:${startTime}`;
}
