import { existsSync } from 'node:fs';
import { mayBeReused, type PidCounter } from '../../core/pid-reuse.ts';
import { monotonicMs } from '../../os/clock.ts';
import { LOWEST_READER_FD } from '../../os/fifo.ts';
import { readMark, readMarkVariable } from '../../os/mark.ts';
import {
  listDescriptors,
  listPids,
  type ProcessInfo,
  readDescriptor,
  readForkCount,
  readLiving,
  readPidCounter,
  readProc,
  readProcess,
  sendSignal,
  survivesExec,
} from '../../os/procfs.ts';
import { parsePipePath } from '../../store/pipes.ts';
import { isSupervisor, Tree } from './tree.ts';

/** A process with the mark of a run that we do not know. */
export interface Stray {
  readonly pid: number;
  readonly mark: number;
}

/** A pid is handed out a moment before its process shows in /proc. */
const SETTLE_MS = 100;
const MOST_PASSES = 8;
const FOLLOW_MS = 1000;
/** To ask about more pids than this, one by one, takes longer than to list all. */
const MOST_ASKED_PIDS = 200;

/** Finds which run each process on the host belongs to. One scan serves all runs, and reads only new pids. */
export class ProcessTracker {
  private readonly byMark = new Map<number, Tree>();
  private readonly bySession = new Map<number, Tree>();
  /** The sessions of members that have lost the mark, for as long as a member is in them. */
  private readonly unmarkedSessions = new Map<number, Tree>();
  private following: NodeJS.Timeout | undefined;
  private seen = new Map<number, Tree | null>();
  private counter: PidCounter = { lastPid: 0, inUse: 0, forks: Number.NEGATIVE_INFINITY };
  private readonly pidMax = Number(readProc('sys/kernel/pid_max'));
  private reapers: Set<number> | undefined;
  private movedAt = 0;
  private settled = false;
  /** The last pid that was handed out, at the last two looks for newcomers. */
  private looks: readonly [number, number] = [0, 0];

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

  /**
   * Whether a pid that was handed out of late is still in use. Most of a host's new processes are gone within moments, and
   * then there is no need to scan. Each pid is asked about twice, as its process may not have shown the first time.
   */
  mayHaveNewcomers(): boolean {
    const [[since, previous], { lastPid }] = [this.looks, readPidCounter()];
    this.looks = [previous, lastPid];
    if (!(since > 0 && since <= previous && previous <= lastPid && lastPid - since <= MOST_ASKED_PIDS)) return true;
    for (let pid = lastPid; pid > since; pid -= 1) if (existsSync(`/proc/${pid}`)) return true;
    return false;
  }

  discover(): Stray[] {
    const strays: Stray[] = [];
    // A process that vanished before we could read it may have left a child that was not listed yet.
    for (let pass = 0; pass < MOST_PASSES && this.scan(strays) === 'incomplete'; pass += 1);
    if (this.unmarkedSessions.size > 0) this.following ??= setTimeout(() => this.followUnmarked(), FOLLOW_MS);
    return strays;
  }

  /** Their children have no mark either, so they must be seen while a parent or a session tells whose they are. */
  private followUnmarked(): void {
    this.following = undefined;
    const trees = new Set(this.unmarkedSessions.values());
    for (const tree of trees) tree.prune();
    this.discover();
    const members = [...trees].flatMap((tree) => [...tree.members.values()]);
    const inUse = new Set(members.flatMap(({ pid, session }) => [pid, session]));
    for (const session of this.unmarkedSessions.keys()) if (!inUse.has(session)) this.unmarkedSessions.delete(session);
  }

  private scan(strays: Stray[]): 'complete' | 'incomplete' {
    const now = monotonicMs();
    const [before, counter] = [this.counter, { ...readPidCounter(), forks: readForkCount() }];
    const hasMoved = counter.lastPid !== before.lastPid || counter.forks !== before.forks || !(counter.forks > 0);
    if (!hasMoved && this.settled) return 'complete';
    if (hasMoved) this.movedAt = now;
    this.settled = now - this.movedAt > SETTLE_MS;
    this.counter = counter;
    this.reapers = undefined;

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
    if (isKernelThread) return;
    const mark = readMark(info.pid);
    const tree = mark === null ? this.treeOfUnmarked(info) : this.byMark.get(mark);
    // What we may not signal, such as a service started through sudo, we could never clear.
    if (tree && this.byMark.has(tree.mark) && !isSupervisor(info) && sendSignal(info.pid, 0)) {
      this.join(tree, info);
      // It may yet start a session of its own.
      if (mark === null) for (const session of [info.session, info.pid]) this.unmarkedSessions.set(session, tree);
    } else if (mark !== null) strays.push({ pid: info.pid, mark });
  }

  /** PAM resets the mark for `su`, `runuser` and `sudo`. */
  private treeOfUnmarked(info: ProcessInfo): Tree | undefined {
    return this.treeOfSession(info.session) ?? this.treeOfMember(info.parent) ?? this.treeOfOrphan(info);
  }

  /** By what it has inherited. Only for an orphan, as a service such as `at` passes the same on to its own children. */
  private treeOfOrphan({ pid, parent }: ProcessInfo): Tree | undefined {
    if (this.byMark.size === 0) return undefined;
    this.reapers ??= findReapers();
    if (!this.reapers.has(parent)) return undefined;
    const named = this.byMark.get(readMarkVariable(pid) ?? 0);
    if (named) return named;
    for (const fd of listDescriptors(pid)) {
      // Where a run has its FIFO. At the lowest free number, it would be a stranger's `cat` or `grep -r`.
      if (fd !== 1 && fd !== 2 && fd < LOWEST_READER_FD) continue;
      const tree = this.byMark.get(parsePipePath(readDescriptor(pid, fd) ?? '')?.entry.mark ?? 0);
      if (tree && survivesExec(pid, fd)) return tree;
    }
    return undefined;
  }

  /** Once a session is empty, its id may become a stranger's. */
  private treeOfSession(session: number): Tree | undefined {
    const tree = this.bySession.get(session) ?? this.unmarkedSessions.get(session);
    if (!tree || (tree.mainIsChild && tree.mainPid === session)) return tree;
    const leader = readProcess(session);
    return !leader || leader.dead || tree.members.get(session)?.startTime === leader.startTime ? tree : undefined;
  }

  private treeOfMember(pid: number): Tree | undefined {
    const tree = this.seen.get(pid);
    const member = tree?.members.get(pid);
    return tree && member && readLiving(member) ? tree : undefined;
  }

  private join(tree: Tree, info: ProcessInfo): void {
    if (tree.members.get(info.pid)?.startTime !== info.startTime) {
      tree.members.set(info.pid, { ...info });
    }
    this.seen.set(info.pid, tree);
  }
}

/** Orphans go to PID 1 or to a subreaper, which is then one of our own ancestors too. */
function findReapers(): Set<number> {
  const pids = new Set([1]);
  for (let pid = process.ppid; pid > 1; pid = readProcess(pid)?.parent ?? 0) pids.add(pid);
  return pids;
}
