import { parseLabel, SUPERVISOR_LABEL } from '../../core/spec.ts';
import type { Source } from './source.ts';

export interface Line {
  /** As stored, one character a byte, without the newline. */
  readonly bytes: string;
  /** Where the worker's own text begins: 0 in a line without a stamp. */
  readonly textAt: number;
  readonly label: string;
  readonly isWanted: boolean;
  /** Milliseconds since 1970. For a line without a stamp it is a guess, good only for merging. */
  readonly timeMs: number;
}

/** `guessMs` is the time to give a line that has none. */
export type LineParser = (bytes: string, guessMs: number) => Line;

type Origin = Pick<Line, 'label' | 'isWanted'>;

const STAMP = new RegExp(
  String.raw`^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\.(\d{3})Z ([^ ]{1,255}\.\d{1,9}|${SUPERVISOR_LABEL}) `,
);
const MOST_REMEMBERED_LABELS = 20_000;

export function lineParser(source: Source): LineParser {
  const [parse, { matches }] = [stampParser(source), source];
  if (!matches) return parse;
  return (bytes, guessMs) => {
    const line = parse(bytes, guessMs);
    return line.isWanted && !matches(textOf(line)) ? { ...line, isWanted: false } : line;
  };
}

function stampParser({ stamps, writers, bareLabel, wants }: Source): LineParser {
  // Decoding a label or a date costs more than all the rest, and both repeat.
  const origins = new Map<string, Origin | null>();
  let second = { text: '', ms: 0 };

  const originOf = (labelBytes: string): Origin | null => {
    const known = origins.get(labelBytes);
    if (known !== undefined) return known;
    const copy = Buffer.from(labelBytes, 'latin1');
    const label = copy.toString();
    // A worker that stamps its own lines may well write something that looks like ours.
    const origin = stamps === 'all' || writers.has(parseLabel(label).name) ? { label, isWanted: wants(label) } : null;
    // The key is a copy, since a slice would keep its whole block in memory.
    if (origins.size < MOST_REMEMBERED_LABELS) origins.set(copy.toString('latin1'), origin);
    return origin;
  };

  return (bytes, guessMs) => {
    const match = STAMP.exec(bytes);
    const origin = match && originOf(match[3] ?? '');
    if (origin && match[1] !== second.text) second = { text: match[1] ?? '', ms: Date.parse(`${match[1]}Z`) };
    if (!origin || Number.isNaN(second.ms))
      return { bytes, textAt: 0, label: bareLabel ?? '', isWanted: bareLabel !== null, timeMs: guessMs };
    const { label, isWanted } = origin;
    return { bytes, textAt: match[0].length, label, isWanted, timeMs: second.ms + Number(match[2]) };
  };
}

/** The worker's own text, or the first bytes of it. */
export function textOf({ bytes, textAt }: Line, mostBytes = bytes.length): string {
  const text = bytes.slice(textAt, textAt + mostBytes);
  return /[\x80-\xff]/.test(text) ? Buffer.from(text, 'latin1').toString() : text;
}
