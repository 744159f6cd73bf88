import { isDeepStrictEqual } from 'node:util';
import { isMapping } from '../../config/values.ts';
import type { Environment } from '../../core/spec.ts';
import { fill, reference, type Template, VARIABLE_NAME } from '../template.ts';
import { escapePattern } from './ecosystem-file.ts';
import type { ScriptResult } from './script-runner.ts';

/** Runs the file again with stand-ins for these variables; null is unset. Undefined if it throws. */
export type Rerun = (names: readonly string[], standIn: (name: string) => string | null) => ScriptResult | undefined;

/**
 * Puts `${NAME}` wherever a JavaScript config used a variable. It runs the file with a marker as each
 * variable's value to see where it ends up, and with the variable unset to see its default. A variable
 * is `untraceable` if the file branches on it or computes with it.
 */
export function traceVariables(
  real: ScriptResult,
  rerun: Rerun,
  source: string,
): { config: unknown; untraceable: string[] } {
  const { variables } = real;
  const traced = (marked: ScriptResult | undefined, unset?: Accepted): unknown => {
    const values = [...real.read, ...(unset?.result.read ?? [])].flatMap((name) => variables[name] || []);
    const secrets = values.filter((value) => !source.includes(value));
    return trace(
      { real: real.config, marked: marked?.config, unset: unset?.result.config },
      { variables, wereUnset: unset?.names ?? [], isSecret: (text) => secrets.some((secret) => text.includes(secret)) },
    );
  };

  const read = real.read.filter((name) => VARIABLE_NAME.test(name));
  const marked = mostThatWork(read, real, (names) =>
    [rerun(names, markerOf)].find((result) => traced(result) !== MISMATCH),
  );
  const set = marked.names.filter((name) => variables[name]);
  const unset = mostThatWork(set, real, (names) => rerun(names, () => null));
  return { config: traced(marked.result, unset), untraceable: read.filter((name) => !marked.names.includes(name)) };
}

interface Accepted {
  readonly names: readonly string[];
  readonly result: ScriptResult;
}

/** Tries all the names at once. If that fails, it bisects to keep those that work together. */
function mostThatWork(
  candidates: readonly string[],
  withNone: ScriptResult,
  attempt: (names: readonly string[]) => ScriptResult | undefined,
): Accepted {
  const add = (accepted: Accepted, more: readonly string[]): Accepted => {
    const names = [...accepted.names, ...more];
    const result = attempt(names);
    if (result) return { names, result };
    const middle = more.length >> 1;
    return middle === 0 ? accepted : add(add(accepted, more.slice(0, middle)), more.slice(middle));
  };
  return add({ names: [], result: withNone }, candidates);
}

/** Letters and digits only, so that it survives `path.join`, `trim` and URL encoding. */
export const markerOf = (name: string): string => `zqvar${Buffer.from(name).toString('hex')}zq`;
const MARKER = /zqvar([\da-f]+)zq/;

/** The same part of a config, run with the real variables, with markers in their place, and without them. */
export interface Runs {
  readonly real: unknown;
  readonly marked: unknown;
  readonly unset: unknown;
}

export interface TraceContext {
  readonly variables: Environment;
  /** Those that the `unset` run did without. */
  readonly wereUnset: readonly string[];
  /** Whether a default holds the value of some other variable, as in `A || B`. */
  isSecret(text: string): boolean;
}

const MISMATCH = Symbol('mismatch');

export function childOf(parent: unknown, key: string): unknown {
  return typeof parent === 'object' && parent !== null ? Reflect.get(parent, key) : undefined;
}

/** The config with a reference wherever a marker came through, or MISMATCH if that would not give the real one. */
export function trace({ real, marked, unset }: Runs, known: TraceContext): unknown {
  if (typeof marked === 'string' && MARKER.test(marked)) return traceText(real, marked, unset, known);
  const isList = Array.isArray(real) && Array.isArray(marked) && real.length === marked.length;
  if (!isList && !(isMapping(real) && isMapping(marked))) return isDeepStrictEqual(real, marked) ? real : MISMATCH;

  const children = Object.keys({ ...(real as object), ...(marked as object) }).map((key) => {
    const runs = { real: childOf(real, key), marked: childOf(marked, key), unset: childOf(unset, key) };
    return [key, MARKER.test(key) ? MISMATCH : trace(runs, known)] as const;
  });
  if (children.some(([, child]) => child === MISMATCH)) return MISMATCH;
  return isList ? children.map(([, child]) => child) : Object.fromEntries(children);
}

function traceText(real: unknown, marked: string, unset: unknown, known: TraceContext): Template | symbol {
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
  return isSame ? template : MISMATCH;
}
