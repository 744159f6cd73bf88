import { EXIT, Failure } from '../core/failure.ts';
import { type Config, mostInstances, parseLabel, type Spec, type Target } from '../core/spec.ts';
import { plural } from '../core/text.ts';
import { didYouMean } from './nearest.ts';

/**
 * What the names on a command line mean. `counts` has how many instances each worker has, and null for a job.
 * `advice` is for a name that is like no other.
 */
export function parseTargets(
  labels: readonly string[],
  counts: ReadonlyMap<string, number | null>,
  advice = '',
): Target[] {
  return [...new Set(labels)].map((label) => {
    const { name, instance } = parseLabel(label);
    const count = counts.get(name);
    if (count === undefined)
      throw new Failure(
        `there is no worker or job "${name}".${didYouMean(name, [...counts.keys()]) || advice}`,
        EXIT.usage,
      );
    if (instance !== null && instance >= (count ?? 1))
      throw new Failure(
        `there is no ${label}: ${name} has ${plural(count ?? 1, 'instance')}, counted from 0`,
        EXIT.usage,
      );
    return { name, instance: count === null ? null : instance };
  });
}

/** `overrides` has the counts that `scale` has set. */
export function targetsIn(
  { specs }: Config,
  labels: readonly string[],
  overrides?: ReadonlyMap<string, number | null>,
): Target[] {
  const countOf = (spec: Spec): number => Math.max(overrides?.get(spec.name) ?? 0, mostInstances(spec));
  return parseTargets(labels, new Map(specs.map((spec) => [spec.name, spec.job ? null : countOf(spec)])));
}
