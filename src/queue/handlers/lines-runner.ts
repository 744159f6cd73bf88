import { after } from '../clock.ts';
import { type Answer, type Delivery, type Runner, type Settle, timedOut } from '../consumer/runner.ts';
import { MOST_MESSAGE_BYTES } from '../envelope.ts';
import { oneLine } from '../json.ts';
import { shortened } from '../printable.ts';
import { parseAnswer } from './answer.ts';
import { Child, crashCause, type HandlerExit, type Program } from './child.ts';

/** Keeps a `lines` handler running: it is started for the first message, and again for the next one after it has died. */
export class LinesRunner implements Runner {
  readonly pipelined = true;
  readonly #start: () => LinesProcess;
  #process: LinesProcess | undefined;
  #interrupted = false;

  constructor(program: Program, timeoutMs: number | null, log: (line: string) => void) {
    this.#start = () => new LinesProcess(program, timeoutMs, log);
  }

  async run(deliveries: readonly Delivery[], settle: Settle): Promise<void> {
    if (!this.#process?.usable) {
      this.#interrupted = false;
      await this.close();
      // The serial turn may have been lost while the last process was exit.
      if (this.#interrupted) return;
      this.#process = this.#start();
    }
    await this.#process.run(deliveries, settle);
  }

  interrupt(): void {
    this.#interrupted = true;
    this.#process?.interrupt();
  }

  async close(): Promise<void> {
    await this.#process?.close();
  }
}

/** After the end of its stdin, or of its answers, a handler has this long to exit by itself. */
const EXIT_PATIENCE_MS = 2000;
const SILENCE_HINT_MS = 30_000;
const SILENCE_HINT =
  'The handler has not answered its first message in 30s. It must write one line to descriptor 3 for each, and flush it.';

interface Batch {
  readonly deliveries: readonly Delivery[];
  readonly settle: Settle;
  readonly finish: () => void;
  answered: number;
}

/** One life of a `lines` handler. Answers match messages only by their order, so one wrong line ends it. */
export class LinesProcess {
  readonly #child: Child;
  readonly #timeoutMs: number | null;
  readonly #log: (line: string) => void;
  readonly #ended: Promise<void>;
  #batch: Batch | null = null;
  #timer: NodeJS.Timeout | undefined;
  #partialLine = '';
  #everAnswered = false;
  #usable = true;
  #closed: Promise<void> | undefined;
  /** Why we killed it. */
  #fault: Answer | null = null;

  constructor(program: Program, timeoutMs: number | null, log: (line: string) => void) {
    this.#child = new Child(program, 3);
    this.#timeoutMs = timeoutMs;
    this.#log = log;
    const { answers } = this.#child;
    answers.setEncoding('utf8').on('data', (text: string) => this.#read(text));
    answers.on('end', () => setTimeout(() => this.#reject('closed descriptor 3'), EXIT_PATIENCE_MS).unref());
    void this.#child.exited.then(() => {
      this.#usable = false;
      this.#child.kill();
    });
    this.#ended = this.#child.ended.then((exit) => this.#onExit(exit));
  }

  get usable(): boolean {
    return this.#usable;
  }

  /** Resolves when all are answered or the process is gone. Only the delivery it died on is blamed. */
  async run(deliveries: readonly Delivery[], settle: Settle): Promise<void> {
    this.#child.forgetErrors();
    const finished = new Promise<void>((finish) => {
      this.#batch = { deliveries, settle, finish, answered: 0 };
    });
    // It could not be started, and `#ended` says why.
    if (this.#child.process.pid === undefined) return this.#ended;
    this.#child.input.write(`${deliveries.map((delivery) => oneLine(delivery.envelope.text)).join('\n')}\n`);
    const timeoutMs = this.#timeoutMs;
    if (timeoutMs !== null) this.#timer = after(timeoutMs, () => this.#kill(timedOut(timeoutMs)));
    else if (!this.#everAnswered) this.#timer = after(SILENCE_HINT_MS, () => this.#log(SILENCE_HINT));
    await finished;
    clearTimeout(this.#timer);
  }

  interrupt(): void {
    this.#reject('was interrupted');
  }

  /** The end of its input asks it to exit. However often this is called, it gets one TERM. */
  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    this.#usable = false;
    this.#child.input.end();
    const term = setTimeout(() => this.#child.kill('SIGTERM'), EXIT_PATIENCE_MS);
    const kill = setTimeout(() => this.#child.kill(), 2 * EXIT_PATIENCE_MS);
    await this.#ended.catch(() => {});
    clearTimeout(term);
    clearTimeout(kill);
  }

  #read(text: string): void {
    const lines = text.split('\n');
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop() ?? '';
    for (const line of lines) if (!this.#fault) this.#answer(line);
    if (this.#partialLine.length > MOST_MESSAGE_BYTES) this.#reject('wrote an answer over 16MB');
    // Each message's time starts when the one before it is answered.
    if (lines.length > 0 && this.#batch && this.#timeoutMs !== null) this.#timer?.refresh();
  }

  #answer(line: string): void {
    const batch = this.#batch;
    const delivery = batch?.deliveries[batch.answered];
    const answer = parseAnswer(line);
    if (!batch || !delivery) {
      if (this.#usable) this.#log('The handler wrote more answers than it had messages, and is replaced.');
      // Not killed: it may still be working on a message that an earlier surplus answer has settled.
      void this.close();
    } else if (!answer) {
      this.#reject(`answered with none of result, error, not_yet and discard: ${shortened(line, 200)}`);
    } else {
      this.#everAnswered = true;
      batch.settle(delivery, answer);
      if (++batch.answered === batch.deliveries.length) this.#finish();
    }
  }

  #reject(fault: string): void {
    if (this.#usable || this.#batch) this.#kill({ kind: 'error', error: `the handler ${fault}` });
  }

  #kill(fault: Answer): void {
    this.#usable = false;
    this.#fault ??= fault;
    this.#child.kill();
  }

  #onExit(exit: HandlerExit): void {
    const batch = this.#batch;
    const delivery = batch?.deliveries[batch.answered];
    // A handler may retire after some messages, as PHP workers do to free memory. The next is then not to blame.
    const retired = exit.code === 0 && this.#everAnswered && !this.#fault;
    if (delivery && !retired) {
      batch.settle(delivery, this.#fault ?? { kind: 'error', error: crashCause(exit, this.#child.lastErrors) });
    }
    this.#finish();
  }

  #finish(): void {
    this.#batch?.finish();
    this.#batch = null;
  }
}
