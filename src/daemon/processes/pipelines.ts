import { isFifo, type ProcessInfo, readOpenFiles } from '../../os/procfs.ts';
import { parsePipePath } from '../../store/pipes.ts';

/** A tree may have thousands of descriptors, and is looked at ten times a second while it stops. */
const REREAD_MS = 1000;

type OpenFiles = ReturnType<typeof readOpenFiles>;
const known = new WeakMap<ProcessInfo, OpenFiles & { readonly at: number }>();

function filesOf(member: ProcessInfo, now: number): OpenFiles {
  const files = known.get(member);
  if (files && now - files.at < REREAD_MS) return files;
  const fresh = { ...readOpenFiles(member.pid), at: now };
  known.set(member, fresh);
  return fresh;
}

export function readsPipe(member: ProcessInfo, pipe: string, now: number): boolean {
  return filesOf(member, now).reads.has(pipe);
}

/** Gives, for a member that reads a pipe on stdin or a named FIFO, the members that write to it. Otherwise null. */
export function findWriters(
  members: ReadonlyMap<number, ProcessInfo>,
  now: number,
): (reader: ProcessInfo) => ProcessInfo[] | null {
  const writers = new Map<string, ProcessInfo[]>();
  const writersOf = (file: string): ProcessInfo[] => {
    const found = writers.get(file) ?? [...members.values()].filter((member) => filesOf(member, now).writes.has(file));
    writers.set(file, found);
    return found;
  };
  return (reader) => {
    const pipes = [...filesOf(reader, now).reads].filter(([file, fd]) =>
      // Other unnamed pipes are how a program talks to its own forks, and the run's FIFO is its log.
      file.startsWith('pipe:')
        ? fd === 0
        : !parsePipePath(file) && writersOf(file).length > 0 && isFifo(reader.pid, fd),
    );
    return pipes.length > 0 ? pipes.flatMap(([file]) => writersOf(file)) : null;
  };
}
