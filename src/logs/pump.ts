import { monotonicMs } from '../os/clock.ts';
import type { Fifo } from '../os/fifo.ts';
import { type Readability, watchReadable } from '../os/libc.ts';

const NEWLINE = Buffer.from('\n');
const NOTHING: Buffer = Buffer.alloc(0);
/** An unfinished line stays in the pipe while it is this short. A longer one could fill the pipe. */
const MOST_LEFT_BYTES = 4096;
const MOST_LINE_BYTES = 2 ** 20;
const UNFINISHED_MS = 1000;
const BACKED_UP_MS = 5;
/** More than a pipe holds: a child that was left running may write for ever. */
const MOST_DRAIN_ROUNDS = 64;

/**
 * Moves whole lines out of a FIFO. They leave the pipe only after they were delivered, so a
 * supervisor that is killed at any moment loses none.
 */
export class Pump {
  private readonly readability: Readability;
  /** The start of a long line. */
  private carried = NOTHING;
  private unfinishedSince: number | null = null;
  private timer: NodeJS.Timeout | undefined;
  private paused = false;

  constructor(
    readonly fifo: Fifo,
    /** The buffer is valid only during the call. `isCut`: its last newline is ours, not the writer's. */
    private readonly deliver: (lines: Buffer, isCut: boolean) => void,
    /** While it is true, output stays in the pipe, so that the writer waits. */
    private readonly isBackedUp: () => boolean,
  ) {
    this.readability = watchReadable(fifo.fd, () => this.pump());
  }

  /** Delivers all that is there, ending an unfinished line. */
  drain(): void {
    for (let round = 0; round < MOST_DRAIN_ROUNDS && this.take(true) === 'taken'; round += 1);
    this.flushCarried();
    this.waitFor('data');
  }

  flushCarried(): void {
    this.endLine(this.carried.length);
  }

  close(): void {
    clearTimeout(this.timer);
    this.readability.close();
    this.fifo.close();
  }

  private pump(): void {
    if (this.isBackedUp()) {
      this.setPaused(true);
      this.timer = setTimeout(() => this.pump(), BACKED_UP_MS);
      return;
    }
    const overdue = this.unfinishedSince !== null && monotonicMs() - this.unfinishedSince >= UNFINISHED_MS;
    const result = this.take(overdue);
    if (overdue && this.unfinishedSince !== null) this.endLine(wholeCharacters(this.carried));
    this.waitFor(result === 'left' ? 'newline' : 'data');
  }

  private take(evenShort: boolean): 'taken' | 'left' | 'empty' {
    const data = this.fifo.peek();
    if (data.length === 0) return 'empty';
    const end = data.lastIndexOf(10) + 1;
    if (end > 0) {
      this.deliver(
        this.carried.length > 0 ? Buffer.concat([this.carried, data.subarray(0, end)]) : data.subarray(0, end),
        false,
      );
      this.fifo.skip(end);
      this.carried = NOTHING;
      this.unfinishedSince = null;
      return 'taken';
    }
    this.unfinishedSince ??= monotonicMs();
    if (data.length < MOST_LEFT_BYTES && !evenShort) return 'left';
    this.carried = Buffer.concat([this.carried, data]);
    this.fifo.skip(data.length);
    if (this.carried.length >= MOST_LINE_BYTES) this.endLine(wholeCharacters(this.carried));
    return 'taken';
  }

  private endLine(length: number): void {
    if (length > 0) this.deliver(Buffer.concat([this.carried.subarray(0, length), NEWLINE]), true);
    this.carried = Buffer.from(this.carried.subarray(length));
    this.unfinishedSince = null;
  }

  /** A pipe with an unfinished line is always readable, so it is looked at by timer, ever less often. */
  private waitFor(what: 'data' | 'newline'): void {
    const pause = what === 'newline';
    this.setPaused(pause);
    if (this.unfinishedSince === null) return;
    const waitedMs = monotonicMs() - this.unfinishedSince;
    this.timer = setTimeout(() => this.pump(), pause ? Math.min(waitedMs, 50) : UNFINISHED_MS - waitedMs);
  }

  private setPaused(pause: boolean): void {
    if (pause && !this.paused) this.readability.pause();
    if (!pause && this.paused) this.readability.resume();
    this.paused = pause;
    clearTimeout(this.timer);
  }
}

/** The length without a UTF-8 character that is cut off at the end. */
function wholeCharacters(bytes: Buffer): number {
  for (let back = 1; back <= Math.min(3, bytes.length); back += 1) {
    const byte = bytes[bytes.length - back] ?? 0;
    if (byte < 0x80) break;
    if (byte >= 0xc0) return Math.clz32(~(byte << 24)) > back ? bytes.length - back : bytes.length;
  }
  return bytes.length;
}
