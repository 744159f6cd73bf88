import { existsSync, mkdirSync, readdirSync, readlinkSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Survivor } from '../core/fleet/adopt.ts';
import type { InstanceKey } from '../core/fleet/state.ts';
import { ageMs, type ProcessId, readLiving, readPidSpace, readProcess, unlessGone } from '../os/procfs.ts';
import { statePath } from './location.ts';

/**
 * The name of an instance's FIFO is the record of its latest run: it gets the mark before the spawn,
 * the pid after, and `ok` at an exit 0. A rename is atomic, needs no disk space, and does not depend on the state file.
 */
export interface PipeEntry extends InstanceKey {
  readonly mark: number;
  readonly main: ProcessId | null;
  readonly hasSucceeded?: boolean;
}

/** Names this life of the host or container. The start of PID 1 tells it from an earlier one with the same number. */
export function pidSpaceOf(stateDir: string): string {
  const [plain, init] = [readPidSpace(), readProcess(1)];
  // `hidepid` hides PID 1.
  if (!init) return plain;
  // Version 0.1.0 used the plain name. That holds until the next stop, unless its runs are older than this container.
  const folder = join(statePath(stateDir, 'pipes'), plain);
  const isInherited =
    existsSync(folder) && listPipes(folder).every(({ main }) => !main || main.startTime >= init.startTime);
  return isInherited ? plain : `${plain}-${init.startTime}`;
}

export function pipesDir(stateDir: string): string {
  return join(statePath(stateDir, 'pipes'), pidSpaceOf(stateDir));
}

/** Also clears away the FIFOs of earlier boots. */
export function createPipesDir(stateDir: string): string {
  const [parent, current] = [statePath(stateDir, 'pipes'), pipesDir(stateDir)];
  mkdirSync(current, { recursive: true, mode: 0o700 });
  for (const name of readdirSync(parent))
    if (join(parent, name) !== current) rmSync(join(parent, name), { recursive: true });
  return current;
}

export function pipeName({ name, index, serial, mark, main, hasSucceeded }: PipeEntry): string {
  return [name, index, serial, mark, ...(main ? [main.pid, main.startTime] : []), ...(hasSucceeded ? ['ok'] : [])].join(
    ',',
  );
}

export function stderrPipeName({ name, index, serial }: InstanceKey): string {
  return [name, index, serial, 'stderr'].join(',');
}

/** The file with the start of an unfinished line. */
export function lineStartName({ name, index, serial }: InstanceKey, stream: string): string {
  return [name, index, serial, stream, 'line'].join(',');
}

export function parsePipePath(path: string): { stateDir: string; entry: PipeEntry } | null {
  const [stateDir, entry] = [join(path, '../../../..'), parsePipeName(basename(path))];
  return entry && dirname(dirname(path)) === statePath(stateDir, 'pipes') ? { stateDir, entry } : null;
}

function parsePipeName(fileName: string): PipeEntry | null {
  const [, name, index, serial, mark, pid, startTime, ok] =
    /^([^,]+),(\d+),(\d+),(\d+)(?:,(\d+),(\d+))?(,ok)?$/.exec(fileName) ?? [];
  if (name === undefined) return null;
  const main = pid === undefined ? null : { pid: Number(pid), startTime: Number(startTime) };
  return {
    name,
    index: Number(index),
    serial: Number(serial),
    mark: Number(mark),
    main,
    ...(ok && { hasSucceeded: true }),
  };
}

export function listPipes(dir: string): PipeEntry[] {
  return (unlessGone(() => readdirSync(dir)) ?? []).flatMap((fileName) => parsePipeName(fileName) ?? []);
}

/** What the kernel says of a recorded run at this moment. */
export function survivorOf({ name, index, serial, mark, main }: PipeEntry): Survivor {
  const cwd = (pid: number): string | null => unlessGone(() => readlinkSync(`/proc/${pid}/cwd`));
  const alive = main && readLiving(main) && { uptimeMs: ageMs(main), cwd: cwd(main.pid) };
  return { key: { name, index, serial }, mark, pid: main?.pid ?? null, alive };
}
