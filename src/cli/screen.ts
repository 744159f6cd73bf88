import { write } from 'node:fs';
import { isatty } from 'node:tty';
import { formatMoment } from '../client/time.ts';
import { codeOf } from '../core/failure.ts';
import { type Spec, SUPERVISOR_LABEL } from '../core/spec.ts';
import { withoutEscapes } from '../core/text.ts';
import type { Screen } from '../daemon/journal.ts';
import { paint } from './print.ts';
import { labelColumn, widestLabel } from './render/label.ts';
import { terminalLines } from './render/output.ts';

const MOST_QUEUED_BYTES = 8 * 2 ** 20;
const RETRY_MS = 20;
/** Each write that ends shows that the reader is still there. */
const MOST_WRITE_BYTES = 64 * 1024;
const STALLED_MS = 5000;
/** After a start that failed, no heading comes. */
const MOST_HELD_MS = 500;

const [STDOUT, STDERR] = [1, 2];

interface Chunk {
  readonly fd: number;
  readonly bytes: Buffer;
}

/**
 * The output of a supervisor in the foreground. `process.stdout` blocks, so this writes from Node's thread pool; when the
 * reader falls far behind, lines are left to the log files. Stdout and stderr share one queue: they may be one pipe, where
 * two writes at once would mix their lines.
 */
export class StdoutScreen implements Screen {
  private readonly terminals = new Map(
    [STDOUT, STDERR].flatMap((fd) => (isatty(fd) ? [[fd, terminalLines(fd)] as const] : [])),
  );
  private readonly closed = new Set<number>();
  private readonly ownFd: number;
  private readonly labelWidth: number;
  private queue: Chunk[] = [];
  private queuedBytes = 0;
  private skippedBytes = 0;
  private state: 'held' | 'idle' | 'writing' = 'held';
  private onWritten = (): void => {};

  constructor(
    specs: readonly Spec[],
    readonly isRaw = false,
  ) {
    this.labelWidth = Math.max(SUPERVISOR_LABEL.length, widestLabel(specs));
    this.ownFd = isRaw ? STDERR : STDOUT;
  }

  get isBusy(): boolean {
    return this.state === 'writing';
  }

  /** Lines are held back until this, so that the heading comes first. */
  open(heading: string): void {
    const bytes = Buffer.from(this.terminals.has(this.ownFd) ? heading : withoutEscapes(heading));
    this.queue.unshift({ fd: this.ownFd, bytes });
    this.queuedBytes += bytes.length;
    this.writeQueued();
    this.onWritten();
  }

  show(label: string, lines: Buffer, stream: 'stdout' | 'stderr' = 'stdout'): void {
    const fd = label === SUPERVISOR_LABEL || stream === 'stderr' ? this.ownFd : STDOUT;
    if (this.closed.has(fd)) return;
    if (this.queuedBytes > MOST_QUEUED_BYTES) {
      this.skippedBytes += lines.length;
      return;
    }
    const bytes = this.render(fd, label, lines);
    this.queue.push({ fd, bytes });
    this.queuedBytes += bytes.length;
    if (this.state === 'idle') this.writeQueued();
  }

  flush(): Promise<void> {
    return new Promise((resolve) => {
      let timer: NodeJS.Timeout | undefined;
      this.onWritten = () => {
        clearTimeout(timer);
        if (this.state === 'idle') resolve();
        else timer = setTimeout(resolve, this.state === 'held' ? MOST_HELD_MS : STALLED_MS);
      };
      this.onWritten();
    });
  }

  private render(fd: number, label: string, lines: Buffer): Buffer {
    const forTerminal = this.terminals.get(fd);
    const isBare = this.isRaw && label !== SUPERVISOR_LABEL;
    if (isBare && !forTerminal) return Buffer.from(lines);
    const painted = isBare
      ? ''
      : `${paint.dim(formatMoment(new Date().toISOString()))}${labelColumn(label, this.labelWidth)}`;
    const prefix = forTerminal ? painted : withoutEscapes(painted);
    const text = lines.toString('utf8', 0, lines.length - 1);
    const safe = forTerminal ? text.replace(/[^\n]+/g, (line) => forTerminal(label, line)) : text;
    return Buffer.from(`${prefix}${safe.replaceAll('\n', `\n${prefix}`)}\n`);
  }

  private writeQueued(): void {
    const fd = this.queue[0]?.fd ?? STDOUT;
    const taken: Buffer[] = [];
    let length = 0;
    this.queue = this.queue.filter((chunk) => {
      if (chunk.fd !== fd || length >= MOST_WRITE_BYTES) return true;
      length += chunk.bytes.length;
      taken.push(chunk.bytes);
      return false;
    });
    const bytes = Buffer.concat(taken);
    this.state = 'writing';
    write(fd, bytes, 0, Math.min(length, MOST_WRITE_BYTES), null, (error, written) => {
      // A full disk may clear; a closed pipe or terminal does not.
      if (error && codeOf(error) !== 'EAGAIN' && codeOf(error) !== 'ENOSPC') this.closed.add(fd);
      this.wrote({ fd, bytes }, this.closed.has(fd) ? bytes.length : error ? 0 : written);
    });
  }

  private wrote({ fd, bytes }: Chunk, length: number): void {
    this.queuedBytes -= length;
    if (length < bytes.length) this.queue.unshift({ fd, bytes: bytes.subarray(length) });
    const { skippedBytes } = this;
    if (skippedBytes > 0 && this.queuedBytes <= MOST_QUEUED_BYTES) {
      this.skippedBytes = 0;
      this.show(
        SUPERVISOR_LABEL,
        Buffer.from(`stdout was too slow for ${skippedBytes} bytes; they are in the log files\n`),
      );
    }
    if (this.queue.length === 0) this.state = 'idle';
    else if (length === 0) setTimeout(() => this.writeQueued(), RETRY_MS);
    else this.writeQueued();
    if (length > 0 || this.state === 'idle') this.onWritten();
  }
}
