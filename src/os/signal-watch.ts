import { constants } from 'node:os';
import { onTraceStop, reapOne } from './children.ts';
import { libc } from './libc.ts';
import { readProc } from './procfs.ts';

const ptrace = libc('long ptrace(int request, int pid, long address, long data)');
const [CONT, DETACH, SEIZE, LISTEN] = [7, 17, 0x4206, 0x4208];
const NUMBERS: Readonly<Record<string, number>> = constants.signals;

/** Whether it has a handler for the signal, or blocks it. PHP and Node always have one, which by default ends them. */
export function catchesSignal(pid: number, signal: string): boolean {
  return isInMask(pid, /^Sig(?:Cgt|Blk):\s(\w+)/gm, signal);
}

function isInMask(pid: number, masks: RegExp, signal: string): boolean {
  const bit = 1n << BigInt((NUMBERS[signal] ?? 0) - 1);
  return [...(readProc(`${pid}/status`) ?? '').matchAll(masks)].some(([, mask]) => BigInt(`0x${mask}`) & bit);
}

/**
 * Calls `onSignal` when a process gets one of `signals` and catches it. Only a tracer can see that, so this is
 * its tracer until then, or until either ends. It only passes each signal on.
 *
 * Returns a function that brings the watch up to date, or null where tracing is not allowed.
 */
export function watchForSignal(pid: number, signals: readonly string[], onSignal: () => void): (() => void) | null {
  if (ptrace(SEIZE, pid, 0, 0) !== 0) return null;
  onTraceStop(pid, (number, isEvent) => {
    // Without options, the only events are those of SIGSTOP and SIGCONT. LISTEN leaves it stopped.
    if (isEvent) return void ptrace(number === NUMBERS.SIGTRAP ? CONT : LISTEN, pid, 0, 0);
    const isAwaited = signals.some((signal) => NUMBERS[signal] === number && catchesSignal(pid, signal));
    ptrace(isAwaited ? DETACH : CONT, pid, 0, number);
    if (!isAwaited) return;
    onTraceStop(pid, null);
    onSignal();
  });
  return () => {
    // In this order: a signal that is no longer pending has already stopped the process.
    if (signals.some((signal) => isInMask(pid, /^ShdPnd:\s(\w+)/gm, signal))) onSignal();
    else reapOne(pid);
  };
}
