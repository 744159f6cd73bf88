import { MARK_VARIABLE } from './mark-variable.ts';
import { listPids, readStrings, sendSignal } from './procfs.ts';
import { dispositionOf } from './signal-disposition.ts';

/** Kills the other processes of our own run that ignore TERM. */
export function killThoseIgnoringTerm(): void {
  const mark = `${MARK_VARIABLE}=${process.env[MARK_VARIABLE]}`;
  for (const pid of listPids())
    if (dispositionOf(pid)('SIGTERM') === 'ignored' && readStrings(pid, 'environ').includes(mark))
      sendSignal(pid, 'SIGKILL');
}
