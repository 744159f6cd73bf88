import { lastWords } from '../../core/last-words.ts';
import { hideValues } from '../../core/secrets.ts';
import type { LogSpec } from '../../core/spec.ts';
import { asBytes, stamp } from '../../logs/stamp.ts';
import { Tail } from '../../logs/tail.ts';
import { monotonicMs } from '../../os/clock.ts';
import type { Journal } from '../journal.ts';
import type { Stream } from './pipes.ts';

/** Gets the bytes exactly as the run wrote them. The buffer is valid only during the call. */
export type OutputListener = (bytes: Buffer, stream: Stream) => void;

/** The `run` command that a job's output goes to. */
export interface Follower {
  readonly write: OutputListener;
  readonly wantsStderrApart: boolean;
  isBackedUp(): boolean;
}

const TAIL_BYTES = 24 * 1024;
/** The tail may begin inside a secret, which is then not recognized. The longest PEM keys have 6.5 KB. */
const UNSAFE_START = 8 * 1024;

/** Where one instance's output goes: the log, the screen, and whoever listens. */
export class Output {
  readonly listeners = new Set<OutputListener>();
  follower: Follower | null = null;
  lastAt = 0;
  private readonly labelBytes: string;
  private readonly tail = new Tail(TAIL_BYTES);
  private droppedBytes = 0;

  constructor(
    private readonly journal: Journal,
    private readonly name: string,
    private readonly label: string,
    private readonly onDropped: (bytes: number) => void,
  ) {
    this.labelBytes = asBytes(label);
  }

  get wantsStderrApart(): boolean {
    return Boolean(this.follower?.wantsStderrApart || this.journal.screen?.isRaw);
  }

  beginRun(): void {
    this.tail.clear();
  }

  deliver(lines: Buffer, stream: Stream, isCut: boolean, log: LogSpec): void {
    this.store(lines, (stream === 'stderr' && log.stderrFile) || log.file, log);
    this.journal.screen?.show(this.label, lines, stream);
    const bytes = isCut ? lines.subarray(0, -1) : lines;
    this.follower?.write(bytes, stream);
    for (const listener of this.listeners) listener(bytes, stream);
    this.tail.add(bytes);
    this.hear();
  }

  hear(): void {
    this.lastAt = monotonicMs();
  }

  latestBytes(): Buffer {
    return this.tail.bytes;
  }

  /** These travel to alerts, so secrets that the run has printed are hidden. */
  lastLines(secrets: () => readonly string[]): string[] {
    if (this.tail.bytes.length === 0) return [];
    const text = hideValues(this.latestBytes().toString(), secrets());
    return lastWords(this.tail.bytes.length >= TAIL_BYTES ? text.slice(UNSAFE_START) : text);
  }

  private store(lines: Buffer, path: string, log: LogSpec): void {
    const { journal } = this;
    const file = journal.logs.at(path);
    let dropped = 0;
    const write = (bytes: Buffer): void => {
      dropped += file.write(bytes, log);
    };
    if (log.timestamps) stamp(lines, this.labelBytes, write);
    else write(lines);
    if (dropped > 0) {
      if (this.droppedBytes === 0)
        journal.note(this.name, `dropping output of ${this.label}: cannot write ${path}: ${file.error}`);
      this.droppedBytes += dropped;
      this.onDropped(dropped);
    } else if (this.droppedBytes > 0) {
      const notice = `dropped ${this.droppedBytes} bytes of the log of ${this.label}; logging has resumed`;
      this.droppedBytes = 0;
      if (log.timestamps) stamp(Buffer.from(`[${notice}]\n`), this.labelBytes, write);
      journal.note(this.name, notice);
    }
  }
}
