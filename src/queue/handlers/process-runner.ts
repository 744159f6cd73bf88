import { after } from '../clock.ts';
import { type Answer, type Delivery, type Runner, type Settle, timedOut } from '../consumer/runner.ts';
import { attemptsOf, dataJsonOf, MOST_MESSAGE_BYTES, scalarText } from '../envelope.ts';
import { isJson, oneLine } from '../json.ts';
import { printable } from '../printable.ts';
import { Child, crashCause, type HandlerExit, type Program, tailOf } from './child.ts';

// From sysexits.h.
const EX_DATAERR = 65;
const EX_TEMPFAIL = 75;

/** One process for each message: its data on stdin, its result on stdout, its answer in the exit code. */
export class ProcessRunner implements Runner {
  readonly pipelined = false;
  readonly #program: Program;
  readonly #timeoutMs: number | null;
  #child: Child | undefined;

  constructor(program: Program, timeoutMs: number | null) {
    this.#program = program;
    this.#timeoutMs = timeoutMs;
  }

  async run([delivery]: readonly [Delivery, ...Delivery[]], settle: Settle): Promise<void> {
    const child = new Child(this.#program, 1, {
      ...process.env,
      QUEUE_NAME: delivery.lane.queue,
      QUEUE_MESSAGE_ID: printable(scalarText(delivery.envelope.fields.id), 200),
      QUEUE_ATTEMPTS: String(attemptsOf(delivery.envelope)),
    });
    this.#child = child;
    const chunks: Buffer[] = [];
    let bytes = 0;
    child.answers.on('data', (chunk: Buffer) => {
      // A little over the limit is enough to have the result refused.
      if (bytes <= MOST_MESSAGE_BYTES) chunks.push(chunk);
      bytes += chunk.length;
    });
    child.input.end(`${oneLine(dataJsonOf(delivery.envelope))}\n`);

    const timeoutMs = this.#timeoutMs;
    let timeout: Answer | undefined;
    const expire = (limitMs: number): void => {
      timeout = timedOut(limitMs);
      child.kill();
    };
    const timer = timeoutMs === null ? undefined : after(timeoutMs, () => expire(timeoutMs));
    const exit = await child.ended.finally(() => clearTimeout(timer));
    settle(delivery, (exit.code === null && timeout) || answerOf(exit, Buffer.concat(chunks), child.lastErrors));
  }

  interrupt(): void {
    this.#child?.kill();
  }

  async close(): Promise<void> {}
}

function answerOf(exit: HandlerExit, stdout: Buffer, lastErrors: string): Answer {
  if (exit.code === 0) return { kind: 'done', resultJson: () => resultJsonOf(stdout) };
  if (exit.code === EX_TEMPFAIL) return { kind: 'not_yet' };
  // PHP prints its errors to stdout.
  const lastOutput = lastErrors || tailOf(stdout).toString().trim();
  if (exit.code === EX_DATAERR) return { kind: 'discard', error: lastOutput || crashCause(exit, '') };
  return { kind: 'error', error: crashCause(exit, lastOutput) };
}

function resultJsonOf(stdout: Buffer): string {
  const text = stdout.toString().replace(/\r?\n$/, '');
  if (text === '') return 'null';
  return isJson(text) ? text.trim() : JSON.stringify(text);
}
