import { readSync } from 'node:fs';

/** The first read is small: with a thousand logs, most contribute a single line. */
const FIRST_BYTES = 1024;
/** Reads grow only to this, as a merge holds one block of every log in memory. */
const USUAL_BYTES = 8 * 1024;
/** The supervisor writes no line this long. Another program's is cut, which bounds our memory. */
const MOST_BYTES = 4 * 2 ** 20;
const NEWLINE = 10;

const buffer = Buffer.allocUnsafe(MOST_BYTES);

/** Whole lines, one character a byte, without the last newline. */
export interface Block {
  readonly text: string;
  readonly start: number;
  readonly end: number;
}

/** What follows the last newline may be half written, and is left unless the file `isFinished`. */
export function* blocksForward(fd: number, start: number, end: number, isFinished: boolean): Generator<Block> {
  for (let at = start, size = FIRST_BYTES; at < end; ) {
    const data = read(fd, at, Math.min(size, end - at));
    const isLast = data.length < size || at + size === end;
    const newline = data.lastIndexOf(NEWLINE);
    if (newline < 0 && size < MOST_BYTES) {
      if (isLast && (!isFinished || data.length === 0)) return;
      if (!isLast) {
        size = Math.min(size * 4, MOST_BYTES);
        continue;
      }
    }
    if (data.length === 0) return;
    const next = at + (newline < 0 ? data.length : newline + 1);
    yield { text: data.toString('latin1', 0, newline < 0 ? data.length : newline), start: at, end: next };
    at = next;
    size = Math.min(size * 2, USUAL_BYTES);
  }
}

/** The same lines, last block first. */
export function* blocksBackward(fd: number, start: number, end: number, isFinished: boolean): Generator<Block> {
  for (let at = end, size = FIRST_BYTES; at > start; ) {
    const from = Math.max(start, at - size);
    const data = read(fd, from, at - from);
    if (data.length < at - from) return;
    const textEnd = data.at(-1) === NEWLINE ? data.length - 1 : data.length;
    const first = from === start ? 0 : data.subarray(0, textEnd).indexOf(NEWLINE) + 1;
    if (first === 0 && from > start && size < MOST_BYTES) {
      size = Math.min(size * 4, MOST_BYTES);
      continue;
    }
    if (at === end && textEnd === data.length && !isFinished) {
      at = from + data.lastIndexOf(NEWLINE) + 1;
      continue;
    }
    yield { text: data.toString('latin1', first, textEnd), start: from + first, end: at };
    at = from + first;
    size = Math.min(size * 2, USUAL_BYTES);
  }
}

/** Where the first line at or after `offset` begins. The offset must be above 0. */
export function nextLineStart(fd: number, offset: number, end: number): number {
  const [block] = blocksForward(fd, offset - 1, end, false);
  if (!block) return end;
  const newline = block.text.indexOf('\n');
  return newline < 0 ? block.end : block.start + newline + 1;
}

/** Valid until the next call. */
function read(fd: number, position: number, length: number): Buffer {
  return buffer.subarray(0, readSync(fd, buffer, 0, length, position));
}
