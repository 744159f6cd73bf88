import { type DiskIncident, type DiskTrouble, judgeDisk } from '../core/disk.ts';
import type { EventName } from '../core/spec.ts';
import { monotonicMs } from '../os/clock.ts';
import type { Journal } from './journal.ts';
import type { Machine } from './machine.ts';
import type { Saver } from './saver.ts';

const RECHECK_MS = 1000;

export interface DiskContext {
  readonly stateDir: string;
  readonly machine: Machine;
  readonly journal: Journal;
  readonly saver: Saver;
  alert(event: EventName, summary: string): void;
}

/** Follows the disk from a failed write until it is well again. A healthy one costs nothing. */
export class DiskWatch {
  private incident: DiskIncident = null;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly supervisor: DiskContext) {}

  /** The look comes later, since an alert may itself write to the log that has failed. */
  readonly noticeFailure = (): void => {
    this.timer ??= setTimeout(() => this.look(), 0).unref();
  };

  private look(): void {
    const { stateDir, machine, journal, saver } = this.supervisor;
    const state = saver.failures.state ?? saver.shortage;
    const troubles: DiskTrouble[] = [...journal.logs.troubles(), ...(state ? [{ path: stateDir, text: state }] : [])];
    if (machine.fleet.role.kind === 'supervising') {
      const { incident, alert } = judgeDisk(this.incident, troubles, monotonicMs());
      this.incident = incident;
      if (alert) this.supervisor.alert(alert.event, alert.summary);
    }
    journal.logs.recheck();
    if (saver.shortage) saver.save('soon');
    const isOver = this.incident === null && troubles.length === 0;
    this.timer = isOver ? undefined : setTimeout(() => this.look(), RECHECK_MS).unref();
  }
}
