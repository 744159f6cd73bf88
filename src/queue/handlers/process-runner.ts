import { isUtf8 } from 'node:buffer';
import type { QueueSpec } from '../../core/queue-spec.ts';
import { after } from '../clock.ts';
import {
  type Answer,
  type Delivery,
  doneWithoutResult,
  type Runner,
  type Settle,
  timedOut,
} from '../consumer/runner.ts';
import { attemptsOf, dataJsonOf, MOST_MESSAGE_BYTES, scalarText } from '../envelope.ts';
import { isJson, oneLine, withoutNonFinite } from '../json.ts';
import { decodeOutput, printable } from '../printable.ts';
import { Child, crashCause, type HandlerExit, NEVER_READ, type Program, tailOf } from './child.ts';
import { checkSyntax } from './syntax.ts';

// From sysexits.h.
const EX_DATAERR = 65;
const EX_TEMPFAIL = 75;

/** One process for each message: its data on stdin, its result on stdout, its answer in the exit code. */
export class ProcessRunner implements Runner {
  readonly #program: Program;
  readonly #spec: QueueSpec;
  #child: Child | undefined;

  constructor(program: Program, spec: QueueSpec) {
    this.#program = program;
    this.#spec = spec;
  }

  prepare(): Promise<void> {
    return checkSyntax(this.#program.argv);
  }

  async run(delivery: Delivery, settle: Settle): Promise<void> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const keep = (chunk: Buffer): void => {
      // A little over the limit is enough to have the result refused.
      if (bytes <= MOST_MESSAGE_BYTES) chunks.push(Buffer.from(chunk));
      bytes += chunk.length;
    };
    const child = new Child(this.#program, 1, keep, {
      ...process.env,
      QUEUE_NAME: delivery.lane.queue,
      QUEUE_MESSAGE_ID: printable(scalarText(delivery.envelope.fields.id), 200),
      QUEUE_ATTEMPTS: String(attemptsOf(delivery.envelope)),
    });
    this.#child = child;
    child.input.end(`${oneLine(dataJsonOf(delivery.envelope))}\n`);

    const { timeoutMs, result } = this.#spec;
    let timeout: Answer | undefined;
    const expire = (limitMs: number): void => {
      timeout = timedOut(limitMs);
      child.kill();
    };
    const timer = timeoutMs === null ? undefined : after(timeoutMs, () => expire(timeoutMs));
    const exit = await child.ended.finally(() => clearTimeout(timer));
    settle(delivery, (exit.code === null && timeout) || answerOf(exit, Buffer.concat(chunks), child, result));
  }

  interrupt(): void {
    this.#child?.kill();
  }

  async close(): Promise<void> {}
}

function answerOf(exit: HandlerExit, stdout: Buffer, child: Child, format: QueueSpec['result']): Answer {
  const { code, isUnread } = exit;
  if (code === 0 && !isUnread) return resultOf(stdout, format);
  if (code === EX_TEMPFAIL) return { kind: 'not_yet' };
  // PHP prints its errors to stdout.
  const lastOutput = child.lastErrors || tailOf(stdout, 'error');
  const stack = child.stack || tailOf(stdout, 'stack');
  if (code === 0)
    return { kind: 'unusable', error: lastOutput ? `${NEVER_READ}: ${lastOutput}` : NEVER_READ, stack, isUnread };
  if (code === EX_DATAERR) return { kind: 'discard', error: lastOutput || crashCause(exit, ''), stack };
  return { kind: 'error', error: crashCause(exit, lastOutput), stack, isUnread };
}

// PHP's die('no database') exits 0, so only the output tells it from success.
function resultOf(stdout: Buffer, format: QueueSpec['result']): Answer {
  const text = stdout.toString();
  const json = format === 'text' ? JSON.stringify(text.replace(/\r?\n$/, '')) : text.trim() || 'null';
  const start = (): string => decodeOutput(stdout.subarray(0, 4000)).trim();
  if (stdout.length > MOST_MESSAGE_BYTES && /^["[{]/.test(json)) return doneWithoutResult('it is over 16MB');
  if (format === 'json' && !isJson(json)) {
    if (isJson(withoutNonFinite(json))) return doneWithoutResult(`it has NaN or Infinity: ${start()}`);
    return { kind: 'unusable', error: `the handler exited with code 0, but its output is not JSON: ${start()}` };
  }
  return isUtf8(stdout) ? { kind: 'done', resultJson: () => json } : doneWithoutResult(`it is not UTF-8: ${start()}`);
}
