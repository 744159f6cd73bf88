import { mayBeReused, type PidCounter } from '../../core/tree.ts';
import { monotonicMs } from '../../os/clock.ts';
import { readMark } from '../../os/mark.ts';
import {
  listPids,
  type ProcessInfo,
  readForkCount,
  readLiving,
  readPidCounter,
  readProc,
  readProcess,
  sendSignal,
} from '../../os/procfs.ts';
import { Tree } from './tree.ts';

/** A process with the mark of a run that we do not know. */
export interface Stray {
  readonly pid: number;
  readonly mark: number;
}

/** A pid is handed out a moment before its process shows in /proc. */
const SETTLE_MS = 100;
const MOST_PASSES = 8;

/** Finds which run each process on the host belongs to. One scan serves all runs, and reads only new pids. */
export class ProcessTracker {
  private readonly byMark = new Map<number, Tree>();
  private readonly bySession = new Map<number, Tree>();
  private seen = new Map<number, Tree | null>();
  private counter: PidCounter = { lastPid: 0, inUse: 0, forks: Number.NEGATIVE_INFINITY };
  private readonly pidMax = Number(readProc('sys/kernel/pid_max'));
  private movedAt = 0;
  private settled = false;

  track(mark: number): Tree {
    const tree = new Tree(mark);
    this.byMark.set(mark, tree);
    return tree;
  }

  setMain(tree: Tree, main: ProcessInfo, isChild: boolean): void {
    tree.mainPid = main.pid;
    tree.session = main.pid;
    tree.mainIsChild = isChild;
    this.bySession.set(main.pid, tree);
    this.join(tree, main);
  }

  untrack(tree: Tree): void {
    this.byMark.delete(tree.mark);
    if (this.bySession.get(tree.session) === tree) this.bySession.delete(tree.session);
    for (const pid of tree.members.keys()) tree.drop(pid);
  }

  /** Makes the next scan read every process again, for trees that were tracked after their processes were first seen. */
  rescan(): void {
    this.seen.clear();
    this.settled = false;
  }

  /** The mark of the run that a process belongs to, if it is one of ours. */
  markOf(pid: number): number | null {
    this.discover();
    return this.seen.get(pid)?.mark ?? null;
  }

  discover(): Stray[] {
    const strays: Stray[] = [];
    // A process that vanished before we could read it may have left a child that was not listed yet.
    for (let pass = 0; pass < MOST_PASSES && this.scan(strays) === 'incomplete'; pass += 1);
    return strays;
  }

  private scan(strays: Stray[]): 'complete' | 'incomplete' {
    const now = monotonicMs();
    const [before, counter] = [this.counter, { ...readPidCounter(), forks: readForkCount() }];
    const hasMoved = counter.lastPid !== before.lastPid || counter.forks !== before.forks || !(counter.forks > 0);
    if (!hasMoved && this.settled) return 'complete';
    if (hasMoved) this.movedAt = now;
    this.settled = now - this.movedAt > SETTLE_MS;
    this.counter = counter;

    const earlier = this.seen;
    const fresh: ProcessInfo[] = [];
    let result: 'complete' | 'incomplete' = 'complete';
    this.seen = new Map();
    for (const pid of listPids()) {
      const tree = earlier.get(pid);
      const isOurChild = tree?.mainIsChild && tree.mainPid === pid;
      const isKnown = tree !== undefined && (isOurChild || !mayBeReused(pid, before, counter, this.pidMax));
      this.seen.set(pid, isKnown ? tree : null);
      if (isKnown || pid === process.pid) continue;
      const info = readProcess(pid);
      if (!info || info.dead) result = 'incomplete';
      else if (tree && tree.members.get(pid)?.startTime === info.startTime) this.seen.set(pid, tree);
      else fresh.push(info);
    }
    for (const [pid, tree] of earlier) {
      if (this.seen.has(pid) || !tree?.members.has(pid) || pid === tree.mainPid) continue;
      tree.drop(pid);
      result = 'incomplete';
    }
    // Parents before their children.
    for (const info of fresh.sort((a, b) => a.startTime - b.startTime || a.pid - b.pid)) this.classify(info, strays);
    return result;
  }

  private classify(info: ProcessInfo, strays: Stray[]): void {
    const isKernelThread = info.session === 0 && (info.parent === 2 || info.parent === 0);
    const mark = isKernelThread ? null : readMark(info.pid);
    const tree =
      (mark === null ? undefined : this.byMark.get(mark)) ??
      this.treeOfSession(info.session) ??
      this.treeOfParent(info.parent);
    // What we may not signal, such as a service started through sudo, we could never clear.
    if (tree && this.byMark.has(tree.mark) && sendSignal(info.pid, 0)) this.join(tree, info);
    else if (mark !== null) strays.push({ pid: info.pid, mark });
  }

  /** Once a session is empty, its id may become a stranger's. */
  private treeOfSession(session: number): Tree | undefined {
    const tree = this.bySession.get(session);
    if (!tree || (tree.mainIsChild && tree.mainPid === session)) return tree;
    const leader = readProcess(session);
    return !leader || leader.dead || tree.members.get(session)?.startTime === leader.startTime ? tree : undefined;
  }

  private treeOfParent(pid: number): Tree | undefined {
    const tree = this.seen.get(pid);
    const parent = tree?.members.get(pid);
    return tree && parent && readLiving(parent) ? tree : undefined;
  }

  private join(tree: Tree, info: ProcessInfo): void {
    if (tree.members.get(info.pid)?.startTime !== info.startTime) {
      tree.members.get(info.pid)?.gauge?.close();
      tree.members.set(info.pid, { ...info, residentBytes: 0 });
    }
    this.seen.set(info.pid, tree);
  }
}
