import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync } from 'node:fs';
import { Socket } from 'node:net';
import { codeOf, Failure } from '../../core/failure.ts';
import type { WaitStatus } from '../../os/children.ts';
import type { Guard } from './guard.ts';

/** A process that the handler left behind may hold its pipes open for ever. */
const LAST_OUTPUT_MS = 100;
const TAIL_BYTES = 1000;

export interface Program {
  readonly argv: readonly string[];
  readonly guard: Guard | null;
  /** Node's own "pipes" are sockets, which a handler cannot open as /dev/stdin, /dev/stderr or /dev/fd/3. */
  readonly openPipe: () => { read: number; write: number };
  readonly waitFor: (child: ChildProcess, pid: number) => Promise<WaitStatus>;
}

export interface HandlerExit {
  readonly code: number | null;
  /** Such as `exited with code 3`. */
  readonly description: string;
}

/** A handler's process. It leads a group of its own, so that a kill reaches what it has started. */
export class Child {
  readonly process: ChildProcess;
  readonly input: Socket;
  readonly answers: Socket;
  /** Never settles if it could not be started. */
  readonly exited: Promise<WaitStatus>;
  /** Resolves once it has exited and its output has been read. Rejects if it could not be started. */
  readonly ended: Promise<HandlerExit>;
  #lastErrors: Buffer = Buffer.alloc(0);
  #over = false;

  /** `answersOn` is the descriptor that it answers on. With 3, its stdout is ours. */
  constructor({ argv: [file = '', ...args], guard, openPipe, waitFor }: Program, answersOn: 1 | 3, env = process.env) {
    const [input, answers, errors] = [openPipe(), openPipe(), openPipe()];
    const stdio: (number | 'inherit')[] = [input.read, 'inherit', errors.write];
    stdio[answersOn] = answers.write;
    this.process = spawn(file, args, { stdio, env, detached: true });
    const { pid } = this.process;
    this.exited = pid === undefined ? new Promise(() => {}) : waitFor(this.process, pid);
    guard?.watch(pid);
    for (const fd of [input.read, answers.write, errors.write]) closeSync(fd);

    // A handler need not read its input.
    this.input = new Socket({ fd: input.write, readable: false }).on('error', () => {});
    this.answers = new Socket({ fd: answers.read, writable: false });
    const stderr = new Socket({ fd: errors.read, writable: false }).on('data', (chunk: Buffer) => {
      process.stderr.write(chunk);
      this.#lastErrors = tailOf(Buffer.concat([this.#lastErrors, tailOf(chunk)]));
    });
    this.ended = this.#end(file, [this.answers, stderr]).finally(() => {
      this.#over = true;
      guard?.watch(undefined);
      this.input.destroy();
      this.answers.destroy();
    });
  }

  /** The end of its stderr, which usually says why it failed. */
  get lastErrors(): string {
    return this.#lastErrors.toString().trim();
  }

  forgetErrors(): void {
    this.#lastErrors = this.#lastErrors.subarray(0, 0);
  }

  kill(signal: NodeJS.Signals = 'SIGKILL'): void {
    if (this.#over || this.process.pid === undefined) return;
    try {
      process.kill(-this.process.pid, signal);
    } catch {
      // The group is already empty.
    }
  }

  #end(file: string, outputs: readonly Socket[]): Promise<HandlerExit> {
    const read = Promise.all(outputs.map((output) => new Promise((resolve) => output.on('close', resolve))));
    return new Promise((resolve, reject) => {
      this.process.on('error', (error) => reject(new Failure(`Cannot start the handler ${file}: ${codeOf(error)}.`)));
      void this.exited.then((status) => {
        const end = (): void => {
          clearTimeout(timer);
          resolve(exitOf(status));
        };
        // The immediate lets output that is waiting be read first, however late the timer.
        const timer = setTimeout(() => setImmediate(end), LAST_OUTPUT_MS);
        void read.then(end);
      });
    });
  }
}

function exitOf(status: WaitStatus): HandlerExit {
  if (status.kind === 'signal') return { code: null, description: `was killed by ${status.signal}` };
  return { code: status.code, description: `exited with code ${status.code}` };
}

export function tailOf(output: Buffer): Buffer {
  return output.subarray(-TAIL_BYTES);
}

export function crashCause({ description }: HandlerExit, lastOutput: string): string {
  return `the handler ${description}${lastOutput ? `: ${lastOutput}` : ''}`;
}
