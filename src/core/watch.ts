import type { Config, Spec, WatchSpec } from './spec.ts';

/** A save neither cuts nor repeats work that is meant to be done once: a job, a migration or any other one-off. */
export function mayBeWatched({ job, restart, ready }: Spec): boolean {
  return job === null && restart !== 'never' && ready.kind !== 'exit';
}

/** What `start --watch` makes of a config: each worker without a `watch` of its own watches its folder. */
export function watchingAll(config: Config): Config {
  const watching = (spec: Spec): Spec =>
    spec.watchIfAsked && mayBeWatched(spec)
      ? { ...spec, watch: { ...spec.watchIfAsked, paths: [{ base: spec.cwd, glob: null }] } }
      : spec;
  return { ...config, watchesAll: true, specs: config.specs.map(watching) };
}

/** Moves the paths that lead through the symlink of `cwd` into the release that a run really has. */
export function inRealFolder(watch: WatchSpec, cwd: string, realCwd: string): WatchSpec {
  const [spelled, real] = [cwd.split('/'), realCwd.split('/')];
  while (spelled.length > 1 && spelled.at(-1) === real.at(-1)) for (const parts of [spelled, real]) parts.pop();
  const [from, to] = [spelled.join('/'), real.join('/')];
  const move = (patterns: WatchSpec['paths']): WatchSpec['paths'] =>
    patterns.map(({ base, glob }) => ({ base: isWithin(base, from) ? to + base.slice(from.length) : base, glob }));
  return { ...watch, paths: move(watch.paths), ignoredPaths: move(watch.ignoredPaths) };
}

export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder === '/' ? folder : `${folder}/`);
}
