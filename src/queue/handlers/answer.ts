import { isUtf8 } from 'node:buffer';
import { attempt } from '../../core/failure.ts';
import { type Answer, doneWithoutResult } from '../consumer/runner.ts';
import { scalarText } from '../envelope.ts';
import { membersOf, withoutNonFinite } from '../json.ts';
import { decodeOutput } from '../printable.ts';

type Field = 'ref' | 'result' | 'error' | 'discard' | 'notyet';
const FIELDS: ReadonlySet<string> = new Set<Field>(['ref', 'result', 'error', 'discard', 'notyet']);

export interface LineAnswer {
  /** Empty if it has none. */
  readonly ref: string;
  /** Null if it is none of the four. */
  readonly answer: Answer | null;
}

/** A line from a `lines` handler, each character a byte. */
export function parseAnswer(bytes: string): LineAnswer {
  const buffer = /[\x80-\xff]/.test(bytes) ? Buffer.from(bytes, 'latin1') : null;
  const line = buffer ? decodeOutput(buffer, '\\\\x').trim() : bytes;
  let fault = buffer && !isUtf8(buffer) ? 'it is not UTF-8' : null;
  let object = parse(line);
  if (!object) {
    object = parse(withoutNonFinite(line));
    fault = 'it has NaN or Infinity';
  }

  // The usual answer, without the work below.
  if (typeof object?.ref === 'string' && !fault && 'result' in object && Object.keys(object).length === 2) {
    return { ref: object.ref, answer: { kind: 'done', resultJson: () => membersOf(line).get('result') ?? 'null' } };
  }

  // Go and C# capitalise names, and Java joins words.
  const fields: Partial<Record<Field, unknown>> = {};
  let resultKey: string | undefined;
  let hasOthers = false;
  let stack: string | undefined;
  for (const key in object) {
    const name = FIELDS.has(key) ? key : key.toLowerCase().replace(/[_-]/g, '');
    if (FIELDS.has(name)) fields[name as Field] = object[key];
    else hasOthers = true;
    if (name === 'result') resultKey = key;
    if (name === 'stack' && isSet(object[key])) stack = textOf(object[key]);
  }
  const ref = scalarText(fields.ref);

  // A record type writes all its fields every time, the unused ones with their zero values.
  if (isSet(fields.discard)) return { ref, answer: { kind: 'discard', error: textOf(fields.discard), stack } };
  if (isSet(fields.error)) return { ref, answer: { kind: 'error', error: textOf(fields.error), stack } };
  if (isSet(fields.notyet)) return { ref, answer: { kind: 'not_yet' } };
  if (resultKey !== undefined) {
    const resultJson = (): string => membersOf(line).get(resultKey) ?? 'null';
    return { ref, answer: fault ? doneWithoutResult(`${fault}: ${line}`) : { kind: 'done', resultJson } };
  }
  // With no result beside it, an empty text is that of an exception without a message.
  if (fields.error === '') return { ref, answer: { kind: 'error', error: 'the handler gave no reason', stack } };
  if (fields.discard === '') return { ref, answer: { kind: 'discard', error: 'the handler gave no reason', stack } };
  // Many serialisers leave out a result that is null.
  return { ref, answer: ref === '' || hasOthers ? null : { kind: 'done', resultJson: () => 'null' } };
}

function parse(line: string): Record<string, unknown> | undefined {
  return attempt(() => Object(JSON.parse(line)));
}

/** `{}` is set: that is how JavaScript and Go serialise an error. */
function isSet(value: unknown): boolean {
  return Array.isArray(value) ? value.length > 0 : Boolean(value);
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}
