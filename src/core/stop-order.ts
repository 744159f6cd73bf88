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
  /** The members that write to a pipe that it reads. Null if it reads none. */
  writersTo(member: M): readonly M[] | null;
}

interface Family<M> {
  readonly members: ReadonlyMap<number, M>;
  readonly children: ReadonlyMap<number, readonly M[]>;
}

/** For a process that should end by itself now: a relay whose command has ended, or a reader whose input has. */
const BRIEF_GRACE_MS = 1000;
/** For a reader that the signal would kill, such as `gzip`, which may still hold output. */
const DRAIN_MS = 10_000;

/**
 * Who gets the stop signal when, for one stop of one tree. It goes from the top down, so a helper that a
 * finishing job waits for is left alone, and along a pipeline, so no process loses its reader.
 */
export class StopOrder<M extends Member> {
  /** Those that have been waiting for another process, and since when they no longer do. */
  private readonly hasWaited = new WeakSet<M>();
  private readonly freeSince = new WeakMap<M, number>();

  /** `patienceMs` is the longest that a process waits for its turn on a mere chance that it needs no signal. */
  constructor(
    private readonly signal: string,
    private readonly beganAt: number,
    private readonly patienceMs: number,
  ) {}

  due(members: ReadonlyMap<number, M>, facts: Facts<M>, now: number): M[] {
    const children = childrenByParent(members);
    const due: M[] = [];
    const visit = (member: M, onlyIfCaught: boolean): void => {
      const below = children.get(member.pid) ?? [];
      const kind = below.length > 0 ? facts.kindOf(member) : null;
      const visitBelow = (ifCaught: boolean): void => {
        for (const child of below) visit(child, ifCaught);
      };
      if (facts.hasHadSignal(member)) {
        // A shell puts its trap off until its command ends, and that command may be the worker.
        const isOverdue = kind !== null && now - this.beganAt >= this.patienceMs;
        if (this.waitsThroughSignal(kind)) visitBelow(onlyIfCaught);
        else if (isOverdue) visitBelow(true);
      } else if (kind === 'relay' || (onlyIfCaught && !facts.catchesSignal(member))) {
        this.wait(member);
        visitBelow(onlyIfCaught);
      } else if (this.isTurnOf(member, { members, children }, facts, now)) {
        due.push(member);
        if (this.waitsThroughSignal(kind)) visitBelow(onlyIfCaught);
      }
    };
    for (const member of members.values()) if (!members.has(member.parent)) visit(member, false);
    return due;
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
    const graceMs = writers && hasWaited && !facts.catchesSignal(member) ? DRAIN_MS : BRIEF_GRACE_MS;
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
