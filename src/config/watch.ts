import type { Launch, PathPattern, Spec } from '../core/spec.ts';
import { defaultPaths } from '../core/watch.ts';
import type { Report } from './problems.ts';
import type { Settings } from './schema.ts';
import { absolutePath, type Scope } from './scope.ts';
import { parseFlag } from './values.ts';

const WILDCARD = /[*?{]/;

export function resolveWatch(
  { watch, ignore = [] }: Settings,
  launch: Launch,
  { folder }: Scope,
  report: Report,
): Pick<Spec, 'watch' | 'watchIfAsked'> {
  if (watch?.some((path) => path.startsWith('!')))
    report(['watch'], 'there is no "!"; list what to leave out in "ignore"');
  if (ignore.some((path) => path.startsWith('!'))) report(['ignore'], 'there is no "!"; name that path in "watch"');
  const flag = watch?.length === 1 ? parseFlag(watch[0] ?? '') : undefined;
  const isName = (path: string): boolean => !path.replace(/\/$/, '').includes('/');
  const anywhere = (path: string): string => (isName(path) && WILDCARD.test(path) ? `**/${path}` : path);
  const paths = flag ? defaultPaths(launch) : (watch ?? []).map((path) => patternOf(anywhere(path), folder));
  const ignored = {
    ignoredNames: ignore.filter(isName).map((name) => name.replace(/\/$/, '')),
    ignoredPaths: ignore.filter((path) => !isName(path)).map((path) => patternOf(path, folder)),
  };
  const isOn = paths.length > 0 && flag !== false;
  return { watch: isOn ? { paths, ...ignored } : null, watchIfAsked: watch ? null : ignored };
}

/** Split before it is made absolute, as the name of the config's folder is no pattern. */
function patternOf(path: string, folder: string): PathPattern {
  const parts = path.replace(/(?<=.)\/$/, '').split('/');
  const first = parts.findIndex((part) => WILDCARD.test(part));
  if (first < 0) return { base: absolutePath(folder, path), glob: null };
  return { base: absolutePath(folder, [...parts.slice(0, first), '.'].join('/')), glob: parts.slice(first).join('/') };
}
