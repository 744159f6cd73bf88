import { ChildProcess } from 'node:child_process';
import { constants } from 'node:os';
import { libc } from './libc.ts';

export type WaitStatus =
  { readonly kind: 'exit'; readonly code: number } | { readonly kind: 'signal'; readonly signal: string };

type TraceListener = (signal: number, isEvent: boolean) => void;

const waitpid = libc('int waitpid(int pid, void *status, int options)');
export const ptrace = libc('long ptrace(int request, int pid, long address, long data)');
const PTRACE_DETACH = 17;
const SYSCALL_STOP = 0x80;
const WNOHANG = 1;
const STOPPED = 0x7f;
const FIRST_REALTIME_SIGNAL = 34;
const status = new Int32Array(1);
const listeners = new Map<number, (status: WaitStatus) => void>();
const traced = new Map<number, TraceListener>();
let nodeChildren = 0;

/**
 * We wait for our children ourselves. Node would report death by a real-time signal as exit 0, ask
 * about every child on each SIGCHLD, and leave the orphans that come to PID 1.
 */
export function startReaping(): void {
  // A child that was never spawned has the same handle, so this costs no process.
  if (!closeHandle(new ChildProcess()))
    throw new Error(
      `Node ${process.version} has changed how it holds child processes, so their exit codes would be lost. Use an earlier Node, or upgrade tsup-ervisor.`,
    );
  process.on('SIGCHLD', reap);
}

/** Takes the child from libuv, so that we get its true wait status. It never throws, as the child is running by now. */
export function takeChild(child: ChildProcess, pid: number, listener: (status: WaitStatus) => void): void {
  listeners.set(pid, listener);
  if (closeHandle(child)) return;
  // libuv still waits for it too, and may be first.
  child.once('exit', (code, signal) =>
    report(pid, signal ? { kind: 'signal', signal } : { kind: 'exit', code: code ?? 0 }),
  );
}

/** For a child of the program that this process was before. */
export function adoptChild(pid: number, listener: (status: WaitStatus) => void): void {
  listeners.set(pid, listener);
}

/** Waits for a child that has ended or been killed. Its listener is not told. */
export function collect(pid: number): WaitStatus | null {
  listeners.delete(pid);
  return waitpid(pid, status, 0) === pid ? decodeStatus(status[0] ?? 0) : null;
}

/** `_handle` is private to Node. Closing it is the only way to make libuv forget a child. */
function closeHandle(child: ChildProcess): boolean {
  try {
    (child as unknown as { _handle: { close(): void } })._handle.close();
    return true;
  } catch {
    return false;
  }
}

/** While `work` runs, only children passed to `takeChild` are reaped, so a library can wait for its own. */
export async function sparingNodeChildren<Result>(work: () => Promise<Result>): Promise<Result> {
  nodeChildren += 1;
  try {
    return await work();
  } finally {
    nodeChildren -= 1;
    reap();
  }
}

/** The stops of a process that we trace come through `waitpid` too. */
export function onTraceStop(pid: number, listener: TraceListener | null): void {
  if (listener) traced.set(pid, listener);
  else traced.delete(pid);
}

export function reap(): void {
  if (nodeChildren > 0) for (const pid of [...listeners.keys(), ...traced.keys()]) reapOne(pid);
  else while (reapOne(-1));
}

export function reapOne(which: number): boolean {
  const pid = waitpid(which, status, WNOHANG);
  if (pid <= 0) return false;
  const raw = status[0] ?? 0;
  // A trace outlives an upgrade in place, and its listener does not.
  const letGo: TraceListener = (signal, isEvent) =>
    ptrace(PTRACE_DETACH, pid, 0, isEvent || signal & SYSCALL_STOP ? 0 : signal);
  if ((raw & 0xff) === STOPPED) (traced.get(pid) ?? letGo)((raw >> 8) & 0xff, raw >> 16 !== 0);
  else report(pid, decodeStatus(raw));
  return true;
}

function report(pid: number, ended: WaitStatus): void {
  const listener = listeners.get(pid);
  listeners.delete(pid);
  traced.delete(pid);
  listener?.(ended);
}

export function decodeStatus(raw: number): WaitStatus {
  const number = raw & 0x7f;
  if (number === 0) return { kind: 'exit', code: (raw >> 8) & 0xff };
  const name = Object.entries(constants.signals).find(([, known]) => known === number)?.[0];
  return { kind: 'signal', signal: name ?? `SIGRTMIN+${number - FIRST_REALTIME_SIGNAL}` };
}
