import { constants } from 'node:os';
import { onTraceStop, ptrace, reapOne } from './children.ts';
import { monotonicMs } from './clock.ts';
import { libc } from './libc.ts';

const ptraceInto = libc('long ptrace(int request, int pid, long size, void *buffer)');
const [CONT, DETACH, SYSCALL, SEIZE, INTERRUPT, LISTEN, GET_SYSCALL_INFO] = [7, 17, 24, 0x4206, 0x4207, 0x4208, 0x420e];
const TRACESYSGOOD = 1;
const { SIGTRAP } = constants.signals;
const SYSCALL_STOP = SIGTRAP | 0x80;
const SYSCALL_ENTRY = 1;
const RT_SIGTIMEDWAIT = ({ x64: 128, arm64: 137 } as Record<string, number>)[process.arch];
const MOST_INTERRUPT_MS = 50;

/** `last` lets the signal through, and ends the tracing. */
export type Verdict = 'pass' | 'withhold' | 'last';

/**
 * Asks `judge` about each signal that a process gets. False where tracing is not allowed.
 * A signal that `sigwait` takes is never delivered, and shows only as the result of that call.
 */
export function traceSignals(pid: number, isInSigwait: boolean, judge: (signal: number) => Verdict): boolean {
  if (ptrace(SEIZE, pid, 0, TRACESYSGOOD) !== 0) return false;
  const resume = isInSigwait ? SYSCALL : CONT;
  let [hasStopped, call] = [false, -1];
  const takenBySigwait = (): number => {
    // `struct ptrace_syscall_info`: the kind of stop first, and the call's number or its result at byte 24.
    const info = Buffer.alloc(32);
    ptraceInto(GET_SYSCALL_INFO, pid, info.length, info);
    if (info[0] !== SYSCALL_ENTRY) return call === RT_SIGTIMEDWAIT ? info.readInt32LE(24) : 0;
    call = info.readInt32LE(24);
    return 0;
  };
  onTraceStop(pid, (number, isEvent) => {
    hasStopped = true;
    // The only events are our interrupt, SIGSTOP and SIGCONT. LISTEN leaves it stopped.
    if (isEvent) return void ptrace(number === SIGTRAP ? resume : LISTEN, pid, 0, 0);
    const signal = number === SYSCALL_STOP ? takenBySigwait() : number;
    const verdict = signal > 0 ? judge(signal) : 'pass';
    ptrace(
      verdict === 'last' ? DETACH : resume,
      pid,
      0,
      number === SYSCALL_STOP || verdict === 'withhold' ? 0 : number,
    );
    if (verdict === 'last') onTraceStop(pid, null);
  });
  // Only a call that begins under the tracer is seen, so the present one must end before any signal is sent.
  if (isInSigwait && ptrace(INTERRUPT, pid, 0, 0) === 0)
    for (const end = monotonicMs() + MOST_INTERRUPT_MS; !hasStopped && monotonicMs() < end; ) reapOne(pid);
  return true;
}
