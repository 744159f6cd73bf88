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
const READ_CHECK_MS = 50;
const NOTES = {
  silent:
    'The handler has not answered its first message in 30s. It must write one line to descriptor 3 for each, and flush it.',
  noRef:
    'The handler\'s answer has no "ref", so its process is replaced after each message. To keep it running, which is much faster, copy "ref" from each message into its answer.',
  deaf: 'The handler did not read its next message within the timeout. It is killed, with whatever it was doing.',
  stray:
    'The handler wrote an answer that belongs to no waiting message. That is ignored, and its process is replaced.',
} as const;

/** A `lines` handler knows nothing of a message but its line, so one that it has not read is not to blame. */
const UNREAD = { isUnread: true, isBlameless: true } as const;

type HandlerError = Answer & { kind: 'error' };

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

  async prepare(): Promise<void> {
    this.#process ??= new LinesProcess(this.#settings);
    await this.#process.failedToStart();
  }

  run(delivery: Delivery, settle: Settle): Promise<void> {
    return this.#process?.usable ? this.#process.run(delivery, settle) : this.#runInNewProcess(delivery, settle);
  }

  async #runInNewProcess(delivery: Delivery, settle: Settle): Promise<void> {
    this.#interrupted = false;
    await this.close();
    // The serial turn may have been lost while the last process was ending.
    if (this.#interrupted) return;
    this.#process = new LinesProcess(this.#settings);
    await this.#process.run(delivery, settle);
  }

  interrupt(): void {
    this.#interrupted = true;
    this.#process?.interrupt();
  }

  async close(): Promise<void> {
    await this.#process?.close();
  }
}

interface Asked {
  readonly delivery: Delivery;
  readonly settle: Settle;
  readonly finish: () => void;
}

/** One life of a `lines` handler. It gets one message, and the next only after an answer with that one's ref. */
class LinesProcess {
  readonly #child: Child;
  readonly #settings: LinesSettings;
  readonly #ended: Promise<void>;
  #asked: Asked | null = null;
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
  #fault: HandlerError | null = null;

  constructor(settings: LinesSettings) {
    this.#child = new Child(settings.program, 3, (bytes) => this.#read(bytes.toString('latin1')));
    this.#settings = settings;
    this.#child.answers.on('end', () =>
      setTimeout(() => this.#reject('closed descriptor 3'), EXIT_PATIENCE_MS).unref(),
    );
    void this.#child.exited.then(() => {
      this.#usable = false;
      this.#child.kill();
    });
    this.#ended = this.#child.ended.then((exit) => this.#onExit(exit));
  }

  get usable(): boolean {
    return this.#usable;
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

  /** Resolves when it is answered or the process is gone. */
  run(delivery: Delivery, settle: Settle): Promise<void> {
    const isFirst = !this.#everAsked;
    if (!isFirst) this.#child.forgetErrors();
    this.#everAsked = true;
    this.#child.write(lineOf(delivery));
    const { timeoutMs, noteOnce } = this.#settings;
    if (timeoutMs !== null) this.#limitTime(timeoutMs, uptimeMs());
    else if (isFirst) this.#timer = after(SILENCE_MS, () => noteOnce(NOTES.silent));
    return new Promise((finish, fail) => {
      this.#asked = { delivery, settle, finish };
      // It could not be started.
      if (isFirst) this.#ended.catch(fail).finally(() => clearTimeout(this.#timer));
    });
  }

  /** The time starts anew when it has read the message. Until then it may be starting, or tidying up after the last one. */
  #limitTime(timeoutMs: number, writtenAtMs: number): void {
    const timeOut = (): void => this.#kill(timedOut(timeoutMs));
    this.#timer = after(READ_CHECK_MS, () => {
      if (!this.#child.hasReadNothing()) this.#timer = after(timeoutMs, timeOut);
      else if (uptimeMs() - writtenAtMs < timeoutMs) this.#limitTime(timeoutMs, writtenAtMs);
      else {
        this.#settings.noteOnce(NOTES.deaf);
        timeOut();
      }
    });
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
    const patienceMs = this.#asked ? SILENCE_MS : EXIT_PATIENCE_MS;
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
    const asked = this.#asked;
    if (asked && !answer) {
      const text = shortened(decodeOutput(Buffer.from(line.slice(0, 1000), 'latin1')), 200);
      this.#reject(`answered with none of result, error, not_yet and discard: ${text}`);
    } else if (answer && ref === asked?.delivery.ticket) {
      this.#everAnswered = true;
      this.#finish(answer);
    } else if (!asked || !answer || this.#everAnswered) {
      this.#onStray();
    } else if (ref !== '') {
      this.#reject(`answered with a ref that is not its message's: ${shortened(ref, 80)}`);
    } else {
      // It has had only one message, so the answer is that one's. A second answer could be a surplus line.
      this.#everAnswered = true;
      this.#finish(this.#child.hasReadNothing() ? { kind: 'error', error: NEVER_READ, ...UNREAD } : answer);
      this.#settings.noteOnce(NOTES.noRef);
      void this.close();
    }
  }

  // Not killed: it may be working on a message, and that answer still counts.
  #onStray(): void {
    if (this.#usable) this.#settings.noteOnce(NOTES.stray);
    this.#strayed = true;
    void this.close();
  }

  #reject(fault: string): void {
    if (this.#usable || this.#asked) this.#kill({ kind: 'error', error: `the handler ${fault}` });
  }

  #kill(fault: HandlerError): void {
    this.#usable = false;
    this.#fault ??= fault;
    this.#child.kill();
  }

  #onExit(exit: HandlerExit): void {
    // Its last answer may lack the line break.
    if (this.#partialLine !== '' && exit.code === 0) this.#read('\n');
    const { code, hasReadNothing: isUnread } = exit;
    // A handler may retire after some messages or an idle time, as PHP workers do. Its successor gets the message.
    // One that exits 0 may have read the line only into a buffer.
    const hasRetired = this.#everAnswered
      ? isUnread || (!this.#fault && (code === 0 || this.#strayed))
      : isUnread && !this.#fault && code === 0 && this.#startedIdle;
    if (hasRetired) return void this.#finish(null);
    const { lastErrors, stack } = this.#child;
    const error =
      code === 0 && isUnread ? [NEVER_READ, lastErrors].filter(Boolean).join(': ') : crashCause(exit, lastErrors);
    this.#finish({ ...(this.#fault ?? { kind: 'error', error, stack }), ...(isUnread && UNREAD) });
  }

  /** With no answer, the message goes back to the front of its queue. */
  #finish(answer: Answer | null): void {
    const asked = this.#asked;
    this.#asked = null;
    clearTimeout(this.#timer);
    if (answer) asked?.settle(asked.delivery, answer);
    asked?.finish();
  }
}

/** The ticket serves as the ref: a consumer never uses one twice. */
function lineOf({ envelope: { text, fields }, ticket }: Delivery): string {
  const withRef = 'ref' in fields ? editEnvelope(text, { ref: ticket }) : null;
  return withRef ? `${oneLine(withRef)}\n` : `{"ref":"${ticket}",${oneLine(text.slice(text.indexOf('{') + 1))}\n`;
}
