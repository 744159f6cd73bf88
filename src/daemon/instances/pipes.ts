import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from '../../core/failure.ts';
import type { InstanceKey } from '../../core/fleet/state.ts';
import type { Account } from '../../core/spec.ts';
import { LineStart } from '../../logs/line-start.ts';
import { Pump } from '../../logs/pump.ts';
import { monotonicMs } from '../../os/clock.ts';
import { Fifo, type RunEnds } from '../../os/fifo.ts';
import { type ProcessId, readDescriptor } from '../../os/procfs.ts';
import { lineStartName, parsePipePath, pipeName, stderrPipeName } from '../../store/pipes.ts';
import { startPipeKeeper } from './pipe-keeper.ts';

export type Stream = 'stdout' | 'stderr';

export interface Sink {
  /** `isCut`: the last newline is not the run's own. */
  deliver(lines: Buffer, stream: Stream, isCut: boolean): void;
  isBackedUp(): boolean;
  /** The run has written part of a line. */
  heard(): void;
  opened(): void;
}

const READER_CHECK_MS = 1000;

/** The FIFOs of one instance. They serve one run after another, and their name records the latest. */
export class Pipes {
  private stdout: Pump | null = null;
  private stderr: Pump | null = null;
  private path = '';
  /** The read ends that the run has inherited, until it is seen without them. */
  private inherited: { pid: number; readers: readonly number[]; checkAt: number } | null = null;
  private releaseKeeper: (() => void) | null = null;

  constructor(
    private readonly dir: string,
    private readonly key: InstanceKey,
    private readonly capacityBytes: () => number,
    private readonly sink: Sink,
  ) {}

  get descriptors(): number[] {
    return [this.stdout, this.stderr].flatMap((pump) => pump?.fifo.fd ?? []);
  }

  /** `stderrPath` is given for one that was deleted. */
  adopt(path: string, stderrPath = this.stderrPath): void {
    this.path = path;
    this.stdout = this.open(path, 'stdout');
    if (existsSync(stderrPath)) this.stderr = this.open(stderrPath, 'stderr');
  }

  /** Records the run, and lends the descriptors for its stdout and stderr. */
  lend(
    mark: number,
    user: Account | null,
    hasOwnStderr: boolean,
    spawn: (stdout: number, stderr: number) => ProcessId | null,
  ): void {
    // A FIFO that someone has deleted records nothing, so it makes way for a new one.
    if (this.stdout && !this.record(mark, null)) this.close();
    if (!this.stdout) {
      mkdirSync(this.dir, { recursive: true, mode: 0o700 });
      this.path = this.pathFor(mark, null);
      this.stdout = this.open(this.path, 'stdout');
    }
    if (hasOwnStderr) this.stderr ??= this.open(this.stderrPath, 'stderr');

    const lent: RunEnds[] = [];
    try {
      for (const { fifo } of hasOwnStderr && this.stderr ? [this.stdout, this.stderr] : [this.stdout]) {
        fifo.resize(this.capacityBytes());
        lent.push(fifo.openForRun(user));
      }
      const [stdout = 0, stderr = stdout] = lent.map(({ writer }) => writer);
      const main = spawn(stdout, stderr);
      if (main) this.record(mark, main);
      this.inherited = main && { pid: main.pid, readers: lent.map(({ reader }) => reader), checkAt: 0 };
    } finally {
      for (const ends of lent) ends.close();
    }
  }

  /** A program that closes all that it inherits, as ssh does, would get EPIPE if the supervisor died. */
  ensureReader(): void {
    if (!this.inherited) return;
    const { pid, readers } = this.inherited;
    const isPipe = (fd: number): boolean => readDescriptor(pid, fd)?.includes(`/${this.key.name},`) ?? false;
    if (readers.every(isPipe) || ![1, 2].some(isPipe)) return;
    this.inherited = null;
    const lent = [this.stdout, this.stderr].flatMap((pump) => pump?.fifo.openForRun(null) ?? []);
    this.releaseKeeper = startPipeKeeper(pid);
    for (const ends of lent) ends.close();
  }

  endRun(): void {
    this.releaseKeeper?.();
    this.releaseKeeper = null;
    this.inherited = null;
  }

  /** Gives up the room that is beyond its share. */
  shrink(): void {
    for (const pump of [this.stdout, this.stderr]) pump?.fifo.shrinkTo(this.capacityBytes());
  }

  drain(): void {
    this.stdout?.drain();
    this.stderr?.drain();
  }

  close(): void {
    if (this.stdout && this.path.startsWith(this.dir)) rmSync(this.path, { force: true });
    if (this.stderr) rmSync(this.stderrPath, { force: true });
    this.stdout?.close();
    this.stderr?.close();
    this.stdout = null;
    this.stderr = null;
  }

  /** False if the FIFO is no longer there. A full disk, which can fail even a rename, must not stop a restart. */
  record(mark: number, main: ProcessId | null): boolean {
    return this.renameTo(this.pathFor(mark, main));
  }

  /** So that a success stands even if the state cannot be saved. */
  recordSuccess(mark: number): void {
    const entry = parsePipePath(this.path)?.entry;
    if (entry?.mark === mark) this.renameTo(join(this.dir, pipeName({ ...entry, hasSucceeded: true })));
  }

  private renameTo(path: string): boolean {
    if (!this.path.startsWith(this.dir)) return false;
    try {
      renameSync(this.path, path);
      this.path = path;
      return true;
    } catch (error) {
      return codeOf(error) !== 'ENOENT';
    }
  }

  private open(path: string, stream: Stream): Pump {
    const deliver = (lines: Buffer, isCut: boolean): void => {
      if (this.inherited && monotonicMs() >= this.inherited.checkAt) {
        this.inherited.checkAt = monotonicMs() + READER_CHECK_MS;
        this.ensureReader();
      }
      this.sink.deliver(lines, stream, isCut);
    };
    this.sink.opened();
    const carried = new LineStart(join(this.dir, lineStartName(this.key, stream)));
    return new Pump(new Fifo(path), carried, deliver, this.sink.isBackedUp, this.sink.heard);
  }

  private pathFor(mark: number, main: ProcessId | null): string {
    return join(this.dir, pipeName({ ...this.key, mark, main }));
  }

  private get stderrPath(): string {
    return join(this.dir, stderrPipeName(this.key));
  }
}
