import { failingIn } from '../failing.ts';
import type { HostReport } from '../hosts.ts';
import { hideSecrets } from '../secrets.ts';
import { allInstances, hasRun, isSwitchedOn, outerTroubleOf, overdueOf } from './queries.ts';
import { reportFleet, select } from './report.ts';
import type { Fleet } from './state.ts';

/** So that a report stays small however much is failing. */
const MOST_LISTED = 20;

/** What the other hosts may know of a fleet. Only names say what is failing: its causes can hold output and secrets. */
export function reportHost(
  fleet: Fleet,
  now: number,
): Pick<HostReport, 'releases' | 'failing' | 'failing_count' | 'paused'> {
  const rows = reportFleet(fleet, select(fleet, []), now, { usage: new Map(), logErrorOf: () => null });
  const failing = new Set(failingIn({ ...rows, queues: [] }));
  const releases = new Map<string, string>();
  for (const group of fleet.groups) {
    // `status` asks Redis for these. Here the fleet's last reading stands in.
    const isRedisTroubled = (fleet.queues.get(group.name)?.troubledSince ?? null) !== null;
    if (
      overdueOf(fleet, group) ||
      outerTroubleOf(fleet, group) ||
      (isRedisTroubled && group.definition.spec.queue && isSwitchedOn(fleet, group))
    )
      failing.add(group.name);
    const launched = allInstances(group).flatMap((instance) => (hasRun(instance) && instance.launched) || []);
    for (const { release, inherited, spec } of group.inUse ? [group.definition, ...launched] : launched)
      if (release !== null && !releases.has(release))
        releases.set(release, hideSecrets(release, { ...inherited, ...spec.env }));
  }
  return {
    releases: [...releases.values()].slice(0, MOST_LISTED),
    failing: [...failing].slice(0, MOST_LISTED),
    failing_count: failing.size,
    paused: fleet.pausedAt !== null,
  };
}

/** An essential worker that fails stops its supervisor for good, but nobody meant that. */
export function hasLostEssential({ groups }: Fleet): boolean {
  return groups.some(
    ({ definition, instances }) =>
      definition.spec.essential && instances.some(({ life }) => life.phase.kind === 'failed'),
  );
}
