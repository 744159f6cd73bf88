import { reapOne } from './children.ts';
import { readProc } from './procfs.ts';
import { dispositionOf, isPending, SIGNAL_NUMBERS } from './signal-disposition.ts';
import { traceSignals } from './trace.ts';

/** Whether it has a handler for the signal, blocks it or waits for signals. PHP and Node always have one, which by default ends them. */
export function catchesSignal(pid: number, signal: string): boolean {
  return dispositionOf(pid)(signal) === 'caught' || isInSigwait(pid);
}

/** For as long as it waits there, the signals that it waits for do not show as blocked. */
function isInSigwait(pid: number): boolean {
  return readProc(`${pid}/wchan`)?.includes('sigtimedwait') ?? false;
}

/**
 * Calls `onSignal` when a process gets one of `signals` and catches it. Only a tracer can see that, so this is
 * its tracer until then, or until either ends. It only passes each signal on.
 *
 * Returns a function that brings the watch up to date, or null where tracing is not allowed.
 */
export function watchForSignal(pid: number, signals: readonly string[], onSignal: () => void): (() => void) | null {
  const isTraced = traceSignals(pid, isInSigwait(pid), (number) => {
    if (!signals.some((signal) => SIGNAL_NUMBERS[signal] === number && catchesSignal(pid, signal))) return 'pass';
    onSignal();
    return 'last';
  });
  if (!isTraced) return null;
  return () => {
    // In this order: a signal that is no longer pending has already stopped the process.
    if (signals.some((signal) => isPending(pid, signal))) onSignal();
    else reapOne(pid);
  };
}

/** Keeps `signal` from a process each time that `isWithheld` says so, where tracing is allowed. */
export function withholdSignal(pid: number, signal: string, isWithheld: () => boolean): void {
  traceSignals(pid, false, (number) => (number === SIGNAL_NUMBERS[signal] && isWithheld() ? 'withhold' : 'pass'));
}
