import { constants } from 'node:os';
import koffi from 'koffi';

type Call = (...args: unknown[]) => number;

/** The process's own symbols, which serves for glibc and musl alike. */
const library = koffi.load(null);

/**
 * Declared at first use: a declaration costs start-up time. Open files with Node only, as libc's `open` leaks into workers.
 * A name such as `prlimit64` falls back to `prlimit`: musl since 1.2.4 has only that, and it always takes 64 bits.
 */
export function libc(prototype: string): Call {
  let call: Call | undefined;
  return (...args) => {
    try {
      call ??= library.func(prototype) as Call;
    } catch {
      call = library.func(prototype.replace('64(', '(')) as Call;
    }
    return call(...args);
  };
}

/** The error code, such as `ENOENT`, of the call that has just failed. Nothing may come between the two. */
export function lastError(): string {
  const number = koffi.errno();
  // Not `getSystemErrorName`, which lacks some, such as ENOLCK.
  return Object.entries(constants.errno).find(([, known]) => known === number)?.[0] ?? `error ${number}`;
}

/** For a descriptor that Node did not open. */
export const close = libc('int close(int fd)');

export const fcntl = libc('int fcntl(int fd, int command, long argument)');

/** Unlike `process.exit`, it does not wait for a thread that is stuck writing to a stalled stdout. */
export const exitAtOnce = libc('void _exit(int code)') as (code: number) => never;

export interface Readability {
  resume(): void;
  pause(): void;
  close(): void;
}

/** Tells that a descriptor can be read, without reading it as Node's streams would. */
export function watchReadable(fd: number, onReadable: () => void): Readability {
  // koffi calls back outside Node's usual scope, where nothing reports an exception or runs promise jobs. An immediate does both.
  const callback = (): void => {
    try {
      onReadable();
      setImmediate(() => {});
    } catch (error) {
      setImmediate(() => {
        throw error;
      });
    }
  };
  const handle = koffi.node.poll(fd, { readable: true }, callback);
  return {
    resume: () => handle.start({ readable: true }, callback),
    pause: () => handle.stop(),
    close: () => handle.close(),
  };
}
