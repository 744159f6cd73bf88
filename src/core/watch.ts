import { isEqual } from './equal.ts';
import { isWithin } from './paths.ts';
import {
  type Config,
  INSTANCE_MARK,
  isOneOff,
  type Launch,
  type PathPattern,
  type Spec,
  type WatchSpec,
} from './spec.ts';

/** A save neither cuts nor repeats work that is meant to be done once: a job, a migration or any other one-off. */
export function mayBeWatched(spec: Spec): boolean {
  return spec.job === null && !isOneOff(spec);
}

/** For `watch: true`: a worker's folder, and its script wherever that is. */
export function defaultPaths({ cwd, argv, scriptArg }: Launch): PathPattern[] {
  const script = argv[scriptArg ?? -1];
  const isApart = script !== undefined && !isWithin(script, cwd) && !script.includes(INSTANCE_MARK);
  return (isApart ? [cwd, script] : [cwd]).map((base) => ({ base, glob: null }));
}

/** `current`, in which the named workers have what `read` makes of the env files. All else is left for a reload. */
export function withVariablesOf(current: Config, read: Config, names: readonly string[]): Config {
  const taken = new Map(read.specs.flatMap((spec) => (names.includes(spec.name) ? [[spec.name, spec]] : [])));
  const config = { ...current, specs: current.specs.map((spec) => taken.get(spec.name) ?? spec) };
  if (isEqual({ ...config, sources: read.sources }, read)) return read;
  // A file that was applied only in part gets no digest, so that it counts as changed until the next reload.
  const sources = Object.entries(current.sources).map(([file, known]) => [
    file,
    read.sources[file] === known ? known : '',
  ]);
  return { ...config, sources: Object.fromEntries(sources) };
}

/** What `start --watch` makes of a config: each worker without a `watch` of its own watches its folder. */
export function watchingAll(config: Config): Config {
  const watching = (spec: Spec): Spec =>
    spec.watchIfAsked && mayBeWatched(spec)
      ? { ...spec, watch: { ...spec.watchIfAsked, paths: defaultPaths(spec) } }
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
