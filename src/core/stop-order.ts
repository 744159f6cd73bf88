export interface Member {
  readonly pid: number;
  readonly parent: number;
}

/**
 * `relay`: runs one command and ends with it, as `su` or `timeout` does.
 * `plain shell`: has no trap, so it cannot pass a signal on. `shell`: any other.
 */
export type WrapperKind = 'relay' | 'plain shell' | 'shell' | null;

/** What the kernel tells of a tree's processes. Each is asked for only when it matters. */
export interface Facts<M extends Member> {
  kindOf(member: M): WrapperKind;
  catchesSignal(member: M): boolean;
  hasHadSignal(member: M): boolean;
  /** A process above it has sent it the signal, which was kept from it because it is a relay. */
  wasPassedSignal(member: M): boolean;
  commandOf(member: M): string;
  /** The members that write to a pipe that it reads. Null if it reads none. */
  writersTo(member: M): readonly M[] | null;
}

interface Family<M> {
  readonly members: ReadonlyMap<number, M>;
  readonly children: ReadonlyMap<number, readonly M[]>;
}

/** For a relay whose command has ended, or a reader whose input had ended before the stop. */
const BRIEF_GRACE_MS = 1000;
/** For a reader whose input has just ended. A handler is no proof that it would survive: PHP and Node always have one. */
const DRAIN_MS = { caught: 10_000, fatal: 60_000 };
/** For what a run has left behind and looks like a daemon. */
export const DAEMON_GRACE_MS = 5000;

/**
 * Who gets the stop signal when, for one stop of one tree. It goes from the top down, so a helper that a
 * finishing job waits for is left alone, and along a pipeline, so no process loses its reader.
 */
export class StopOrder<M extends Member> {
  /** Those that have been waiting for another process, and since when they no longer do. */
  private readonly hasWaited = new WeakSet<M>();
  private readonly freeSince = new WeakMap<M, number>();
  /** What was signalled below each shell that had outlasted the signal, by command. */
  private readonly endedBelow = new WeakMap<M, Map<string, M>>();

  /** `patienceMs` is the longest that a process waits for its turn on a mere chance that it needs no signal. */
  constructor(
    private readonly signal: string,
    private readonly beganAt: number,
    private readonly patienceMs: number,
  ) {}

  /** `looping` are shells that start their worker again after it has obeyed the signal. Only SIGKILL ends them. */
  due(members: ReadonlyMap<number, M>, facts: Facts<M>, now: number): { due: M[]; looping: M[] } {
    const children = childrenByParent(members);
    const due: M[] = [];
    const looping: M[] = [];
    // Below an `overdue` shell, only those that catch the signal get it.
    const visit = (member: M, overdue: M | null): void => {
      const below = children.get(member.pid) ?? [];
      const kind = below.length > 0 ? facts.kindOf(member) : null;
      const visitBelow = (shell: M | null): void => {
        for (const child of below) if (!facts.wasPassedSignal(child)) visit(child, shell);
      };
      if (facts.hasHadSignal(member)) {
        // A shell puts its trap off until its command ends, and that command may be the worker.
        const isOverdue = kind !== null && now - this.beganAt >= this.patienceMs;
        if (this.waitsThroughSignal(kind)) visitBelow(overdue);
        else if (isOverdue) visitBelow(member);
      } else if (kind === 'relay' || (overdue && !facts.catchesSignal(member))) {
        this.wait(member);
        visitBelow(overdue);
      } else if (this.isTurnOf(member, { members, children }, facts, now)) {
        due.push(member);
        if (overdue && this.isRepeat(overdue, member, facts.commandOf(member), members)) looping.push(overdue);
        if (this.waitsThroughSignal(kind)) visitBelow(overdue);
      }
    };
    for (const member of members.values())
      if (!members.has(member.parent) || facts.wasPassedSignal(member)) visit(member, null);
    return { due, looping };
  }

  private isRepeat(shell: M, member: M, command: string, members: ReadonlyMap<number, M>): boolean {
    const byCommand = this.endedBelow.get(shell) ?? new Map<string, M>();
    const earlier = byCommand.get(command);
    this.endedBelow.set(shell, byCommand.set(command, member));
    return earlier !== undefined && !members.has(earlier.pid);
  }

  /** A shell that gets SIGINT or SIGQUIT goes on waiting for its child, which would then never hear. */
  private waitsThroughSignal(kind: WrapperKind): boolean {
    return kind === 'plain shell' && (this.signal === 'SIGINT' || this.signal === 'SIGQUIT');
  }

  private isTurnOf(member: M, { members, children }: Family<M>, facts: Facts<M>, now: number): boolean {
    const writers = facts.writersTo(member);
    const parentOf = ({ parent }: M): M[] => (members.has(parent) ? [members.get(parent) as M] : []);
    const isRelay = (other: M): boolean => children.has(other.pid) && facts.kindOf(other) === 'relay';
    const awaitedBy = (other: M): M[] => [
      ...[...reachable(other, parentOf)].filter((above) => !isRelay(above)),
      ...((isRelay(other) ? children.get(other.pid) : facts.writersTo(other)) ?? []),
    ];
    // A writer that is itself waiting for this process would never end.
    const endsFirst = (writer: M): boolean =>
      !reachable(member, parentOf).has(writer) && !reachable(writer, awaitedBy).has(member);
    if (writers?.some(endsFirst)) {
      this.wait(member);
      return false;
    }
    const hasWaited = this.hasWaited.has(member);
    if (!writers && !hasWaited) return true;
    const since = this.freeSince.get(member) ?? now;
    this.freeSince.set(member, since);
    const graceMs = writers && hasWaited ? DRAIN_MS[facts.catchesSignal(member) ? 'caught' : 'fatal'] : BRIEF_GRACE_MS;
    return now - since >= Math.min(graceMs, this.patienceMs / 2);
  }

  private wait(member: M): void {
    this.hasWaited.add(member);
    this.freeSince.delete(member);
  }
}

export function childrenByParent<M extends Member>(members: ReadonlyMap<number, M>): Map<number, M[]> {
  const children = new Map<number, M[]>();
  for (const member of members.values()) {
    const siblings = children.get(member.parent);
    if (siblings) siblings.push(member);
    else children.set(member.parent, [member]);
  }
  return children;
}

/** `from`, and all that repeating `next` leads to. */
export function reachable<M>(from: M, next: (member: M) => readonly M[]): Set<M> {
  const found = new Set([from]);
  for (const member of found) for (const other of next(member)) found.add(other);
  return found;
}
