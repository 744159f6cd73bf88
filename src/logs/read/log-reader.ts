import { blocksBackward, blocksForward, nextLineStart } from './blocks.ts';
import { type Line, type LineParser, lineParser } from './line.ts';
import { closeAll, measure, openNewer, type Segment } from './segments.ts';
import type { Source } from './source.ts';

/** Where a line begins. */
export interface LineStart {
  readonly reader: LogReader;
  readonly segment: Segment;
  readonly offset: number;
  readonly timeMs: number;
}

/** A position in one log, which only moves forward and holds across rotation. */
export class LogReader {
  /** Oldest first. */
  private segments: Segment[] = [];
  private parse: LineParser;
  private lastTimeMs = 0;

  constructor(private source: Source) {
    this.parse = lineParser(source);
  }

  redefine(source: Source): void {
    this.source = source;
    this.parse = lineParser(source);
  }

  /** Takes in what has been written since the last call. */
  refresh(): { mayHaveGap: boolean } {
    const { newer, mayHaveGap } = openNewer(this.source.path, this.segments.at(-1));
    // Measured after the newer ones, so a file whose successor has lines has its final size.
    for (const segment of this.segments.toReversed()) measure(segment);
    this.segments.push(...newer);
    // Files that were skipped to their end never come to `read`.
    this.closeFullyRead();
    return { mayHaveGap };
  }

  get hasUnread(): boolean {
    return this.segments.some(({ start, end }) => start < end);
  }

  /** The wanted lines that are unread. It must be run to its end. */
  *read(): Generator<Line> {
    const isBare = this.source.stamps === 'none';
    for (const segment of this.segments) {
      for (const { text, end } of blocksForward(segment.fd, segment.start, segment.end, this.isFinished(segment))) {
        segment.start = end;
        for (const bytes of text.split('\n')) {
          const line = this.parse(bytes, isBare ? segment.modifiedMs : this.lastTimeMs);
          this.lastTimeMs = line.timeMs;
          if (line.isWanted) yield line;
        }
      }
    }
    this.closeFullyRead();
  }

  /** Where those lines begin, the last one first. */
  *lineStartsBackward(): Generator<LineStart> {
    for (const segment of this.segments.toReversed()) {
      let timeMs = segment.modifiedMs;
      for (const { text, start } of blocksBackward(segment.fd, segment.start, segment.end, this.isFinished(segment))) {
        let offset = start + text.length + 1;
        for (const bytes of text.split('\n').reverse()) {
          const line = this.parse(bytes, timeMs);
          timeMs = line.timeMs;
          offset -= bytes.length + 1;
          if (line.isWanted) yield { reader: this, segment, offset, timeMs };
        }
      }
    }
  }

  skipTo({ segment, offset }: Pick<LineStart, 'segment' | 'offset'>): void {
    for (const earlier of this.segments.slice(0, this.segments.indexOf(segment))) earlier.start = earlier.end;
    segment.start = offset;
  }

  skipAll(): void {
    for (const segment of this.segments) this.skipRestOf(segment);
  }

  skipBefore(sinceMs: number): void {
    for (const segment of this.segments) {
      const isStale = segment.modifiedMs < sinceMs;
      const byFile = isStale ? segment.end : segment.start;
      const offset = this.source.stamps === 'none' ? byFile : seekTime(segment, sinceMs, this.parse);
      if (offset === segment.end) this.skipRestOf(segment);
      else segment.start = offset;
    }
  }

  skipAllButBytes(mostBytes: number): void {
    let room = mostBytes;
    for (const segment of this.segments.toReversed()) {
      const { fd, start, end } = segment;
      if (end - start > room) {
        this.skipTo({ segment, offset: nextLineStart(fd, end - room, end) });
        return;
      }
      room -= end - start;
    }
  }

  close(): void {
    closeAll(this.segments.splice(0));
  }

  /** A file that is rotated out keeps its disk space for as long as it is held open. */
  private closeFullyRead(): void {
    const firstNeeded = this.segments.findIndex((segment) => segment.start < segment.end || !this.isFinished(segment));
    closeAll(this.segments.splice(0, firstNeeded));
  }

  /** Stops short of a line that is half written. */
  private skipRestOf(segment: Segment): void {
    const [last] = blocksBackward(segment.fd, segment.start, segment.end, this.isFinished(segment));
    segment.start = last?.end ?? segment.start;
  }

  /** After logrotate has made an empty successor, the supervisor writes on to the old file for a moment. */
  private isFinished(segment: Segment): boolean {
    return this.segments.indexOf(segment) < this.segments.findLastIndex(({ end }) => end > 0);
  }
}

/** Below this, reading on is quicker than halving. */
const NEAR_BYTES = 2048;

/** Where the lines from `sinceMs` on begin, by bisection. A line without a stamp goes with the one before it. */
function seekTime({ fd, start, end, modifiedMs }: Segment, sinceMs: number, parse: LineParser): number {
  function* stamps(from: number, to: number): Generator<{ offset: number; timeMs: number }, undefined> {
    for (const block of blocksForward(fd, from, end, false)) {
      let offset = block.start;
      for (const bytes of block.text.split('\n')) {
        if (offset >= to) return;
        const { textAt, timeMs } = parse(bytes, 0);
        if (textAt > 0) yield { offset, timeMs };
        offset += bytes.length + 1;
      }
    }
  }

  let [low, high] = [start, end];
  while (high - low > NEAR_BYTES) {
    const middle = Math.floor((low + high) / 2);
    const probe = stamps(nextLineStart(fd, middle, end), high).next().value;
    if (probe && probe.timeMs < sinceMs) low = probe.offset;
    else high = middle;
  }
  let hasOlder = false;
  for (const { offset, timeMs } of stamps(low, end)) {
    if (timeMs >= sinceMs) return offset;
    hasOlder = true;
  }
  // Without any stamp, all that is known is when the file was last written.
  return hasOlder || modifiedMs < sinceMs ? end : start;
}
