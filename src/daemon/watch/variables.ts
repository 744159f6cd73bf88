import { type Definition, movedFolder } from '../../core/definition.ts';
import { isEqual } from '../../core/equal.ts';
import { groupOf } from '../../core/fleet/queries.ts';
import { withVariablesOf } from '../../core/watch.ts';
import type { ReloaderContext } from '../reloader.ts';

export type VariablesContext = Pick<ReloaderContext, 'machine' | 'source' | 'setup' | 'use' | 'saver'>;

/**
 * Reads the env files again for these workers alone, and returns the definitions that differ by it.
 * Throws, with nothing changed, where the new values cannot be had without the rest of a reload.
 */
export function rereadVariables(supervisor: VariablesContext, names: readonly string[]): Definition[] {
  const { machine, source, setup } = supervisor;
  const { file, sources } = setup.config;
  const { setup: read, definitions } = source.read(machine.fleet, setup);
  if (read.config.sources[file] !== sources[file]) throw new Error('the config has been edited too');
  const changed = definitions.filter((to) => {
    const group = names.includes(to.spec.name) ? groupOf(machine.fleet, to.spec.name) : undefined;
    if (!group || isEqual(group.definition.spec, to.spec)) return false;
    if (group.change) throw new Error('a deploy is in progress, or was rolled back');
    if (movedFolder(group.definition, to)) throw new Error('there is a new release too');
    return true;
  });
  supervisor.use({ ...setup, config: withVariablesOf(setup.config, read.config, names) });
  supervisor.saver.save('now');
  return changed;
}
