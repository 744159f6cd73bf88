import { inspect } from 'node:util';
import { EXIT, Failure } from '../core/failure.ts';
import { parseDuration, parseSize } from '../core/units.ts';

// Checks of what callers pass to the library and the commands. Amounts need a unit, as in supervisor.yaml: a bare
// delay means seconds to a PHP programmer and milliseconds to a JavaScript one.

export function durationMs(name: string, value: unknown): number {
  const ms = value === 0 ? 0 : typeof value === 'string' ? parseDuration(value) : undefined;
  return ms ?? refuse(name, value, 'a duration with a unit, such as 500ms, 10s or 1h30m');
}

export function positiveDurationMs(name: string, value: unknown): number {
  return durationMs(name, value) || refuse(name, value, 'longer than 0');
}

export function sizeBytes(name: string, value: unknown): number {
  return (typeof value === 'string' && parseSize(value)) || refuse(name, value, 'a size with a unit, such as 128MB');
}

export function wholeNumber(name: string, value: unknown, least: number, most?: number): number {
  const valid = typeof value === 'number' && Number.isSafeInteger(value) && value >= least && value <= (most ?? value);
  return valid
    ? value
    : refuse(name, value, `a whole number, ${least} ${most === undefined ? 'or more' : `to ${most}`}`);
}

export function nonEmptyText(name: string, value: unknown): string {
  if (typeof value !== 'string' || value === '') refuse(name, value, 'a string that is not empty');
  // Redis's scripts refuse JSON with half of a surrogate pair, and would not see a unique key at all.
  return /\p{Cs}/u.test(value) ? refuse(name, value, 'a string of whole characters') : value;
}

export function requireFunction(name: string, value: unknown): void {
  if (typeof value !== 'function') refuse(name, value, 'a function');
}

/** A misspelt option would otherwise be ignored in silence. */
export function requireKnownOptions(options: object, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null) {
    throw new Failure(`The options must be an object, with any of: ${known.join(', ')}.`, EXIT.usage);
  }
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown) throw new Failure(`There is no option "${unknown}". The options are: ${known.join(', ')}.`, EXIT.usage);
}

export function refuse(name: string, value: unknown, expected: string): never {
  throw new Failure(`${name} must be ${expected}, not ${inspect(value)}.`, EXIT.usage);
}
