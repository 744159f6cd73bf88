import { access, writeSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import { setFlagsFromString } from 'node:v8';
import type { BootReply } from '../control/protocol.ts';
import type { Boot } from '../control/requests.ts';
import { exitCodeOf, messageOf } from '../core/failure.ts';
import { adopt } from '../core/fleet/adopt.ts';
import { handlersFor } from '../daemon/handlers.ts';
import type { Screen } from '../daemon/journal.ts';
import { Locks } from '../daemon/locks.ts';
import { readClock } from '../daemon/machine.ts';
import { catchSignals } from '../daemon/signals.ts';
import type { Succession } from '../daemon/standby.ts';
import { type FromPredecessor, Supervisor } from '../daemon/supervisor.ts';
import { type Handover, TRIAL_PASSED } from '../daemon/upgrade.ts';
import { startReaping } from '../os/children.ts';
import {
  closeInheritedDescriptors,
  keepInheritedDescriptorsFromChildren,
  silenceStandardStreams,
} from '../os/descriptors.ts';
import { setsid } from '../os/exec.ts';
import { statusOf } from '../os/exit-watch.ts';
import { close, exitAtOnce } from '../os/libc.ts';
import { newMark } from '../os/mark.ts';
import { FleetStore } from '../store/fleet.ts';
import { PROCESS_TITLE } from '../store/holder.ts';
import type { Location } from '../store/location.ts';
import type { Setup } from '../store/setup.ts';

/** Supervises in this process until it is stopped. Null if another supervisor has the config. */
export async function supervise(boot: Boot, screen: Screen | null): Promise<Supervisor | null> {
  prepareProcess(boot.location);
  const locks = await Locks.acquire(boot.location);
  return locks && launch(boot, locks, screen, { deaths: 0 }, (supervisor) => supervisor.open(boot));
}

/** The same for a standby's successor. A stop signal that has killed its predecessor is carried out. */
export async function succeed(
  boot: Boot,
  succession: Succession,
  deaths: number,
  mustStop: boolean,
): Promise<Supervisor | null> {
  const { predecessor, location } = succession;
  prepareProcess(location);
  const locks = await Locks.acquire(location);
  if (!locks) return null;
  // The standby is dismissed with its whole process group.
  setsid();
  const status = statusOf(predecessor, predecessor.pidfd);
  const signal = status?.kind === 'signal' && /^SIG(TERM|INT|QUIT)$/.test(status.signal) ? status.signal : null;
  // The standby keeps the FIFOs until they are open anew.
  for (const fd of succession.inherited) close(fd);
  return launch(boot, locks, null, { deaths, sockets: succession.sockets }, async (supervisor) => {
    if (!signal && !mustStop) return supervisor.open(boot);
    await supervisor.open({ ...boot, mode: 'attend' });
    supervisor.shutDown(
      signal ? `got ${signal}` : 'the last supervisor has died, and was not to be replaced',
      signal === 'SIGINT' || signal === 'SIGQUIT',
    );
  });
}

/** The same after an upgrade in place. */
export function carryOn(boot: Boot, screen: Screen | null, handover: Handover): Promise<Supervisor> {
  prepareProcess(boot.location);
  const locks = Locks.inherit(boot.location, handover.locks);
  return launch(boot, locks, screen, { deaths: 0, sockets: handover.sockets }, (supervisor) =>
    supervisor.carryOn(boot, handover),
  );
}

/** Does all of a start that changes nothing, and returns the exit code that says so. */
export function tryOut({ stateDir }: Location, setup: Setup): number {
  startReaping();
  adopt(new FleetStore(stateDir, setup).findings([], newMark()), readClock());
  return TRIAL_PASSED;
}

function prepareProcess({ configFile }: Location): void {
  process.title = `${PROCESS_TITLE} ${configFile}`;
  // It allocates little and lives long, and the optimizer costs it more than it saves. Set only now,
  // as on the command line these would make Node compile its own modules afresh.
  for (const flag of ['--no-opt', '--no-maglev', '--semi-space-growth-factor=1']) setFlagsFromString(flag);
  // libuv starts its threads at their first task, and aborts if it cannot. Later, workers may have used up the process limit.
  access('/', () => {});
  keepInheritedDescriptorsFromChildren();
}

function launch(
  boot: Boot,
  locks: Locks,
  screen: Screen | null,
  inherited: FromPredecessor,
  open: (supervisor: Supervisor) => Promise<void>,
): Promise<Supervisor> {
  const opened = Promise.resolve().then(async () => {
    // So that it keeps no release folder or mount busy.
    process.chdir('/');
    startReaping();
    const supervisor = new Supervisor(boot, locks, screen, inherited, handlersFor);
    // An exit would leave the runs unsupervised.
    process.on('uncaughtException', (error) =>
      supervisor.journal.note(null, `internal error: ${error?.stack ?? error}`),
    );
    await open(supervisor).catch((error) => {
      supervisor.leave(exitCodeOf(error));
      throw error;
    });
    return supervisor;
  });
  catchSignals(opened, screen !== null);
  return opened;
}

/** In a process of its own: the boot comes on stdin, and the reply goes to stdout. */
export async function superviseDetached(): Promise<void> {
  process.on('SIGUSR1', () => {});
  closeInheritedDescriptors();
  let reply: BootReply;
  try {
    const supervisor = await supervise((await json(process.stdin)) as Boot, null);
    reply = supervisor ? { kind: 'up', pid: process.pid, adopted: supervisor.adopted } : { kind: 'busy' };
  } catch (error) {
    reply = { kind: 'error', message: messageOf(error), exitCode: exitCodeOf(error) };
  }
  try {
    writeSync(1, `${JSON.stringify(reply)}\n`);
  } catch {
    // Whoever started us has gone, which is no reason to stop.
  }
  if (reply.kind !== 'up') exitAtOnce(1);
  silenceStandardStreams();
}
