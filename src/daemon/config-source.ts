import { unwatchFile, watchFile } from 'node:fs';
import { defineAll } from '../config/invocation.ts';
import { sourcesChanged } from '../config/source.ts';
import type { Definition } from '../core/definition.ts';
import { isEqual } from '../core/equal.ts';
import { planOf, targetOf } from '../core/fleet/deploy.ts';
import { groupOf } from '../core/fleet/queries.ts';
import type { Fleet } from '../core/fleet/state.ts';
import type { Config, Spec } from '../core/spec.ts';
import type { PlanEntry } from '../core/status.ts';
import { watchingAll } from '../core/watch.ts';
import { holdBundle } from '../os/bundle.ts';
import type { Setup } from '../store/setup.ts';

const WATCH_EVERY_MS = 300;
/** An editor's save is several steps, and the file may be empty in between. */
const QUIET_MS = 400;

/** A config, and what it would take to get there. */
export interface Proposal {
  readonly setup: Setup;
  readonly definitions: readonly Definition[];
  readonly plan: readonly PlanEntry[];
}

/** The config's files: reads them again, and tells when they are saved. */
export class ConfigSource {
  private readonly loader = holdBundle<typeof import('../entries/config.ts')>('config.cjs');
  private watched: string[] = [];
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly stateDir: string,
    private readonly onSaved: () => void,
  ) {}

  /** The proposal that touches nothing, or null if a file or a release has changed. */
  unchanged(fleet: Fleet, setup: Setup): Proposal | null {
    if (sourcesChanged(setup.config.sources)) return null;
    const proposal = propose(fleet, setup);
    return proposal.plan.every(({ action }) => action === 'untouched' || action === 'retried') ? proposal : null;
  }

  /** Throws on a bad config. Without `caller`, it has the variables of the last start, whoever's shell asks. */
  read(fleet: Fleet, current: Setup, caller?: Pick<Setup, 'env' | 'umask'>): Proposal {
    const { env, umask } = caller ?? current;
    const unchanged = umask === current.umask && isEqual(env, current.env) && this.unchanged(fleet, current);
    if (unchanged) return unchanged;
    const { config: read, assertRunnable } = this.loader().loadConfig({
      file: current.config.file,
      env,
      stateDir: this.stateDir,
    });
    const config = current.config.watchesAll ? watchingAll(read) : read;
    const proposal = propose(fleet, withKnownParts(fleet, { config, env, umask }));
    const actions = new Map(proposal.plan.map(({ name, action }) => [name, action]));
    const startsAnew = ({ name, job }: Spec): boolean =>
      actions.get(name) !== 'untouched' && (job !== null || actions.get(name) !== 'updated');
    assertRunnable(config.specs.filter(startsAnew));
    return proposal;
  }

  /** By polling, which follows symlinks and every editor's way of saving. */
  watch({ watchConfig, sources }: Config): void {
    const files = watchConfig ? Object.keys(sources) : [];
    for (const file of this.watched) if (!files.includes(file)) unwatchFile(file, this.onSave);
    for (const file of files)
      if (!this.watched.includes(file)) watchFile(file, { interval: WATCH_EVERY_MS }, this.onSave);
    this.watched = files;
  }

  private readonly onSave = (): void => {
    clearTimeout(this.timer);
    this.timer = setTimeout(this.onSaved, QUIET_MS);
  };
}

function propose(fleet: Fleet, setup: Setup): Proposal {
  const definitions = defineAll(setup.config.specs, setup.env);
  return { setup, definitions, plan: planOf(fleet, definitions) };
}

/** Uses the fleet's own objects for what has not changed. They take no more memory, and compare at once. */
export function withKnownParts(fleet: Fleet, { config, env, umask }: Setup): Setup {
  const known = config.specs.map(({ name }) => {
    const group = groupOf(fleet, name);
    return group && targetOf(group);
  });
  const specs = config.specs.map((spec, index) => (isEqual(known[index]?.spec, spec) && known[index]?.spec) || spec);
  const inherited = known.find(Boolean)?.inherited;
  return { config: { ...config, specs }, env: inherited && isEqual(inherited, env) ? inherited : env, umask };
}
