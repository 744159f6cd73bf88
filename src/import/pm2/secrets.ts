import { isMapping } from '../../config/values.ts';
import { secretsIn } from '../../core/secrets.ts';
import type { Environment } from '../../core/spec.ts';
import { partsOf, reference, type Template, VARIABLE_NAME } from '../template.ts';
import { escapePattern } from './ecosystem-file.ts';

/** A shorter value turns up inside other text by chance. */
const SHORTEST_WITHIN = { secretOrPath: 4, other: 8 };

export interface Origins {
  /** The variables that the file asked for by name, or loaded from an env file. */
  readonly asked: Environment;
  /** Those that it only copied along, as with `...process.env`. */
  readonly copied: Environment;
  /** The file's text and folder. What is written there did not come from a variable. */
  readonly source: string;
  /** By app, the variables of the env files that only some apps have. */
  readonly ofApps?: ReadonlyMap<unknown, Environment>;
}

/** The config with `${NAME}` wherever it has a variable's exact value, and the places whose text may still be a secret. */
export function withReferences(
  config: unknown,
  { asked, copied, source, ofApps }: Origins,
): { config: unknown; suspects: string[] } {
  const isTyped = (text: string): boolean =>
    source.includes(text) && new RegExp(`(?<!\\w)${escapePattern(text)}(?!\\w)`).test(source);
  const isSecret = (name: string, value: string): boolean => secretsIn({ [name]: value }).length > 0;
  const traceable = Object.entries({ ...copied, ...asked })
    .filter(([name, value]) => VARIABLE_NAME.test(name) && value !== '' && !isTyped(value))
    .filter(([name, value]) => name in asked || isSecret(name, value))
    .sort(([, a], [, b]) => b.length - a.length);
  const suspects: string[] = [];

  const visit = (value: unknown, path: readonly string[]): unknown => {
    if (ofApps?.has(value)) {
      const app = withReferences(value, { asked: { ...asked, ...ofApps.get(value) }, copied, source });
      suspects.push(...app.suspects);
      return app.config;
    }
    if (Array.isArray(value)) return value.map((item) => visit(item, path));
    if (isMapping(value)) {
      const inside = typeof value.script === 'string' ? [String(value.name ?? value.script)] : path;
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, visit(item, [...inside, key])]));
    }
    const key = path.at(-1) ?? '';
    const isVariable = /^env(?:_|$)/.test(path.at(-2) ?? '');
    // `NODE_ENV: 'production'` is meant as typed, even while the variable has that value too.
    if (isVariable && (asked[key] ?? copied[key]) === String(value) && !(isTyped(key) && isTyped(String(value))))
      return VARIABLE_NAME.test(key) ? reference(key) : value;
    if (typeof value !== 'string') return value;

    const template = traceable.reduce((text, [name, known]) => {
      const isLong =
        known.length >= SHORTEST_WITHIN[isSecret(name, known) || known.startsWith('/') ? 'secretOrPath' : 'other'];
      return isLong || text === known ? replaceLiteral(text, known, reference(name)) : text;
    }, value);
    const literal = partsOf(template)
      .filter((part) => typeof part === 'string')
      .join(' ');
    const isComputed = (literal.match(/\w+/g) ?? []).some((word) => !source.includes(word));
    if (isComputed) suspects.push(path.join('.'));
    return template;
  };
  return { config: visit(config, []), suspects };
}

function replaceLiteral(template: Template, text: string, replacement: Template): Template {
  return template
    .split('\0')
    .map((part, index) => (index % 2 ? part : part.split(text).join(replacement)))
    .join('\0');
}
