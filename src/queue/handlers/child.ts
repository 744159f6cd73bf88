import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { codeOf, Failure } from '../../core/failure.ts';
import type { WaitStatus } from '../../os/children.ts';
import { decodeOutput } from '../printable.ts';
import type { Guard } from './guard.ts';
import { execError, shielded } from './shield.ts';

/** A process that the handler left behind may hold its pipes open for ever. */
const LAST_OUTPUT_MS = 100;
/** How much of the end of a handler's output goes into a failure's error, and into its stack. */
const TAIL_BYTES = { error: 1000, stack: 8000 } as const;

const EMPTY = Buffer.alloc(0);
const READ_BUFFER = Buffer.allocUnsafe(65_536);

/** The bytes last only for the call. */
type OnBytes = (bytes: Buffer) => void;
type Stream = 'stdout' | 'stderr';

export const NEVER_READ = 'the handler never read its message from stdin';

export interface Program {
  readonly argv: readonly string[];
  readonly guard: Guard | null;
  /** Node's own "pipes" are sockets, which a handler cannot open as /dev/stdin, /dev/stderr or /dev/fd/3. */
  readonly openPipe: () => { read: number; write: number };
  readonly bytesInPipe: (fd: number) => number;
  readonly waitFor: (child: ChildProcess, pid: number) => Promise<WaitStatus>;
}

export interface HandlerExit {
  readonly code: number | null;
  readonly signal: string | null;
  /** It has read none of its input, or has left more than the pipe holds. */
  readonly isUnread: boolean;
  readonly hasReadNothing: boolean;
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
  #tails: Record<Stream, Buffer> = { stdout: EMPTY, stderr: EMPTY };
  #over = false;
  readonly #unreadBytes: () => number;
  readonly #inputFd: number;
  /** How much of the last `write` went into the pipe at once. Infinite once more has followed. */
  #pipedBytes = Number.POSITIVE_INFINITY;

  /** `answersOn` is the descriptor that it answers on. With 3, its stdout is passed on to ours. */
  constructor({ argv, guard, ...os }: Program, answersOn: 1 | 3, onAnswers: OnBytes, env = process.env) {
    const { openPipe, bytesInPipe, waitFor } = os;
    const [input, answers, errors] = [openPipe(), openPipe(), openPipe()];
    const output = answersOn === 3 ? openPipe() : null;
    const stdio = [input.read, (output ?? answers).write, errors.write, ...(output ? [answers.write] : [])];
    const [shell = '', ...args] = shielded(argv);
    this.process = spawn(shell, args, { stdio, env, detached: true });
    const { pid } = this.process;
    this.exited = pid === undefined ? new Promise(() => {}) : waitFor(this.process, pid);
    guard?.watch(pid);
    for (const fd of stdio.slice(1)) closeSync(fd);

    // We keep the read end too, so that what it has not read is still there to be counted.
    this.#unreadBytes = () => bytesInPipe(input.read);
    this.#inputFd = input.write;
    this.input = new Socket({ fd: input.write, readable: false }).on('error', () => {});
    const callback = (length: number): boolean => {
      onAnswers(READ_BUFFER.subarray(0, length));
      return true;
    };
    // Much quicker than a stream, which allocates for each read.
    const reading = { fd: answers.read, writable: false, onread: { buffer: READ_BUFFER, callback } };
    this.answers = new Socket(reading).resume();
    const passOn = (fd: number, stream: Stream): Socket =>
      new Socket({ fd, writable: false }).on('data', (chunk: Buffer) => {
        process[stream].write(chunk);
        const kept = Buffer.concat([this.#tails[stream], chunk.subarray(-TAIL_BYTES.stack)]);
        this.#tails[stream] = kept.subarray(-TAIL_BYTES.stack);
      });
    const outputs = [this.answers, passOn(errors.read, 'stderr'), ...(output ? [passOn(output.read, 'stdout')] : [])];
    this.ended = this.#end(argv[0] ?? '', outputs).finally(() => {
      this.#over = true;
      guard?.watch(undefined);
      this.input.destroy();
      closeSync(input.read);
      this.answers.destroy();
    });
  }

  /** Without a php.ini, PHP prints its fatal errors on stdout. */
  get #lastErrors(): Buffer {
    return this.#tails.stderr.length > 0 ? this.#tails.stderr : this.#tails.stdout;
  }

  /** The end of its output, which usually says why it failed. */
  get lastErrors(): string {
    return tailOf(this.#lastErrors, 'error');
  }

  /** More of it, with room for a stack trace. */
  get stack(): string {
    return tailOf(this.#lastErrors, 'stack');
  }

  /** Straight into the pipe, which is quicker than through the stream, and tells how much has arrived. */
  write(text: string): void {
    const { input } = this;
    let piped = 0;
    try {
      if (input.writable && input.writableLength === 0) piped = writeSync(this.#inputFd, text);
    } catch {
      // The pipe is full.
    }
    this.#pipedBytes = piped;
    if (piped === Buffer.byteLength(text)) return;
    const rest = Buffer.from(text).subarray(piped);
    // There is room for the next byte only when the handler has read some.
    input.write(rest.subarray(0, 1), (error) => {
      if (!error) this.#pipedBytes = Number.POSITIVE_INFINITY;
    });
    input.write(rest.subarray(1));
  }

  /** All of the last `write` is still there. */
  hasReadNothing(): boolean {
    return this.#unreadBytes() >= this.#pipedBytes;
  }

  #isUnread(): boolean {
    const unreadBytes = this.#unreadBytes();
    return unreadBytes > 0 && (unreadBytes === this.input.bytesWritten || this.input.writableLength > 0);
  }

  forgetErrors(): void {
    this.#tails.stdout = this.#tails.stderr = EMPTY;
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
      const cannotStart = (cause?: string): void => reject(new Failure(`Cannot start the handler ${file}: ${cause}.`));
      this.process.on('error', (error) => cannotStart(codeOf(error)));
      void this.exited.then((status) => {
        const end = (): void => {
          clearTimeout(timer);
          const cause = status.kind === 'exit' && execError(status.code, this.lastErrors);
          if (cause) cannotStart(cause);
          else if (!this.#over) {
            const reading = { isUnread: this.#isUnread(), hasReadNothing: this.hasReadNothing() };
            resolve({ code: null, signal: null, ...status, ...reading });
          }
        };
        // The immediate lets output that is waiting be read first, however late the timer.
        const timer = setTimeout(() => setImmediate(end), LAST_OUTPUT_MS);
        void read.then(end);
      });
    });
  }
}

export function tailOf(output: Buffer, purpose: keyof typeof TAIL_BYTES): string {
  return decodeOutput(output.subarray(-TAIL_BYTES[purpose])).trim();
}

export function crashCause({ code, signal }: HandlerExit, lastOutput: string): string {
  const how = signal ? `was killed by ${signal}` : `exited with code ${code}`;
  return `the handler ${how}${lastOutput ? `: ${lastOutput}` : ''}`;
}
