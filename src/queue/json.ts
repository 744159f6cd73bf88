import { randomUUID } from 'node:crypto';
import { attempt } from '../core/failure.ts';

// JSON that keeps what `JSON.parse` and `JSON.stringify` would change: 9007199254740993, `1.0`, a producer's escapes.

const LONG_NUMBER = /\d{16}/;

/** Like `JSON.parse`, but an integer that a number cannot hold exactly becomes a bigint. */
export function parseExact(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!LONG_NUMBER.test(text)) return value;
  const marker = randomUUID();
  const marked = replaceTokens(text, /"|-?\d[\d.eE+-]*/g, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${marker}${token}"` : token,
  );
  if (marked.length === text.length) return value;
  return JSON.parse(marked, (_key, item: unknown) =>
    typeof item === 'string' && item.startsWith(marker) ? BigInt(item.slice(marker.length)) : item,
  );
}

/**
 * Like `JSON.stringify`, but what `parseExact` reads back is what was given: a bigint is written as an integer, and a
 * number beyond 2^53 with an exponent. It throws for what JSON would turn into `null` or `{}`.
 */
export function stringifyExact(value: unknown): string {
  let marker = '';
  const text: string | undefined = JSON.stringify(value, (_key, item: unknown) => {
    const token = exactToken(item);
    if (token === null) return item;
    marker ||= randomUUID();
    return marker + token;
  });
  return (marker ? text?.replace(new RegExp(`"${marker}([^"]+)"`, 'g'), '$1') : text) ?? 'null';
}

function exactToken(item: unknown): string | null {
  if (typeof item === 'bigint') return String(item);
  if (item instanceof Map || item instanceof Set) throw new TypeError(`JSON cannot hold a ${item.constructor.name}`);
  if (typeof item !== 'number') return null;
  if (!Number.isFinite(item)) throw new TypeError(`JSON cannot hold ${item}`);
  if (Object.is(item, -0)) return '-0.0';
  return Math.abs(item) > Number.MAX_SAFE_INTEGER ? item.toExponential() : null;
}

/** Replaces what `tokens` matches outside strings. It must also match a quote. */
function replaceTokens(text: string, tokens: RegExp, replacement: (token: string) => string): string {
  let replaced = '';
  let copied = 0;
  for (const [token, at] of outsideStrings(text, tokens)) {
    replaced += text.slice(copied, at) + replacement(token);
    copied = at + token.length;
  }
  return replaced + text.slice(copied);
}

/** The members of a valid JSON object, each value as it was written. */
export function membersOf(objectText: string): Map<string, string> {
  const members = new Map<string, string>();
  let depth = 0;
  let start = 0;
  let key: string | null = null;
  for (const [token, at] of outsideStrings(objectText, /["{}[\]:,]/g)) {
    if (token === '{' || token === '[') {
      if (depth++ === 0) start = at + 1;
      continue;
    }
    if (depth === 1) {
      const part = objectText.slice(start, at).trim();
      if (key !== null) members.set(key, part);
      key = token === ':' ? JSON.parse(part) : null;
      start = at + 1;
    }
    if (token === '}' || token === ']') depth--;
  }
  return members;
}

export function objectOf(members: Iterable<readonly [string, string]>): string {
  return `{${Array.from(members, ([key, value]) => `${JSON.stringify(key)}:${value}`).join(',')}}`;
}

/** In valid JSON, line breaks and tabs are only ever spacing. */
export function oneLine(json: string): string {
  return json.replace(/[\r\n\t]\s*/g, ' ');
}

/** Python writes NaN and Infinity, though they are not JSON. */
export function withoutNonFinite(text: string): string {
  return replaceTokens(text, /"|-?Infinity|NaN/g, () => 'null');
}

export function isJson(text: string): boolean {
  return attempt(() => JSON.parse(text)) !== undefined;
}

// Strings are skipped by hand: a pattern for them overflows on megabytes of escapes. `tokens` must match a quote.
function* outsideStrings(text: string, tokens: RegExp): Generator<[string, number]> {
  for (let match = tokens.exec(text); match; match = tokens.exec(text)) {
    if (match[0] === '"') tokens.lastIndex = endOfString(text, match.index);
    else yield [match[0], match.index];
  }
}

function endOfString(text: string, opening: number): number {
  let at = opening + 1;
  while (at < text.length && text[at] !== '"') at += text[at] === '\\' ? 2 : 1;
  return at + 1;
}
