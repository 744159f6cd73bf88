import { realpathSync } from 'node:fs';
import { basename, join } from 'node:path';
import { Failure } from '../../core/failure.ts';
import { isErrandOf } from '../../os/mark.ts';
import {
  listDescriptors,
  type ProcessId,
  type ProcessInfo,
  readDescriptor,
  readLiving,
  readProcess,
} from '../../os/procfs.ts';
import { isConfigOf, type Location } from '../../store/location.ts';
import { listPipes, type PipeEntry, parsePipePath, pipeName, pipesDir, stderrPipeName } from '../../store/pipes.ts';
import { ownerOfErrands } from '../errands.ts';
import type { Processes } from '../processes/processes.ts';
import type { Stray } from '../processes/tracker.ts';
import type { Tree } from '../processes/tree.ts';
import { isStandbyOf } from '../standby.ts';

/** The latest run of an instance of an earlier supervisor. It may have ended since. */
export interface FoundRun {
  readonly entry: PipeEntry;
  readonly pipePath: string;
  readonly stderrPath?: string | undefined;
  readonly tree: Tree;
  readonly main: ProcessInfo | null;
}

/** Finds runs from the kernel's evidence alone, so that it works whatever became of the state file. */
export function findRuns(
  { tracker, sweeper }: Processes,
  location: Location,
): { runs: FoundRun[]; standbys: ProcessId[]; errands: Tree[] } {
  const { stateDir, configFile } = location;
  const found = new Map<number, Omit<FoundRun, 'main'>>();
  const add = (entry: PipeEntry, pipePath: string, stderrPath?: string): void =>
    void found.set(entry.mark, { entry, pipePath, stderrPath, tree: tracker.track(entry.mark) });
  const folder = pipesDir(stateDir);
  for (const entry of listPipes(folder)) add(entry, join(folder, pipeName(entry)));

  const mains = new Map<number, ProcessInfo>();
  const noteMains = (): void => {
    for (const { entry, tree } of found.values()) {
      const main = entry.main && readLiving(entry.main);
      if (!main) continue;
      mains.set(entry.mark, main);
      tracker.setMain(tree, main, false);
    }
  };
  noteMains();

  const strays = tracker.discover();
  const checks = new Set(strays.map(({ mark }) => mark).filter((mark) => mark % 2 === 1 && found.has(mark - 1)));
  const known = found.size;
  const realStateDir = realpathSync.native(stateDir);
  const standbys = strays.flatMap(({ pid }) => (isStandbyOf(location, pid) && readProcess(pid)) || []);
  const isStandby = ({ pid }: Stray): boolean => standbys.some((one) => one.pid === pid);
  for (const run of strays.flatMap((stray) => identify(stray, isStandby(stray)))) {
    if (run.stateDir === realStateDir) {
      // Its FIFO was deleted with the state directory, but it or a standby still holds it open.
      if (!found.has(run.entry.mark)) add(run.entry, run.pipePath, run.stderrPath);
    } else if (isConfigOf(run.stateDir, configFile)) {
      throw new Failure(
        `workers of this config have outlived a supervisor with the state directory ${run.stateDir}, and would run twice. Start or stop that one, as its user.`,
      );
    }
  }
  for (const mark of checks)
    sweeper.clear(tracker.track(mark), { signal: 'SIGKILL', onlyMain: false, cleared: () => {} });
  const owner = ownerOfErrands(stateDir);
  const errands = [...new Set(strays.map(({ mark }) => mark))].flatMap((mark) =>
    isErrandOf(owner, mark) ? tracker.track(mark) : [],
  );
  if (found.size > known || checks.size > 0 || errands.length > 0) {
    tracker.rescan();
    noteMains();
    tracker.discover();
  }
  const runs = [...found.values()].map((survivor) => ({
    ...survivor,
    main: mains.get(survivor.entry.mark) ?? unrecordedMain(survivor),
  }));
  return { runs, standbys, errands };
}

/** The supervisor was killed between the spawn and recording the pid. */
function unrecordedMain({ entry, tree }: Omit<FoundRun, 'main'>): ProcessInfo | null {
  if (entry.main || entry.hasSucceeded) return null;
  const leaders = [...tree.members.values()].filter(({ pid, session }) => pid === session);
  return leaders.sort((a, b) => a.startTime - b.startTime || a.pid - b.pid)[0] ?? null;
}

/** The living runs whose FIFOs a marked process holds. One that has redirected its output still has the read end. */
function identify(
  { pid, mark }: Stray,
  isStandby: boolean,
): (Omit<FoundRun, 'tree' | 'main'> & { stateDir: string })[] {
  const files = listDescriptors(pid).flatMap((fd) => {
    const target = readDescriptor(pid, fd)?.replace(/ \(deleted\)$/, '');
    return target?.includes('/pipes/') ? { path: `/proc/${pid}/fd/${fd}`, target } : [];
  });
  const byName = new Map(files.map(({ path, target }) => [basename(target), path]));
  return files.flatMap(({ path, target }) => {
    const pipe = parsePipePath(target);
    const isItsOwn = pipe && (isStandby || pipe.entry.mark === mark);
    return isItsOwn && pipe.entry.main && readLiving(pipe.entry.main)
      ? [{ ...pipe, pipePath: path, stderrPath: byName.get(stderrPipeName(pipe.entry)) }]
      : [];
  });
}
