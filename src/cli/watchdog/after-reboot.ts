import { existsSync, statSync } from 'node:fs';
import { type AfterReboot, afterReboot } from '../../core/after-reboot.ts';
import { MARK_VARIABLE, NO_RUN } from '../../os/mark-variable.ts';
import { readProc, readStrings } from '../../os/procfs.ts';
import { type Location, privateDir } from '../../store/location.ts';
import { findStarters } from './starters.ts';

/** The kernel's PROC_PID_INIT_INO. */
const HOST_PID_NAMESPACE = 0xeffffffc;

/**
 * Does the reading now, so that it can overlap the wait for the supervisor, whose pid then gives the answer. That is
 * null where it cannot be told, as for another user's supervisor, whose crontab is not ours.
 */
export async function lookAheadToReboot(location: Location): Promise<(pid: number) => AfterReboot | null> {
  try {
    if (statSync(privateDir(location.stateDir)).uid !== process.getuid?.()) return () => null;
    const isContained = isInContainer();
    const starters = await findStarters(location).catch((error) => {
      // Its user may well have no name.
      if (isContained) return [];
      throw error;
    });
    return (pid) => afterReboot(starters, isContained ? 'container' : isDetached(pid) ? null : 'foreground');
  } catch {
    return () => null;
  }
}

/** One that boots like a host does not count. Not by /.dockerenv, which a virtual machine's image may have kept. */
function isInContainer(): boolean {
  const boots = existsSync('/run/systemd/system') || /^(openrc-)?init\n/.test(readProc('1/comm') ?? '');
  return !boots && statSync('/proc/self/ns/pid').ino !== HOST_PID_NAMESPACE;
}

function isDetached(pid: number): boolean {
  return readStrings(pid, 'environ').includes(`${MARK_VARIABLE}=${NO_RUN}`);
}
