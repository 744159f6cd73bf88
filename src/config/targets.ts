import { EXIT, Failure } from '../core/failure.ts';
import { namesMatching } from '../core/name-pattern.ts';
import { type Config, mostInstances, parseLabel, type Spec, type Target } from '../core/spec.ts';
import { listSome, plural } from '../core/text.ts';
import { didYouMean } from './nearest.ts';

/** What PM2 would take in place of a name. */
export const SCRIPT = /\.(?:[cm]?[jt]s|php|py|sh)$/i;

/**
 * What the names and patterns on a command line mean. `counts` has how many instances each worker has, and null for a job.
 * `advice` is for a name that is like no other.
 */
export function parseTargets(
  labels: readonly string[],
  counts: ReadonlyMap<string, number | null>,
  advice = '',
): Target[] {
  const targets = labels.flatMap((label): Target[] => {
    const { name, instance } = parseLabel(label);
    const exists = (one: string): boolean => instance === null || instance < (counts.get(one) ?? 1);
    const targetOf = (one: string): Target => ({ name: one, instance: counts.get(one) === null ? null : instance });
    if (counts.has(name)) {
      if (exists(name)) return [targetOf(name)];
      const has = plural(counts.get(name) ?? 1, 'instance');
      throw new Failure(`there is no ${label}: ${name} has ${has}, counted from 0`, EXIT.usage);
    }
    const names = [...counts.keys()];
    const matches = namesMatching(name, names)?.filter(exists);
    if (matches?.length) return matches.map((one) => ({ ...targetOf(one), isMatched: true }));
    if (matches) throw new Failure(`no worker or job matches "${label}".${advice}`, EXIT.usage);
    const hint = foreignNameHint(name) ?? didYouMean(name, names);
    throw new Failure(`there is no worker or job "${name}".${hint || advice}`, EXIT.usage);
  });
  // Of one that is both named and matched, the named one stays.
  const unique = new Map<string, Target>();
  for (const target of targets) {
    const key = `${target.name} ${target.instance}`;
    if (!target.isMatched || !unique.has(key)) unique.set(key, target);
  }
  return [...unique.values()];
}

/** For a command that acts on a single worker or job. */
export function onlyTarget(label: string, targets: readonly Target[]): Target {
  const [target] = targets;
  if (target && targets.length === 1) return target;
  const names = listSome(targets.map(({ name }) => name));
  throw new Failure(`"${label}" matches ${names}, and this command takes only one`, EXIT.usage);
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

/** For what another tool would take in place of a name. */
function foreignNameHint(name: string): string | undefined {
  if (/(?:^|\/)Procfile[^/]*$|\.(?:config\.[cm]?js|json|conf|ini)$/.test(name))
    return ' To convert another tool\'s file, use "tsup-ervisor import FILE".';
  if (/^\d+$/.test(name)) return ' Workers have names, not numbers; "tsup-ervisor status" lists them.';
  return SCRIPT.test(name) ? ' To run a file, use "tsup-ervisor add NAME -- FILE".' : undefined;
}
