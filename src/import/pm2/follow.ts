import { VARIABLE_NAME } from '../template.ts';
import type { ProbeResult } from './probe.ts';
import { markerOf, trace, UNEXPLAINED } from './trace.ts';

/** Runs the file again with stand-ins for these variables; null is unset. Undefined if it throws. */
export type Rerun = (names: readonly string[], standIn: (name: string) => string | null) => ProbeResult | undefined;

/**
 * The config with references where variables went: markers show where they end up, and a run without
 * them shows their defaults. `lost` are those that decide something, or are computed with.
 */
export function followVariables(real: ProbeResult, rerun: Rerun, source: string): { config: unknown; lost: string[] } {
  const { variables } = real;
  const traced = (marked: ProbeResult | undefined, unset?: Accepted): unknown => {
    const values = [...real.read, ...(unset?.result.read ?? [])].flatMap((name) => variables[name] || []);
    const secrets = values.filter((value) => !source.includes(value));
    return trace(
      { real: real.config, marked: marked?.config, unset: unset?.result.config },
      { variables, wereUnset: unset?.names ?? [], isSecret: (text) => secrets.some((secret) => text.includes(secret)) },
    );
  };

  const read = real.read.filter((name) => VARIABLE_NAME.test(name));
  const marked = mostThatWork(read, real, (names) =>
    [rerun(names, markerOf)].find((result) => traced(result) !== UNEXPLAINED),
  );
  const set = marked.names.filter((name) => variables[name]);
  const unset = mostThatWork(set, real, (names) => rerun(names, () => null));
  return { config: traced(marked.result, unset), lost: read.filter((name) => !marked.names.includes(name)) };
}

interface Accepted {
  readonly names: readonly string[];
  readonly result: ProbeResult;
}

/** All the names at once, as a rule. Where some spoil the attempt, halving finds the others. */
function mostThatWork(
  candidates: readonly string[],
  withNone: ProbeResult,
  attempt: (names: readonly string[]) => ProbeResult | undefined,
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
