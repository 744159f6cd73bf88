import { access, writeSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import { setFlagsFromString } from 'node:v8';
import type { BootReply } from '../control/protocol.ts';
import type { Boot } from '../control/requests.ts';
import { exitCodeOf, messageOf } from '../core/failure.ts';
import { handlersFor } from '../daemon/handlers.ts';
import type { Screen } from '../daemon/journal.ts';
import { Locks } from '../daemon/locks.ts';
import { catchSignals } from '../daemon/signals.ts';
import { Supervisor } from '../daemon/supervisor.ts';
import { startReaping } from '../os/children.ts';
import { closeInheritedDescriptors, keepInheritedDescriptorsFromChildren } from '../os/descriptors.ts';
import { exitAtOnce } from '../os/libc.ts';
import { PROCESS_TITLE } from '../store/holder.ts';

/** Supervises in this process until it is stopped. Null if another supervisor has the config. */
export async function supervise(boot: Boot, screen: Screen | null): Promise<Supervisor | null> {
  process.title = `${PROCESS_TITLE} ${boot.location.configFile}`;
  // It allocates little and lives long, and the optimizer costs it more than it saves. Set only now,
  // as on the command line these would make Node compile its own modules afresh.
  for (const flag of ['--no-opt', '--no-maglev', '--semi-space-growth-factor=1']) setFlagsFromString(flag);
  // libuv starts its threads at their first task, and aborts if it cannot. Later, workers may have used up the process limit.
  access('/', () => {});
  keepInheritedDescriptorsFromChildren();
  const locks = await Locks.acquire(boot.location);
  if (!locks) return null;
  const opened = Promise.resolve().then(() => open(boot, locks, screen));
  catchSignals(opened, screen !== null);
  return opened;
}

async function open(boot: Boot, locks: Locks, screen: Screen | null): Promise<Supervisor> {
  // So that it keeps no release folder or mount busy.
  process.chdir('/');
  startReaping();
  const supervisor = new Supervisor(boot, locks, screen);
  // Its runs are better off with a supervisor that stumbled than with none.
  process.on('uncaughtException', (error) => supervisor.journal.note(null, `internal error: ${error?.stack ?? error}`));
  await supervisor.open(boot, handlersFor(supervisor)).catch((error) => {
    supervisor.leave(exitCodeOf(error));
    throw error;
  });
  return supervisor;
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
}
