import { targetsIn } from '../config/targets.ts';
import { adopt } from '../core/fleet/adopt.ts';
import type { Spawn } from '../core/fleet/events.ts';
import { linkRule } from '../core/fleet/instance.ts';
import { groupOf } from '../core/fleet/queries.ts';
import { reportFleet, select } from '../core/fleet/report.ts';
import type { Fleet } from '../core/fleet/state.ts';
import type { FleetStatus } from '../core/status.ts';
import { monotonicMs } from '../os/clock.ts';
import { FleetStore } from '../store/fleet.ts';
import { listPipes, pipesDir, survivorOf } from '../store/pipes.ts';
import type { Setup } from '../store/setup.ts';

/** The fleet as a supervisor would adopt it now. None of its effects is carried out. */
export function storedFleet(stateDir: string, setup: Setup): Fleet {
  const clock = { now: monotonicMs(), wall: Date.now(), nextSlot: () => null };
  const survivors = listPipes(pipesDir(stateDir)).map(survivorOf);
  return adopt(new FleetStore(stateDir, setup).findings(survivors, 0), clock).fleet;
}

/** What a run would start from once a supervisor is back. */
export function offlineRun(
  stateDir: string,
  setup: Setup,
  name: string,
): Pick<Spawn, 'definition' | 'followLinks'> | null {
  const fleet = storedFleet(stateDir, setup);
  const group = groupOf(fleet, name);
  return group?.inUse ? { definition: group.definition, followLinks: linkRule(fleet, group) } : null;
}

export function offlineRows(stateDir: string, setup: Setup, labels: readonly string[]): FleetStatus {
  const fleet = storedFleet(stateDir, setup);
  const overrides = new Map(fleet.groups.map(({ name, override }) => [name, override]));
  return reportFleet(fleet, select(fleet, targetsIn(setup.config, labels, overrides)), monotonicMs(), null);
}
