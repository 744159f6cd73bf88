import { Failure } from '../core/failure.ts';
import {
  findLockHolders,
  listDescriptors,
  type ProcessId,
  readDescriptor,
  readProcess,
  readStrings,
  sendSignal,
  uidOf,
} from '../os/procfs.ts';
import { type Location, privateDir } from './location.ts';

export const PROCESS_TITLE = 'tsup-ervisor';

/** Asks a supervisor to make its socket again. One that does not know the signal ignores it. */
export const ROUSE_SIGNAL = 'SIGURG';

export interface Holder extends ProcessId {
  readonly uid: number;
  /** It uses this state directory. If not, it is another user's, or was given another `--state-dir`. */
  readonly isOurs: boolean;
}

/** The supervisor that holds this config, whether or not it answers. */
export function findHolder(location: Location): Holder | null {
  const holder = lookForHolder(location);
  // One that is just starting or exiting holds its locks in part, and for that moment looks like a stranger.
  return holder && !holder.isOurs ? lookForHolder(location) : holder;
}

export function assertOurs(holder: Holder | null): void {
  if (holder && !holder.isOurs)
    throw new Failure(
      `the supervisor of this config is running (${describeHolder(holder)}). Run this command the way that it was started.`,
    );
}

export function rouse({ pid, isOurs }: Holder): void {
  if (isOurs) sendSignal(pid, ROUSE_SIGNAL);
}

function lookForHolder({ configFile, stateDir }: Location): Holder | null {
  const ownLock = supervisorLocking(privateDir(stateDir));
  const holder = ownLock ?? supervisorLocking(configFile);
  if (!holder) return null;
  const lostItsState = (): boolean =>
    listDescriptors(holder.pid).some((fd) => readDescriptor(holder.pid, fd) === `${privateDir(stateDir)} (deleted)`);
  return {
    pid: holder.pid,
    startTime: holder.startTime,
    uid: uidOf(holder.pid),
    isOurs: ownLock !== null || lostItsState(),
  };
}

export function supervisorLocking(path: string): ProcessId | null {
  const pid = findLockHolders(path).find((holder) => readStrings(holder, 'cmdline')[0]?.startsWith(PROCESS_TITLE));
  return pid === undefined ? null : readProcess(pid);
}

export function describeHolder({ pid, uid, isOurs }: Holder): string {
  if (isOurs) return `pid ${pid}`;
  return uid === process.getuid?.()
    ? `pid ${pid}, with another state directory`
    : `pid ${pid}, as another user (uid ${uid})`;
}
