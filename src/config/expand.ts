import type { Path, Report } from './problems.ts';
import { NOT_UNICODE } from './source.ts';
import { isMapping } from './values.ts';

export type Lookup = (name: string) => string | undefined;

// A reference that is never closed is matched too, or each one would be searched to the end of the text.
const REFERENCE = /\$\$|\$\{(?:([A-Za-z_]\w*)(?::-([^}]*))?(\})?)?/g;

/** Fills in `${VAR}` and `${VAR:-default}` throughout a tree of values, and drops keys that have no value. */
export function expand(value: unknown, lookup: Lookup, report: Report, path: Path = []): unknown {
  if (typeof value === 'string') return expandText(value, lookup, report, path);
  if (Array.isArray(value)) return value.map((item, index) => expand(item ?? '', lookup, report, [...path, index]));
  if (!isMapping(value)) return value;
  const isEnv = path.at(-1) === 'env';
  const entries = Object.entries(value).filter(([key, item]) => isEnv || !(isBlank(item) || key.startsWith('x-')));
  return Object.fromEntries(entries.map(([key, item]) => [key, expand(item ?? '', lookup, report, [...path, key])]));
}

export function isBlank(value: unknown): boolean {
  return value === undefined || value === null || value === '';
}

function expandText(text: string, lookup: Lookup, report: Report, path: Path): string {
  if (text.includes(NOT_UNICODE.mark)) report(path, NOT_UNICODE.message);
  if (text.includes('\0')) report(path, 'a value cannot hold a NUL character');
  // In a command line the shell expands variables, so that no value is ever read as shell text.
  if (path.at(-1) === 'command' && path.at(-2) !== 'env') return text;
  return text.replace(REFERENCE, (reference, name?: string, fallback?: string, end?: string) => {
    if (reference === '$$') return '$';
    if (name === undefined || end === undefined) {
      report(path, 'write a variable as ${NAME} or ${NAME:-default}, and a plain dollar as $$');
      return reference;
    }
    const value = fallback === undefined ? lookup(name) : lookup(name) || fallback;
    if (value === undefined) report(path, `the variable ${name} is not set. Set it, or write \${${name}:-default}.`);
    return value ?? reference;
  });
}
