import { BEAT_MS, waitsForBeat } from '../core/log-pace.ts';
import { monotonicMs } from '../os/clock.ts';
import type { Fifo } from '../os/fifo.ts';
import { type Readability, watchReadable } from '../os/libc.ts';
import type { LineStart } from './line-start.ts';

const NEWLINE = Buffer.from('\n');
/** An unfinished line stays in the pipe while it is this short. A longer one could fill the pipe. */
const MOST_LEFT_BYTES = 4096;
const MOST_LINE_BYTES = 2 ** 20;
const UNFINISHED_MS = 1000;
const BACKED_UP_MS = 5;
/** More than a pipe holds: a child that was left running may write for ever. */
const MOST_DRAIN_ROUNDS = 64;

/** What a pump waits for. `room` is at whoever takes the lines. */
type Next = 'data' | 'newline' | 'beat' | 'room';

/**
 * Moves whole lines out of a FIFO. They leave the pipe only after they were delivered, so a
 * supervisor that is killed at any moment loses none.
 */
export class Pump {
  private readonly readability: Readability;
  private unfinishedSince: number | null;
  private leftBytes = 0;
  private timer: NodeJS.Timeout | undefined;
  private awaited: Next = 'data';
  private traffic = { since: 0, reads: 0, bytes: 0 };

  constructor(
    readonly fifo: Fifo,
    private readonly carried: LineStart,
    /** The buffer is valid only during the call. `isCut`: its last newline is ours, not the writer's. */
    private readonly deliver: (lines: Buffer, isCut: boolean) => void,
    /** While it is true, output stays in the pipe, so that the writer waits. */
    private readonly isBackedUp: () => boolean,
    /** An unfinished line has grown. */
    private readonly heard: () => void,
  ) {
    this.readability = watchReadable(fifo.fd, this.pump);
    this.unfinishedSince = carried.bytes.length > 0 ? monotonicMs() : null;
    this.waitFor('data');
  }

  /** Delivers all that is there, ending an unfinished line. */
  drain(): void {
    for (let round = 0; round < MOST_DRAIN_ROUNDS && this.take(true) === 'taken'; round += 1);
    this.endLine(this.carried.bytes.length);
    this.waitFor('data');
  }

  close(): void {
    clearTimeout(this.timer);
    this.carried.drop(this.carried.bytes.length);
    this.readability.close();
    this.fifo.close();
  }

  private readonly pump = (): void => {
    let next: Next = 'data';
    try {
      next = this.read();
    } finally {
      this.waitFor(next);
    }
  };

  private read(): Next {
    if (this.isBackedUp()) return 'room';
    const now = monotonicMs();
    const overdue = this.unfinishedSince !== null && now - this.unfinishedSince >= UNFINISHED_MS;
    const result = this.take(overdue);
    if (overdue && this.unfinishedSince !== null) this.endLine(wholeCharacters(this.carried.bytes));
    if (result === 'left') return 'newline';
    return this.isChatty(now) ? 'beat' : 'data';
  }

  /** It is judged once a beat, so that the first small reads of a flood do not pass for chatter. */
  private isChatty(now: number): boolean {
    const { traffic } = this;
    const hasWaited = this.awaited === 'beat';
    if (!hasWaited && now - traffic.since < BEAT_MS) return false;
    this.traffic = { since: now, reads: 0, bytes: 0 };
    const isRecent = hasWaited || now - traffic.since < 2 * BEAT_MS;
    return isRecent && waitsForBeat(hasWaited, traffic, this.fifo.capacityBytes);
  }

  private take(evenShort: boolean): 'taken' | 'left' | 'empty' {
    const { bytes: start } = this.carried;
    const data = this.fifo.peek(Math.max(1, MOST_LINE_BYTES - start.length));
    if (data.length === 0) return 'empty';
    this.traffic.reads += 1;
    this.traffic.bytes += data.length;
    const end = data.lastIndexOf(10) + 1;
    const hasGrown = data.length > this.leftBytes;
    this.leftBytes = 0;
    if (end > 0) {
      this.deliver(start.length > 0 ? Buffer.concat([start, data.subarray(0, end)]) : data.subarray(0, end), false);
      this.carried.drop(start.length);
      this.fifo.skip(end);
      this.unfinishedSince = null;
      return 'taken';
    }
    this.unfinishedSince ??= monotonicMs();
    if (hasGrown) this.heard();
    if (data.length < MOST_LEFT_BYTES && !evenShort) {
      this.leftBytes = data.length;
      return 'left';
    }
    this.carried.takeFrom(this.fifo, data);
    if (this.carried.bytes.length >= MOST_LINE_BYTES) this.endLine(wholeCharacters(this.carried.bytes));
    return 'taken';
  }

  private endLine(length: number): void {
    if (length > 0) this.deliver(Buffer.concat([this.carried.bytes.subarray(0, length), NEWLINE]), true);
    this.carried.drop(length);
    this.unfinishedSince = null;
  }

  private waitFor(next: Next): void {
    if (next !== 'data' && this.awaited === 'data') this.readability.pause();
    if (next === 'data' && this.awaited !== 'data') this.readability.resume();
    this.awaited = next;
    clearTimeout(this.timer);
    const delayMs = this.delayMs(monotonicMs());
    if (delayMs !== null) this.timer = setTimeout(this.pump, delayMs);
  }

  private delayMs(now: number): number | null {
    const unfinishedMs = now - (this.unfinishedSince ?? now);
    switch (this.awaited) {
      case 'room':
        return BACKED_UP_MS;
      case 'beat':
        // All pipes share the same beat, and so one wake-up. A timer may fire a little before its beat.
        return Math.round(now / BEAT_MS + 1) * BEAT_MS - now;
      case 'newline':
        // A pipe with an unfinished line is always readable, so it is looked at by timer, ever less often.
        return Math.min(unfinishedMs, 50);
      case 'data':
        return this.unfinishedSince === null ? null : UNFINISHED_MS - unfinishedMs;
    }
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
