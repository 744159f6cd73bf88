import { isatty } from 'node:tty';
import { allInstances, specOf } from '../core/fleet/queries.ts';
import { isSecondPress } from '../core/interrupts.ts';
import { monotonicMs } from '../os/clock.ts';
import { ROUSE_SIGNAL } from '../store/holder.ts';
import { signalMain } from './handlers.ts';
import { Logout } from './logout.ts';
import type { Supervisor } from './supervisor.ts';

const SIGNALS = ['SIGTERM', 'SIGINT', 'SIGQUIT', 'SIGHUP', 'SIGUSR1', 'SIGUSR2', ROUSE_SIGNAL] as const;

/**
 * Catches signals from now on; without a handler, SIGUSR1 would open Node's inspector. Those that
 * come before the supervisor is open wait for it.
 */
export function catchSignals(opened: Promise<Supervisor>, isForeground: boolean): void {
  const isOnTerminal = isForeground && (isatty(0) || isatty(1));
  let firstInterruptAt: number | null = null;
  const logout = new Logout();

  const handle = (supervisor: Supervisor, signal: (typeof SIGNALS)[number]): void => {
    if (signal === ROUSE_SIGNAL) {
      void supervisor.controlSocket.restore();
    } else if (signal === 'SIGUSR1' || signal === 'SIGUSR2') {
      for (const group of supervisor.machine.fleet.groups)
        for (const instance of allInstances(group))
          if (specOf(group, instance).forwardSignals.includes(signal)) signalMain(supervisor, instance, signal);
    } else if (signal === 'SIGHUP') {
      logout.hup(() =>
        isOnTerminal ? supervisor.shutDown('got SIGHUP', false) : supervisor.reloader.reloadUnattended(),
      );
    } else if (signal === 'SIGTERM') {
      logout.term(supervisor, () => supervisor.shutDown('got SIGTERM', false));
    } else {
      const isFirstPress = signal === 'SIGINT' && firstInterruptAt === null;
      if (isFirstPress) firstInterruptAt = monotonicMs();
      const force = signal === 'SIGINT' && isSecondPress(firstInterruptAt ?? 0, monotonicMs());
      supervisor.shutDown(`got ${signal}`, true, { force, isUrgent: signal === 'SIGINT' });
      if (isFirstPress && isOnTerminal)
        supervisor.journal.note(null, 'workers are finishing their jobs; press Ctrl-C again to kill them');
    }
  };
  for (const signal of SIGNALS)
    process.on(
      signal,
      () =>
        void opened.then(
          (supervisor) => handle(supervisor, signal),
          () => {},
        ),
    );
}
