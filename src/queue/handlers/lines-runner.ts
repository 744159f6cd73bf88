import { Failure } from '../../core/failure.ts';
import { after, uptimeMs } from '../clock.ts';
import { type Answer, type Delivery, type Runner, type Settle, timedOut } from '../consumer/runner.ts';
import { editEnvelope, MOST_MESSAGE_BYTES } from '../envelope.ts';
import { oneLine } from '../json.ts';
import { decodeOutput, shortened } from '../printable.ts';
import { parseAnswer } from './answer.ts';
import { Child, crashCause, type HandlerExit, NEVER_READ, type Program } from './child.ts';

/** After the end of its stdin, or of its answers, a handler has this long to exit by itself. */
const EXIT_PATIENCE_MS = 2000;
/** PHP's die() exits 0, as does a handler that retires when idle. Only the first does so at once. */
const SHORTEST_IDLE_MS = 1000;
const SILENCE_MS = 30_000;
const NOTES = {
  silent:
    'The handler has not answered its first message in 30s. It must write one line to descriptor 3 for each, and flush it.',
  noRef:
    'The handler\'s answer has no "ref", so its process is replaced after each message. To keep it running, which is much faster, copy "ref" from each message into its answer.',
  stray:
    'The handler wrote an answer that belongs to no waiting message. That is ignored, and its process is replaced.',
} as const;

export interface LinesSettings {
  readonly program: Program;
  readonly timeoutMs: number | null;
  /** Logs a line, unless it has done so before. */
  readonly noteOnce: (line: string) => void;
}

/** Keeps a `lines` handler running: it is started when needed, and again for the next message after it has ended. */
export class LinesRunner implements Runner {
  readonly #settings: LinesSettings;
  #process: LinesProcess | undefined;
  #interrupted = false;

  constructor(settings: LinesSettings) {
    this.#settings = settings;
  }

  get pipelined(): boolean {
    return this.#process?.repeatsRefs ?? false;
  }

  async prepare(): Promise<void> {
    this.#process ??= new LinesProcess(this.#settings);
    await this.#process.failedToStart();
  }

  async run(deliveries: readonly Delivery[], settle: Settle): Promise<void> {
    if (!this.#process?.usable) {
      this.#interrupted = false;
      await this.close();
      // The serial turn may have been lost while the last process was ending.
      if (this.#interrupted) return;
      this.#process = new LinesProcess(this.#settings);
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

interface Batch {
  /** By ref, in the order that they were written. */
  readonly unanswered: Map<string, Delivery>;
  readonly settle: Settle;
  readonly finish: () => void;
}

/** One life of a `lines` handler. It is given one message, and more only once it has repeated that one's ref. */
class LinesProcess {
  readonly #child: Child;
  readonly #settings: LinesSettings;
  readonly #ended: Promise<void>;
  #batch: Batch | null = null;
  #timer: NodeJS.Timeout | undefined;
  #partialLine = '';
  /** The lines so far of an answer that is pretty-printed. */
  #partialAnswer = '';
  #startedIdle = false;
  #everAsked = false;
  #everAnswered = false;
  #usable = true;
  #strayed = false;
  #closed: Promise<void> | undefined;
  /** Why we killed it. */
  #fault: Answer | null = null;

  constructor(settings: LinesSettings) {
    this.#child = new Child(settings.program, 3);
    this.#settings = settings;
    const { answers } = this.#child;
    answers.setEncoding('latin1').on('data', (bytes: string) => this.#read(bytes));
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

  get repeatsRefs(): boolean {
    return this.#usable && this.#everAnswered;
  }

  /** Rejects if it fails by itself before it is given a message. */
  async failedToStart(): Promise<void> {
    this.#startedIdle = !this.#everAsked;
    const startMs = uptimeMs();
    await this.#ended;
    const exit = await this.#child.ended;
    const hasRetired = exit.code === 0 && uptimeMs() - startMs >= SHORTEST_IDLE_MS;
    if (this.#everAsked || this.#closed || hasRetired || exit.signal === 'SIGKILL') return;
    throw new Failure(`Before its first message, ${crashCause(exit, this.#child.lastErrors)}`);
  }

  /** Resolves when all are answered or the process is gone. Only the delivery it died on is blamed. */
  async run(deliveries: readonly Delivery[], settle: Settle): Promise<void> {
    const isFirst = !this.#everAsked;
    if (!isFirst) this.#child.forgetErrors();
    this.#everAsked = true;
    const unanswered = new Map<string, Delivery>();
    let lines = '';
    for (const delivery of deliveries) {
      unanswered.set(delivery.ticket, delivery);
      lines += lineOf(delivery);
    }
    const finished = new Promise<void>((finish, fail) => {
      this.#batch = { unanswered, settle, finish };
      // It could not be started.
      if (isFirst) this.#ended.catch(fail);
    });
    this.#child.input.write(lines);
    const { timeoutMs, noteOnce } = this.#settings;
    if (timeoutMs !== null) this.#timer = after(timeoutMs, () => this.#kill(timedOut(timeoutMs)));
    else if (isFirst) this.#timer = after(SILENCE_MS, () => noteOnce(NOTES.silent));
    await finished.finally(() => clearTimeout(this.#timer));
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
    const patienceMs = this.#batch ? SILENCE_MS : EXIT_PATIENCE_MS;
    const term = setTimeout(() => this.#child.kill('SIGTERM'), patienceMs);
    const kill = setTimeout(() => this.#child.kill(), patienceMs + EXIT_PATIENCE_MS);
    await this.#ended.catch(() => {});
    clearTimeout(term);
    clearTimeout(kill);
  }

  #read(bytes: string): void {
    const lines = bytes.split('\n');
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop() ?? '';
    for (const line of lines) if (!this.#fault) this.#readLine(line);
    if (this.#partialLine.length + this.#partialAnswer.length > MOST_MESSAGE_BYTES) {
      this.#reject('wrote an answer over 16MB');
    }
  }

  #readLine(line: string): void {
    const text = this.#partialAnswer + line;
    const goesOn = this.#partialAnswer === '' ? line.length < 3 && /^\{?\s*$/.test(line) : !line.startsWith('}');
    this.#partialAnswer = goesOn ? text.trim() : '';
    if (!goesOn) this.#answer(text);
  }

  #answer(line: string): void {
    const { ref, answer } = parseAnswer(line);
    const batch = this.#batch;
    if (batch && !answer) {
      const text = shortened(decodeOutput(Buffer.from(line.slice(0, 1000), 'latin1')), 200);
      this.#reject(`answered with none of result, error, not_yet and discard: ${text}`);
    } else if (batch && answer && batch.unanswered.has(ref)) {
      this.#settle(batch, ref, answer);
    } else if (!batch || !answer || this.#everAnswered) {
      this.#onStray();
    } else if (ref !== '') {
      this.#reject(`answered with a ref that is not its message's: ${shortened(ref, 80)}`);
    } else {
      // It has had only one message, so the answer is that one's. A second answer could be a surplus line.
      const [first = ''] = batch.unanswered.keys();
      const isUnread = this.#child.hasNotRead();
      this.#settle(batch, first, isUnread ? { kind: 'unusable', error: NEVER_READ, isUnread } : answer);
      this.#settings.noteOnce(NOTES.noRef);
      void this.close();
    }
  }

  #settle(batch: Batch, ref: string, answer: Answer): void {
    const delivery = batch.unanswered.get(ref);
    batch.unanswered.delete(ref);
    this.#everAnswered = true;
    if (delivery) batch.settle(delivery, answer);
    if (batch.unanswered.size === 0) this.#finish();
    // Each message's time starts when the one before it is answered.
    else if (this.#settings.timeoutMs !== null) this.#timer?.refresh();
  }

  // Not killed: it may be working on a message, and that answer still counts.
  #onStray(): void {
    if (this.#usable) this.#settings.noteOnce(NOTES.stray);
    this.#strayed = true;
    void this.close();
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
    // Its last answer may lack the line break.
    if (this.#partialLine !== '' && exit.code === 0) this.#read('\n');
    const batch = this.#batch;
    const [delivery] = batch?.unanswered.values() ?? [];
    const { code, isUnread } = exit;
    // A handler may retire after some messages or an idle time, as PHP workers do. The next is then not to blame.
    const hasRetired = this.#everAnswered ? code === 0 || this.#strayed : code === 0 && isUnread && this.#startedIdle;
    if (batch && delivery && (this.#fault || !hasRetired)) {
      const failure: Answer =
        code === 0 && isUnread
          ? { kind: 'unusable', error: NEVER_READ, isUnread }
          : { kind: 'error', error: crashCause(exit, this.#child.lastErrors), stack: this.#child.stack, isUnread };
      batch.settle(delivery, this.#fault ?? failure);
    }
    this.#finish();
  }

  #finish(): void {
    this.#batch?.finish();
    this.#batch = null;
  }
}

/** The ticket serves as the ref: a consumer never uses one twice. */
function lineOf({ envelope: { text, fields }, ticket }: Delivery): string {
  const withRef = 'ref' in fields ? editEnvelope(text, { ref: ticket }) : null;
  return withRef ? `${oneLine(withRef)}\n` : `{"ref":"${ticket}",${oneLine(text.slice(text.indexOf('{') + 1))}\n`;
}
