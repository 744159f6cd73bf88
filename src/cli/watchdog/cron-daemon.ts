import { existsSync, readFileSync } from 'node:fs';
import { attempt, codeOf } from '../../core/failure.ts';
import { listPids, readProc, readStrings } from '../../os/procfs.ts';

const PID_FILES = ['/run/crond.pid', '/run/cron.pid', '/run/fcron.pid'];
/** systemd-cron has no process. It turns crontabs into timers. */
const SYSTEMD_CRON = ['/run/systemd/system', '/etc/systemd/system/multi-user.target.wants/cron.target'];

/** Null if it cannot be told, because `hidepid` hides root's processes and no PID file names one. */
export function isCronRunning(): boolean | null {
  const named = PID_FILES.flatMap((file) => attempt(() => Number.parseInt(readFileSync(file, 'latin1'), 10)) || []);
  if (named.some(isCron) || SYSTEMD_CRON.every(existsSync)) return true;
  if (readProc('1/comm') !== null) return listPids().some(isCron);
  return named.length === 0 ? null : named.some(isAnothers);
}

function isCron(pid: number): boolean {
  if (!/^(f?crond?|busybox.*)\n/.test(readProc(`${pid}/comm`) ?? '')) return false;
  // A script named cron has its interpreter here, and a zombie has nothing.
  const isDaemon = /^(\S*\/)?(busybox\S* )?f?crond?\b/.test(readStrings(pid, 'cmdline').join(' '));
  // The cron of a container has a second pid, and does not read our crontab.
  return isDaemon && !/^NSpid:\s+\d+\s+\d/m.test(readProc(`${pid}/status`) ?? '');
}

/** The kernel admits this much of a hidden process. */
function isAnothers(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}
