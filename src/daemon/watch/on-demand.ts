import { holdBundle } from '../../os/bundle.ts';
import type { Watchers, WatchersContext } from './watchers.ts';

const loadWatchers = holdBundle<typeof import('../../entries/watchers.ts')>('watchers.cjs');

/** Returns what to call after each change of the fleet. The watcher is loaded only once a worker has `watch`. */
export function watchOnDemand(supervisor: WatchersContext): () => void {
  let watchers: Watchers | undefined;
  return () => {
    if (!watchers && supervisor.machine.fleet.groups.some(({ definition }) => definition.spec.watch))
      watchers = new (loadWatchers().Watchers)(supervisor);
    watchers?.follow();
  };
}
