import { allInstances, specOf } from '../core/fleet/queries.ts';
import { monotonicMs, timerMs } from '../os/clock.ts';
import { readProc } from '../os/procfs.ts';
import { dispositionOf } from '../os/signal-disposition.ts';
import { idOf } from './processes/stop.ts';
import type { Supervisor } from './supervisor.ts';

/** logind sends its two signals back to back. This leaves room for a loaded host. */
const PAIR_MS = 300;
/** Of two signals that are pending at once, the kernel delivers HUP first. */
const SWAPPED_MS = 50;

/**
 * TERM with HUP means that logind is ending our login's scope, and has sent both to the workers too. The HUP is then no
 * reload, and the workers need no TERM from us: to many, a second one means "quit now".
 */
export class Logout {
  private hungUpAt = Number.NEGATIVE_INFINITY;
  private onHup: (() => void) | null = null;

  /** `act` comes after any TERM that belongs with it. */
  hup(act: () => void): void {
    this.hungUpAt = monotonicMs();
    this.onHup?.();
    setTimeout(act, SWAPPED_MS);
  }

  /** `stop` waits for a HUP only if there is a process to which that makes a difference. */
  term(supervisor: Supervisor, stop: () => void): void {
    if (this.onHup) return;
    const spares = sparesOf(supervisor);
    const decide = (isLogout: boolean): void => {
      clearTimeout(timer);
      this.onHup = null;
      if (isLogout) for (const spare of spares) spare();
      stop();
    };
    const timer = setTimeout(decide, PAIR_MS, false);
    this.onHup = () => decide(true);
    if (spares.length === 0 || monotonicMs() - this.hungUpAt < PAIR_MS) decide(true);
  }
}

/** For each process that logind would have told to stop, and that would live through it: how to hold our TERM back. */
function sparesOf({ machine, instances, processes }: Supervisor): (() => void)[] {
  const scope = readProc('self/cgroup');
  processes.tracker.discover();
  return machine.fleet.groups.flatMap((group) =>
    allInstances(group).flatMap((instance) => {
      const { stopSignal, stopTimeoutMs, queue } = specOf(group, instance);
      const tree = instances.runOf(instance)?.tree;
      // Our own consumers do not mind a second signal.
      if (!tree || queue || (stopSignal !== 'SIGTERM' && stopSignal !== 'SIGHUP')) return [];
      return [...tree.members.values()]
        .filter(({ pid }) => livesThrough(pid, stopSignal) && readProc(`${pid}/cgroup`) === scope)
        .map(idOf)
        .map((id) => () => {
          if (tree.signalled.has(id)) return;
          tree.signalled.add(id);
          // Someone may have sent the pair to us alone. Better a late signal than none before the kill.
          setTimeout(() => tree.signalled.delete(id), timerMs((stopTimeoutMs ?? 300_000) / 2));
        });
    }),
  );
}

function livesThrough(pid: number, stopSignal: NodeJS.Signals): boolean {
  const of = dispositionOf(pid);
  return of(stopSignal) === 'caught' && of('SIGTERM') !== 'default' && of('SIGHUP') !== 'default';
}
