import { basename, dirname, join, relative } from 'node:path';
import type { Definition } from '../../core/definition.ts';
import { isEqual } from '../../core/equal.ts';
import { messageOf } from '../../core/failure.ts';
import { startOfLastRun } from '../../core/fleet/queries.ts';
import type { Group } from '../../core/fleet/state.ts';
import type { Config, PathPattern, WatchSpec } from '../../core/spec.ts';
import { inRealFolder } from '../../core/watch.ts';
import { monotonicMs } from '../../os/clock.ts';
import { readDescriptor } from '../../os/procfs.ts';
import { realPath } from '../../store/paths.ts';
import { journalFile } from '../../store/setup.ts';
import type { Journal } from '../journal.ts';
import { FileWatch } from './file-watch.ts';
import { rereadVariables, type VariablesContext } from './variables.ts';

export interface WatchersContext extends VariablesContext {
  readonly journal: Journal;
  readonly stateDir: string;
}

/** One worker's `watch`, for the folder that it runs in. */
interface Subscription {
  readonly watch: WatchSpec;
  readonly cwd: string;
  readonly config: Config;
  /** Workers with the same key share a `FileWatch`. */
  readonly key: string;
}

/** Keeps the files of each worker with `watch` watched, and tells the machine what happens to them. */
export class Watchers {
  private subscriptions = new Map<string, Subscription>();
  private readonly watches = new Map<string, FileWatch>();
  private own: { config: Config; paths: string[] } | undefined;

  constructor(private readonly supervisor: WatchersContext) {}

  /** After any change of the fleet. */
  follow(): void {
    const { fleet } = this.supervisor.machine;
    const earlier = this.subscriptions;
    this.subscriptions = new Map();
    for (const group of fleet.role.kind === 'supervising' ? fleet.groups : []) {
      const { watch } = group.definition.spec;
      if (watch && group.inUse)
        this.subscriptions.set(group.name, this.subscribe(group, watch, earlier.get(group.name)));
    }
    const keys = new Set([...this.subscriptions.values()].map(({ key }) => key));
    for (const [key, watch] of this.watches) if (!keys.has(key) && this.watches.delete(key)) watch.close();
    this.report();
  }

  private subscribe(group: Group, watch: WatchSpec, known: Subscription | undefined): Subscription {
    const { config } = this.supervisor.setup;
    const latest = group.instances.toSorted((a, b) => (startOfLastRun(a) ?? 0) - (startOfLastRun(b) ?? 0)).at(-1);
    const { spec, folders } = latest?.launched ?? group.definition;
    const [cwd = spec.cwd] = folders;
    if (known?.watch === watch && known.cwd === cwd && known.config === config) return known;

    const moved = inRealFolder(watch, spec.cwd, cwd);
    const follow = ({ base, glob }: PathPattern): PathPattern => ({ base: realPathOnceMade(base), glob });
    const real = { ...moved, paths: moved.paths.map(follow), ignoredPaths: moved.ignoredPaths.map(follow) };
    if (this.own?.config !== config) this.own = { config, paths: ownPaths(config, this.supervisor.stateDir) };
    const key = JSON.stringify([real, this.own.paths]);
    if (!this.watches.has(key)) {
      // A new supervisor looks for what was saved while there was none. A new release is newer than the old runs, but no save.
      const asked = known
        ? [latest ?? []].flat()
        : this.supervisor.machine.fleet.groups.flatMap((one) => one.instances);
      const since = asked.reduce((first, one) => Math.min(first, startOfLastRun(one) ?? first), monotonicMs());
      const listener = { saved: this.tellSaved.bind(this, key), checked: () => this.report() };
      this.watches.set(key, new FileWatch(real, this.own.paths, since + wallOffset(), listener));
    }
    return { watch, cwd, config, key };
  }

  private tellSaved(key: string, saved: readonly string[], at: number): void {
    const { machine, setup, journal } = this.supervisor;
    const workers = [...this.subscriptions].filter(([, one]) => one.key === key);
    const sources = new Set(Object.keys(setup.config.sources).map(realPathOnceMade));
    const envFile = saved.find((file) => sources.has(file));
    let files = saved;
    let definitions: Definition[] = [];
    try {
      if (envFile)
        definitions = rereadVariables(
          this.supervisor,
          workers.map(([name]) => name),
        );
    } catch (error) {
      files = saved.filter((file) => !sources.has(file));
      for (const [name] of workers)
        journal.note(name, `${name} needs "reload" for the new values of ${envFile}: ${messageOf(error)}`);
    }
    for (const [name, { cwd }] of files.length > 0 ? workers : []) {
      const paths = files.map((file) => relative(cwd, file) || '.');
      const definition = definitions.find(({ spec }) => spec.name === name);
      machine.tell({ type: 'saved', name, paths, at: at - wallOffset(), definition });
    }
  }

  private report(): void {
    const { machine } = this.supervisor;
    for (const [name, { key, watch }] of this.subscriptions) {
      const trouble = this.watches.get(key)?.trouble;
      if (trouble !== undefined && !isEqual(machine.fleet.watchers.get(name), { watch, trouble }))
        machine.tell({ type: 'watching', name, watch, trouble });
    }
  }
}

function wallOffset(): number {
  return Date.now() - monotonicMs();
}

/** What the supervisor writes, its redirected output included, and the config, which only `reload` applies. */
function ownPaths(config: Config, stateDir: string): string[] {
  const ofSpecs = config.specs.flatMap(({ log, listen }) => [
    log.file,
    log.stderrFile,
    ...listen.map((one) => one.address),
  ]);
  const output = [1, 2].map((fd) => readDescriptor(process.pid, fd));
  const paths = [stateDir, config.file, config.pidFile, journalFile(config), ...ofSpecs, ...output];
  return paths.flatMap((path) => (path?.startsWith('/') ? realPathOnceMade(path) : []));
}

/** Also for a path that does not exist yet. */
function realPathOnceMade(path: string): string {
  return realPath(path) ?? join(realPathOnceMade(dirname(path)), basename(path));
}
