import type { Answer } from '../consumer/runner.ts';
import { membersOf } from '../json.ts';

/** A line from a `lines` handler. Null if it is none of the four answers. */
export function parseAnswer(line: string): Answer | null {
  let fields: Record<string, unknown>;
  try {
    fields = Object(JSON.parse(line));
  } catch {
    return null;
  }
  // A handler may write all its fields every time, so null and false mean "not this one".
  const given = (value: unknown): boolean => value !== undefined && value !== null && value !== false;
  if (given(fields.discard)) return { kind: 'discard', error: textOf(fields.discard) };
  if (given(fields.error)) return { kind: 'error', error: textOf(fields.error) };
  if (fields.not_yet === true) return { kind: 'not_yet' };
  return 'result' in fields ? { kind: 'done', resultJson: () => membersOf(line).get('result') ?? 'null' } : null;
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}
