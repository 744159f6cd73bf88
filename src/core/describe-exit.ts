import type { Exit } from './status.ts';
import { formatDuration } from './units.ts';

/** Such as `exit 1 after 0.2s`. It tells our own kills from those that came from outside. */
export function describeExit(exit: Exit): string {
  if (exit.reason === 'spawn_failed') return `cannot start: ${exit.detail}`;
  const detail = exit.detail === null ? '' : ` (${exit.detail})`;
  const unhandled = exit.unhandled_signal ? `; it died of ${exit.unhandled_signal} instead of handling it` : '';
  return `${causeOf(exit)} after ${formatDuration(exit.uptime_ms)}${detail}${unhandled}`;
}

function causeOf({ reason, code, signal, forced }: Exit): string {
  const ended = forced ? 'killed' : 'stopped';
  switch (reason) {
    case 'exit':
      return `exit ${code}`;
    case 'signal':
      return signal === 'SIGKILL' ? 'SIGKILL from outside' : `signal ${signal}`;
    case 'memory_limit':
      return `${ended} for its memory`;
    case 'unhealthy':
      return `${ended} as unhealthy`;
    case 'timeout':
      return `timed out and ${ended}`;
    case 'max_uptime':
      return forced ? 'killed at max_uptime' : 'recycled';
    case 'killed':
      return 'killed by the supervisor';
    case 'stopped':
    case 'replaced':
    case 'spawn_failed':
      return reason;
    case 'unknown':
      return 'ended with an unknown code';
  }
}

/** The exit as a shell would report it. Never 0 for a run that was cut short, or whose end nobody saw. */
export function exitCodeFor({ reason, code, signal }: Exit): number {
  if (reason === 'spawn_failed') return 127;
  if (reason === 'timeout') return 124;
  if (signal !== null) return 128 + signalNumber(signal);
  return code === null || (code === 0 && reason !== 'exit') ? 1 : code;
}

/** In the order of their numbers on Linux, from 1. */
const SIGNALS =
  'HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS';
const FIRST_REALTIME_SIGNAL = 34;

export function signalNumber(signal: string): number {
  const [name = '', offset] = signal.slice(3).split('+');
  return offset === undefined ? SIGNALS.split(' ').indexOf(name) + 1 : FIRST_REALTIME_SIGNAL + Number(offset);
}
