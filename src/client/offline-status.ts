import { adopt } from '../core/fleet/adopt.ts';
import { reportFleet, select } from '../core/fleet/report.ts';
import type { Target } from '../core/spec.ts';
import type { Status } from '../core/status.ts';
import { monotonicMs } from '../os/clock.ts';
import { FleetStore } from '../store/fleet.ts';
import { listPipes, pipesDir, survivorOf } from '../store/pipes.ts';
import type { Setup } from '../store/setup.ts';

/** The fleet as a supervisor would adopt it now. None of its effects is carried out. */
export function offlineRows(
  stateDir: string,
  setup: Setup,
  targets: readonly Target[],
): Pick<Status, 'deploy' | 'workers' | 'jobs' | 'totals'> {
  const clock = { now: monotonicMs(), wall: Date.now(), nextSlot: () => null };
  const { fleet } = adopt(
    new FleetStore(stateDir, setup).findings(listPipes(pipesDir(stateDir)).map(survivorOf), 0),
    clock,
  );
  return reportFleet(fleet, select(fleet, targets), clock.now, null);
}
