import { isMapping } from '../../config/values.ts';
import type { Environment } from '../../core/spec.ts';
import { fill, partsOf, reference, VARIABLE_NAME } from '../template.ts';
import { childOf } from './trace-variables.ts';

/** A shorter value turns up inside other text by chance. */
const SHORTEST_SECRET = 8;

export interface Secrets {
  /** Variables that markers could not follow, with their values. */
  readonly untraced: Environment;
  readonly variables: Environment;
  /** The config file's text. What is written there is no secret. */
  readonly source: string;
  /** Told of each key of `env` whose value is left for the user to give. */
  withhold(key: string): void;
}

/**
 * Keeps out of the YAML what came from the environment by a route that `trace` cannot follow.
 * `altered` is the same config, run with other values for those variables.
 */
export function withoutSecrets(
  value: unknown,
  altered: unknown,
  secrets: Secrets,
  path: readonly string[] = [],
): unknown {
  const child = (item: unknown, key: string): unknown =>
    withoutSecrets(item, childOf(altered, key), secrets, [...path, key]);
  if (Array.isArray(value)) return value.map((item, index) => child(item, String(index)));
  if (isMapping(value)) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, child(item, key)]));

  const { untraced, variables, source, withhold } = secrets;
  const key = path.at(-1) ?? '';
  const isVariable = /^env(?:_|$)/.test(path.at(-2) ?? '') && VARIABLE_NAME.test(key);
  if (isVariable && untraced[key] === String(value)) return reference(key);
  if (typeof value !== 'string' || source.includes(value)) return value;

  const concealed = Object.entries(untraced)
    .filter(([, secret]) => (secret.length >= SHORTEST_SECRET || secret === value) && !source.includes(secret))
    .sort(([, a], [, b]) => b.length - a.length)
    .reduce((text, [name, secret]) => replaceLiteral(text, secret, reference(name)), value);
  const isComputed = typeof altered === 'string' && altered !== (fill(value, variables) ?? altered);
  if (!isVariable || !isComputed || !hasForeignWord(concealed, source)) return concealed;
  withhold(key);
  return reference(key);
}

function replaceLiteral(template: string, text: string, replacement: string): string {
  return template
    .split('\0')
    .map((part, index) => (index % 2 ? part : part.split(text).join(replacement)))
    .join('\0');
}

function hasForeignWord(template: string, source: string): boolean {
  const words = partsOf(template).flatMap((part) => (typeof part === 'string' ? (part.match(/\w+/g) ?? []) : []));
  return words.some((word) => /\D/.test(word) && !source.includes(word));
}
