import { NO_SIGNAL } from '../../core/spec.ts';
import { childrenByParent, DAEMON_GRACE_MS, reachable, StopOrder } from '../../core/stop-order.ts';
import { monotonicMs } from '../../os/clock.ts';
import { type ProcessInfo, readStrings, sendSignal } from '../../os/procfs.ts';
import { dispositionOf } from '../../os/signal-disposition.ts';
import { catchesSignal, watchForSignal, withholdSignal } from '../../os/signal-watch.ts';
import { wrapperKind } from '../../os/wrappers.ts';
import { isDaemon, isSleep } from './leftovers.ts';
import { findWriters } from './pipelines.ts';
import { StandIn } from './stand-in.ts';
import type { Tree } from './tree.ts';

/** A wrapper may pass the stop on as another signal than it got. */
const STOP_SIGNALS = ['SIGTERM', 'SIGINT', 'SIGQUIT'];

/** Gives one signal to the processes of one tree: to each in its turn, and only once. */
export class Stop {
  private readonly order: StopOrder<ProcessInfo>;
  /** With how to bring each watch up to date. */
  private readonly watched = new WeakMap<ProcessInfo, (() => void) | null>();
  private readonly passedTo = new WeakSet<ProcessInfo>();
  private readonly standIn = new StandIn();
  private lookedForDaemonsAt = monotonicMs();
  private areDaemons = false;
  private hasHadOthers = false;

  constructor(
    private readonly tree: Tree,
    readonly signal: string,
    timeoutMs: number | null,
  ) {
    this.order = new StopOrder(signal, monotonicMs(), (timeoutMs ?? Number.POSITIVE_INFINITY) / 2);
  }

  /** In place of `signalDue`, while what a run has left behind may end by itself. */
  linger(members: ReadonlyMap<number, ProcessInfo>): void {
    const [left, now] = [[...members.values()], monotonicMs()];
    if (this.signal !== NO_SIGNAL && left.every(isSleep)) for (const { pid } of left) sendSignal(pid, 'SIGKILL');
    if (now - this.lookedForDaemonsAt >= DAEMON_GRACE_MS) {
      this.lookedForDaemonsAt = now;
      this.areDaemons ||= left.every((member) => isDaemon(member, this.tree));
    }
    if (this.areDaemons) this.signalDue(members);
  }

  close(): void {
    this.standIn.close();
  }

  signalDue(members: ReadonlyMap<number, ProcessInfo>): void {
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
    this.standIn.update(tree.members, now);
    const writersTo = findWriters(members, now);
    const { due, looping } = this.order.due(
      members,
      {
        // One that ignores the signal will no more pass it on than a shell that puts its trap off.
        kindOf: (member) => wrapperKind(member) ?? (dispositionOf(member.pid)(signal) === 'ignored' ? 'shell' : null),
        wasPassedSignal: (member) => this.passedTo.has(member),
        commandOf: ({ pid }) => readStrings(pid, 'cmdline').join(' '),
        catchesSignal: ({ pid }) => catchesSignal(pid, signal),
        hasHadSignal: (member) => tree.signalled.has(idOf(member)),
        writersTo: (member) => (member.pid === tree.mainPid ? null : writersTo(member)),
      },
      now,
    );
    for (const { pid } of looping) sendSignal(pid, 'SIGKILL');
    const children = childrenByParent(members);
    for (const member of due) {
      this.watched.get(member)?.();
      if (tree.signalled.has(idOf(member))) continue;
      if (children.has(member.pid)) {
        const [, ...descendants] = reachable(member, ({ pid }) => children.get(pid) ?? []);
        this.standIn.cover(member, descendants);
        if (catchesSignal(member.pid, signal))
          for (const below of descendants) if (!due.includes(below)) this.watch(below, children.has(below.pid));
      }
      this.send(member);
    }
  }

  /** A process above it may pass the signal on and exit. To many workers, a second one means "quit now". */
  private watch(member: ProcessInfo, hasChildren: boolean): void {
    const { tree, signal, watched } = this;
    if (watched.has(member) || !catchesSignal(member.pid, signal)) return;
    if (hasChildren && wrapperKind(member) === 'relay') {
      // A relay does the same harm whoever signals it, so its command gets the signal in its place.
      const isWithheld = (): boolean => {
        this.passedTo.add(member);
        return [...tree.members.values()].some(({ parent }) => parent === member.pid);
      };
      watched.set(member, null);
      withholdSignal(member.pid, signal, isWithheld);
      return;
    }
    const onSignal = (): void => {
      tree.signalled.add(idOf(member));
      tree.isCaughtBelow = true;
    };
    watched.set(member, watchForSignal(member.pid, [signal, ...STOP_SIGNALS], onSignal));
  }

  private send(member: ProcessInfo): void {
    const { tree, signal } = this;
    tree.signalled.add(idOf(member));
    if (member.pid !== tree.mainPid) tree.isCaughtBelow ||= catchesSignal(member.pid, signal);
    // CONT, or a stopped process would never get to it.
    if (sendSignal(member.pid, signal)) sendSignal(member.pid, 'SIGCONT');
    else if (member.pid !== tree.mainPid) tree.drop(member.pid);
  }
}

/** The main process and, where that only relays, the command that it stands for. */
export function mainOf(tree: Tree): Map<number, ProcessInfo> {
  const main = tree.members.get(tree.mainPid ?? 0);
  if (!main) return new Map();
  const children = childrenByParent(tree.members);
  const commandOf = (member: ProcessInfo): ProcessInfo[] =>
    children.has(member.pid) && wrapperKind(member) === 'relay' ? (children.get(member.pid) ?? []) : [];
  return new Map([...reachable(main, commandOf)].map((member) => [member.pid, member]));
}

export function idOf({ pid, startTime }: ProcessInfo): string {
  return `${pid}:${startTime}`;
}
