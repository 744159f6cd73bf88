import { closeSync, constants, openSync, readSync, writeSync } from 'node:fs';
import { openPidfd } from './exit-watch.ts';
import { close, libc, type Readability, watchReadable } from './libc.ts';
import { listDescriptors, readDescriptor } from './procfs.ts';

const syscall = libc('long syscall(long number, int pidfd, int fd, unsigned int flags)');
const getsockname = libc('int getsockname(int fd, void *address, void *length)');
const getpeername = libc('int getpeername(int fd, void *address, void *length)');
const shutdown = libc('int shutdown(int fd, int how)');
const PIDFD_GETFD = 438;
const SHUT_WR = 1;
/** The address of a socket without a name is only its family. */
const UNNAMED_LENGTH = 2;
const END_OF_INPUT = '\x04';
let scratch: Buffer | undefined;

/** Our copy of the end at which one process reads another's output: of a pipe, a socket pair or a terminal. */
export class Channel {
  private readability: Readability | undefined;

  constructor(
    private readonly fd: number,
    readonly target: string,
  ) {}

  /** Takes the place of a reader that has gone. What is read is dropped: it may be a dump as well as a log. */
  drain(): void {
    if (this.readability) return;
    this.readability = watchReadable(this.fd, () => {
      scratch ??= Buffer.allocUnsafeSlow(65_536);
      try {
        if (readSync(this.fd, scratch) === 0) this.readability?.pause();
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') this.readability?.pause();
      }
    });
    // Where it is the other's input too, that ends as it would have without us.
    if (this.target.startsWith('socket:')) shutdown(this.fd, SHUT_WR);
    else if (isTerminalMaster(this.target)) attempt(() => writeSync(this.fd, END_OF_INPUT));
  }

  close(): void {
    this.readability?.close();
    (this.target.startsWith('pipe:') ? closeSync : close)(this.fd);
  }
}

/** Copies, up to `most`, of the ends at which `reader` may be reading the stdout or stderr of `writers`. */
export function copyChannels(reader: number, writers: readonly number[], most: number): Channel[] {
  const outputsOf = (pid: number): string[] => [1, 2].map((fd) => readDescriptor(pid, fd) ?? '');
  const outputs = new Set(writers.flatMap(outputsOf));
  for (const inherited of outputsOf(reader)) outputs.delete(inherited);
  const hasAny = (prefix: string): boolean => [...outputs].some((output) => output.startsWith(prefix));
  const [hasPipe, hasSocket, hasTerminal] = ['pipe:', 'socket:', '/dev/pts/'].map(hasAny);
  if (!hasPipe && !hasSocket && !hasTerminal) return [];
  const channels: Channel[] = [];
  for (const fd of listDescriptors(reader)) {
    if (channels.length >= most) break;
    const target = readDescriptor(reader, fd) ?? '';
    let copy: number | null = null;
    if (target.startsWith('pipe:') && outputs.has(target))
      copy = attempt(() => openSync(`/proc/${reader}/fd/${fd}`, constants.O_RDONLY | constants.O_NONBLOCK));
    else if (hasSocket && target.startsWith('socket:') && !outputs.has(target)) copy = copySocketPair(reader, fd);
    else if (hasTerminal && isTerminalMaster(target)) copy = copyDescriptor(reader, fd);
    if (copy !== null) channels.push(new Channel(copy, target));
  }
  return channels;
}

function isTerminalMaster(target: string): boolean {
  return /^\/dev\/(pts\/)?ptmx$/.test(target);
}

/** Any other socket, such as a listening one, must close with its process. */
function copySocketPair(pid: number, fd: number): number | null {
  const copy = copyDescriptor(pid, fd);
  if (copy === null) return null;
  const isPair = [getsockname, getpeername].every((getName) => {
    const length = Uint32Array.of(UNNAMED_LENGTH);
    return getName(copy, Buffer.alloc(UNNAMED_LENGTH), length) === 0 && length[0] === UNNAMED_LENGTH;
  });
  if (!isPair) close(copy);
  return isPair ? copy : null;
}

/** For what /proc cannot open again. It needs Linux 5.6, and the right to trace the process. */
export function copyDescriptor(pid: number, fd: number): number | null {
  const pidfd = openPidfd(pid);
  if (pidfd < 0) return null;
  const copy = syscall(PIDFD_GETFD, pidfd, fd, 0);
  close(pidfd);
  return copy < 0 ? null : copy;
}

/** No failure here may hold up a stop. */
function attempt<Result>(work: () => Result): Result | null {
  try {
    return work();
  } catch {
    return null;
  }
}
