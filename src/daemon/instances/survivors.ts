import { realpathSync } from 'node:fs';
import { join } from 'node:path';
import { Failure } from '../../core/failure.ts';
import { type ProcessInfo, readDescriptor, readLiving } from '../../os/procfs.ts';
import { isConfigOf, type Location } from '../../store/location.ts';
import { listPipes, type PipeEntry, parsePipePath, pipeName, pipesDir } from '../../store/pipes.ts';
import type { Processes } from '../processes/processes.ts';
import type { Stray } from '../processes/tracker.ts';
import type { Tree } from '../processes/tree.ts';

/** The latest run of an instance of an earlier supervisor. It may have ended since. */
export interface FoundRun {
  readonly entry: PipeEntry;
  readonly pipePath: string;
  readonly tree: Tree;
  readonly main: ProcessInfo | null;
}

/** Finds runs from the kernel's evidence alone, so that it works whatever became of the state file. */
export function findRuns({ tracker, sweeper }: Processes, { stateDir, configFile }: Location): FoundRun[] {
  const found = new Map<number, Omit<FoundRun, 'main'>>();
  const add = (entry: PipeEntry, pipePath: string): void =>
    void found.set(entry.mark, { entry, pipePath, tree: tracker.track(entry.mark) });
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
  for (const run of strays.flatMap(identify)) {
    if (run.stateDir === realStateDir) {
      // Its FIFO was deleted with the state directory, but it still holds it open.
      if (!found.has(run.entry.mark)) add(run.entry, run.pipePath);
    } else if (isConfigOf(run.stateDir, configFile)) {
      throw new Failure(
        `workers of this config have outlived a supervisor with the state directory ${run.stateDir}, and would run twice. Start or stop that one, as its user.`,
      );
    }
  }
  for (const mark of checks)
    sweeper.clear(tracker.track(mark), { signal: 'SIGKILL', onlyMain: false, cleared: () => {} });
  if (found.size > known || checks.size > 0) {
    tracker.rescan();
    noteMains();
    tracker.discover();
  }
  return [...found.values()].map((survivor) => ({
    ...survivor,
    main: mains.get(survivor.entry.mark) ?? unrecordedMain(survivor),
  }));
}

/** The supervisor was killed between the spawn and recording the pid. */
function unrecordedMain({ entry, tree }: Omit<FoundRun, 'main'>): ProcessInfo | null {
  if (entry.main) return null;
  const leaders = [...tree.members.values()].filter(({ pid, session }) => pid === session);
  return leaders.sort((a, b) => a.startTime - b.startTime || a.pid - b.pid)[0] ?? null;
}

/** The living run that a marked process belongs to, by the FIFO that it writes to. */
function identify({ pid, mark }: Stray): { stateDir: string; entry: PipeEntry; pipePath: string }[] {
  return [1, 2].flatMap((fd) => {
    const pipe = parsePipePath(readDescriptor(pid, fd)?.replace(/ \(deleted\)$/, '') ?? '');
    return pipe?.entry.mark === mark && pipe.entry.main && readLiving(pipe.entry.main)
      ? [{ ...pipe, pipePath: `/proc/${pid}/fd/${fd}` }]
      : [];
  });
}
