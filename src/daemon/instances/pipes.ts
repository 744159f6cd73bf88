import { closeSync, existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from '../../core/failure.ts';
import type { InstanceKey } from '../../core/fleet/state.ts';
import type { Spec } from '../../core/spec.ts';
import { Pump } from '../../logs/pump.ts';
import { Fifo } from '../../os/fifo.ts';
import type { ProcessId } from '../../os/procfs.ts';
import { pipeName, stderrPipeName } from '../../store/pipes.ts';

export type Stream = 'stdout' | 'stderr';

/** The FIFOs of one instance. They serve one run after another, and their name records the latest. */
export class Pipes {
  private stdout: Pump | null = null;
  private stderr: Pump | null = null;
  private path = '';

  constructor(
    private readonly dir: string,
    private readonly key: InstanceKey,
    private readonly capacityBytes: () => number,
    private readonly deliver: (lines: Buffer, stream: Stream) => void,
  ) {}

  adopt(path: string): void {
    this.path = path;
    this.stdout = this.open(path, 'stdout');
    if (existsSync(this.stderrPath)) this.stderr = this.open(this.stderrPath, 'stderr');
  }

  /** Records the run, and lends the descriptors for its stdout and stderr. */
  lend(mark: number, { user, log }: Spec, spawn: (stdout: number, stderr: number) => ProcessId | null): void {
    // A FIFO that someone has deleted records nothing, so it makes way for a new one.
    if (this.stdout && !this.record(mark, null)) this.close();
    if (!this.stdout) {
      mkdirSync(this.dir, { recursive: true, mode: 0o700 });
      this.path = this.pathFor(mark, null);
      this.stdout = this.open(this.path, 'stdout');
    }
    if (log.stderrFile !== null) this.stderr ??= this.open(this.stderrPath, 'stderr');

    const lent = [this.stdout.fifo.openForRun(user)];
    try {
      if (log.stderrFile !== null && this.stderr) lent.push(this.stderr.fifo.openForRun(user));
      const [stdout = 0, stderr = stdout] = lent;
      const main = spawn(stdout, stderr);
      if (main) this.record(mark, main);
    } finally {
      for (const fd of lent) closeSync(fd);
    }
  }

  drain(): void {
    this.stdout?.drain();
    this.stderr?.drain();
  }

  /** Before an exit that leaves the run alive: what has left the pipe must reach the log. */
  flushCarried(): void {
    this.stdout?.flushCarried();
    this.stderr?.flushCarried();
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
    const path = this.pathFor(mark, main);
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
    return new Pump(new Fifo(path, this.capacityBytes()), (lines) => this.deliver(lines, stream));
  }

  private pathFor(mark: number, main: ProcessId | null): string {
    return join(this.dir, pipeName({ ...this.key, mark, main }));
  }

  private get stderrPath(): string {
    return join(this.dir, stderrPipeName(this.key));
  }
}
