import { isDeepStrictEqual } from 'node:util';
import { isMapping } from '../../config/values.ts';
import type { Environment } from '../../core/spec.ts';
import { fill, reference, type Template } from '../template.ts';
import { escapePattern } from './ecosystem-file.ts';

/** Letters and digits only, so that it survives `path.join`, `trim` and URL encoding. */
export const markerOf = (name: string): string => `zqvar${Buffer.from(name).toString('hex')}zq`;
const MARKER = /zqvar([\da-f]+)zq/;

/** The same part of a config, run with the real variables, with markers in their place, and without them. */
export interface Runs {
  readonly real: unknown;
  readonly marked: unknown;
  readonly unset: unknown;
}

export interface Knowledge {
  readonly variables: Environment;
  /** Those that the `unset` run did without. */
  readonly wereUnset: readonly string[];
  /** Whether a default holds the value of some other variable, as in `A || B`. */
  isSecret(text: string): boolean;
}

export const UNEXPLAINED = Symbol('unexplained');

export function childOf(parent: unknown, key: string): unknown {
  return typeof parent === 'object' && parent !== null ? Reflect.get(parent, key) : undefined;
}

/** The config with a reference wherever a marker came through, or UNEXPLAINED if that would not give the real one. */
export function trace({ real, marked, unset }: Runs, known: Knowledge): unknown {
  if (typeof marked === 'string' && MARKER.test(marked)) return traceText(real, marked, unset, known);
  const isList = Array.isArray(real) && Array.isArray(marked) && real.length === marked.length;
  if (!isList && !(isMapping(real) && isMapping(marked))) return isDeepStrictEqual(real, marked) ? real : UNEXPLAINED;

  const children = Object.keys({ ...(real as object), ...(marked as object) }).map((key) => {
    const runs = { real: childOf(real, key), marked: childOf(marked, key), unset: childOf(unset, key) };
    return [key, MARKER.test(key) ? UNEXPLAINED : trace(runs, known)] as const;
  });
  if (children.some(([, child]) => child === UNEXPLAINED)) return UNEXPLAINED;
  return isList ? children.map(([, child]) => child) : Object.fromEntries(children);
}

function traceText(real: unknown, marked: string, unset: unknown, known: Knowledge): Template | symbol {
  const { variables, wereUnset, isSecret } = known;
  const parts = marked.split(MARKER);
  const pattern = parts.map((part, index) => (index % 2 ? '(.*)' : escapePattern(part))).join('');
  const fallbacksIn = (text: unknown): string[] | undefined =>
    text === undefined || text === null ? undefined : new RegExp(`^${pattern}$`, 's').exec(String(text))?.slice(1);
  const [whenUnset, whenReal] = [fallbacksIn(unset), fallbacksIn(real)];

  const template = parts
    .map((part, index) => {
      if (index % 2 === 0) return part;
      const name = Buffer.from(part, 'hex').toString();
      // What stands where the marker stood, when the variable is not set, is the `|| 3000` of the file.
      const fallbacks = wereUnset.includes(name) ? whenUnset : variables[name] ? undefined : whenReal;
      const fallback = fallbacks?.[(index - 1) / 2];
      const isUsable =
        fallback !== undefined &&
        fallback !== variables[name] &&
        !/^undefined$|\}/.test(fallback) &&
        !isSecret(fallback);
      return reference(name, isUsable ? fallback : undefined);
    })
    .join('');
  const filled = fill(template, variables);
  const isSame =
    filled === undefined ? real === undefined || String(real).includes('undefined') : filled === String(real);
  return isSame ? template : UNEXPLAINED;
}
