import * as v from 'valibot';
import { messageOf } from '../core/failure.ts';
import { forInstance, INSTANCE_MARK, NO_SIGNAL, withInstanceVariable } from '../core/spec.ts';
import { parseDuration, parseSize } from '../core/units.ts';
import { didYouMean } from './nearest.ts';
import { quoteAll } from './problems.ts';
import { parseSignal } from './signals.ts';

type Schema<Output> = v.GenericSchema<unknown, Output>;

/**
 * A value, which YAML hands over as text. `forEditors` is its JSON Schema, where numbers and
 * booleans are not text.
 */
export function scalar<Output>(
  expected: string,
  parse: (text: string) => Output | undefined,
  forEditors: object = { type: 'string' },
): Schema<Output> {
  return v.pipe(
    v.string(`expected ${expected}`),
    v.metadata({ forEditors }),
    v.rawTransform(({ dataset, addIssue, NEVER }) => {
      const value = parse(dataset.value);
      if (value !== undefined) return value;
      addIssue({ message: `expected ${expected}, but found "${withInstanceVariable(dataset.value)}"` });
      return NEVER;
    }),
  );
}

const ANY_SCALAR = { type: ['string', 'number', 'boolean'] };
const VARIABLE = { type: 'string', pattern: '\\$\\{' };

/** May be empty, and may hold `${WORKER_INSTANCE}`. */
export const word = scalar('text', (text) => text, ANY_SCALAR);
export const text = scalar(
  'text that is the same for every instance',
  (text) => (text === '' || text.includes(INSTANCE_MARK) ? undefined : text),
  ANY_SCALAR,
);

const FLAGS = new Map([
  ['true', true],
  ['yes', true],
  ['on', true],
  ['false', false],
  ['no', false],
  ['off', false],
]);
export const parseFlag = (text: string): boolean | undefined => FLAGS.get(text.toLowerCase());
export const flag = scalar('true or false', parseFlag, { anyOf: [{ type: 'boolean' }, VARIABLE] });

export function parseCount(text: string, least: number): number | undefined {
  return /^\d{1,15}$/.test(text) && Number(text) >= least ? Number(text) : undefined;
}

export function count(least: number, most = Number.MAX_SAFE_INTEGER): Schema<number> {
  const range = most === Number.MAX_SAFE_INTEGER ? `${least} or more` : `${least} to ${most}`;
  const parse = (text: string): number | undefined => (Number(text) > most ? undefined : parseCount(text, least));
  return scalar(`a whole number, ${range}`, parse, { anyOf: [{ type: 'integer', minimum: least }, VARIABLE] });
}

const A_DURATION = 'a duration with its unit, such as 90s or 5m';
const A_SIZE = 'a size with its unit, such as 128MB';

/** A limit that `defaults` set can be lifted again with a word. */
function orNone<Output>(parse: (text: string) => Output | undefined): (text: string) => Output | null | undefined {
  return (text) => (/^(none|never)$/i.test(text) ? null : parse(text));
}

const positiveDuration = (text: string): number | undefined => parseDuration(text) || undefined;
const positiveSize = (text: string): number | undefined => parseSize(text) || undefined;

export const delay = scalar(A_DURATION, parseDuration);
export const duration = scalar(`${A_DURATION}, above zero`, positiveDuration);
export const durationLimit = scalar(`${A_DURATION}, above zero, or "never"`, orNone(positiveDuration));
export const size = scalar(A_SIZE, positiveSize);
export const sizeLimit = scalar(`${A_SIZE}, or "none"`, orNone(positiveSize));
export const countLimit = scalar(
  'a whole number, or "none"',
  orNone((text) => parseCount(text, 0)),
  { type: ['integer', 'string'] },
);

export function oneOf<const Choice extends string>(choices: readonly Choice[]): Schema<Choice> {
  const fold = (text: string): string => text.toLowerCase().replaceAll('-', '_');
  const parse = (text: string): Choice | undefined => choices.find((choice) => fold(choice) === fold(text));
  return scalar(`one of ${quoteAll(choices)}`, parse, { anyOf: [{ enum: choices }, VARIABLE] });
}

export function signal(expected: string, allowed: (name: string) => boolean): Schema<string> {
  return scalar(
    expected,
    (text) =>
      [/^none$/i.test(text) ? NO_SIGNAL : parseSignal(text)].find((name) => name !== undefined && allowed(name)),
    {
      type: ['string', 'integer'],
    },
  );
}

/** Not a `scalar`: a mistyped URL may hold a password, so no message repeats it. `assertValid` throws the message. */
export function url(assertValid: (text: string) => unknown): Schema<string> {
  return v.pipe(
    v.string('expected a URL'),
    v.metadata({ forEditors: { type: 'string' } }),
    v.rawCheck(({ dataset, addIssue }) => {
      try {
        if (dataset.typed) assertValid(forInstance(dataset.value, 0));
      } catch (error) {
        addIssue({ message: messageOf(error) });
      }
    }),
  );
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Empty for anything else. */
export function mappingOf(value: unknown): Record<string, unknown> {
  return isMapping(value) ? value : {};
}

/** Picks by the shape of the input, so that an error is about the form that the user chose. */
export function either<A, B>(isFirst: (input: unknown) => boolean, first: Schema<A>, second: Schema<B>): Schema<A | B> {
  // Only the generator of the JSON Schema asks without an input.
  return v.lazy((input) => (input === undefined ? v.union([first, second]) : isFirst(input) ? first : second));
}

export function oneOrMore<Item>(item: Schema<Item>): Schema<Item[]> {
  return either(
    Array.isArray,
    v.array(item),
    v.pipe(
      item,
      v.transform((only) => [only]),
    ),
  );
}

export type Mapping<Entries extends v.ObjectEntries> = { [Key in keyof Entries]?: v.InferOutput<Entries[Key]> };

/** A map whose keys are all optional. `hints` say what to do about keys that belong elsewhere. */
export function mapping<Entries extends v.ObjectEntries>(
  entries: Entries,
  hints: Readonly<Record<string, string>> = {},
  hintFor: (key: string) => string | undefined = () => undefined,
): Schema<Mapping<Entries>> {
  const known = Object.keys(entries);
  const expected = `expected a map with keys such as ${quoteAll(known.slice(0, 3))}`;
  const object = v.pipe(
    v.partial(v.looseObject(entries, expected)),
    v.metadata({ closed: true }),
    v.rawCheck(({ dataset: { value }, addIssue }) => {
      if (!isMapping(value)) return;
      for (const key of Object.keys(value)) {
        if (Object.hasOwn(entries, key) || key.startsWith('x-')) continue;
        const pointer = Object.hasOwn(hints, key) ? hints[key] : hintFor(key);
        const hint = pointer ? ` ${pointer}` : didYouMean(key, known) || ` Known keys: ${known.join(', ')}.`;
        addIssue({
          message: `unknown key.${hint}`,
          path: [{ type: 'object', origin: 'key', input: value, key, value: value[key] }],
        });
      }
    }),
  );
  return notList(object as Schema<Mapping<Entries>>, expected);
}

/** Valibot takes a list for an object with numbered keys. */
export function notList<Output>(schema: Schema<Output>, expected: string): Schema<Output> {
  return v.lazy((input) => (Array.isArray(input) ? v.never(`${expected}, but found a list`) : schema));
}

export function described<Output>(description: string, schema: Schema<Output>): Schema<Output> {
  return v.pipe(schema, v.description(description));
}
