import { write } from 'node:fs';
import { isatty } from 'node:tty';
import { codeOf } from '../core/failure.ts';
import { SUPERVISOR_LABEL } from '../core/spec.ts';
import { plainText } from '../core/text.ts';
import type { Screen } from '../daemon/journal.ts';
import { paint } from './print.ts';
import { labelColumn } from './render/label.ts';
import { formatMoment } from './render/time.ts';

const MOST_QUEUED_BYTES = 8 * 2 ** 20;
const RETRY_MS = 20;

/**
 * The stdout of a supervisor in the foreground. `process.stdout` blocks, so this writes from
 * Node's thread pool; when the reader falls far behind, lines are left to the log files.
 */
export class StdoutScreen implements Screen {
  private readonly isTerminal = isatty(1);
  private queue: Buffer[] = [];
  private queuedBytes = 0;
  private skippedBytes = 0;
  private state: 'held' | 'idle' | 'writing' | 'closed' = 'held';
  private onFlushed = (): void => {};

  constructor(private readonly labelWidth: number) {}

  get isBusy(): boolean {
    return this.state === 'writing';
  }

  /** Lines are held back until this, so that the heading comes first. */
  open(heading: string): void {
    this.queue.unshift(Buffer.from(heading));
    this.queuedBytes += Buffer.byteLength(heading);
    this.state = 'idle';
    this.writeQueued();
  }

  show(label: string, lines: Buffer): void {
    if (this.state === 'closed') return;
    if (this.queuedBytes > MOST_QUEUED_BYTES) {
      this.skippedBytes += lines.length;
      return;
    }
    const prefix = `${paint.dim(formatMoment(new Date().toISOString()))}${labelColumn(label, this.labelWidth)}`;
    const text = lines.toString('utf8', 0, lines.length - 1);
    const chunk = Buffer.from(
      `${prefix}${(this.isTerminal ? plainText(text) : text).replaceAll('\n', `\n${prefix}`)}\n`,
    );
    this.queue.push(chunk);
    this.queuedBytes += chunk.length;
    if (this.state === 'idle') this.writeQueued();
  }

  flush(): Promise<void> {
    return new Promise((resolve) => {
      this.onFlushed = resolve;
      if (this.state === 'idle' || this.state === 'closed') resolve();
    });
  }

  private writeQueued(): void {
    const data = Buffer.concat(this.queue);
    this.queue = [];
    this.state = 'writing';
    write(1, data, (error, written) => {
      // A full disk may clear; a closed pipe or terminal does not.
      if (error && codeOf(error) !== 'EAGAIN' && codeOf(error) !== 'ENOSPC') this.state = 'closed';
      else this.wrote(data, error ? 0 : written);
      if (this.state !== 'writing') this.onFlushed();
    });
  }

  private wrote(data: Buffer, length: number): void {
    this.queuedBytes -= length;
    if (length < data.length) this.queue.unshift(data.subarray(length));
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
  }
}
