import { closeSync, constants, fchownSync, openSync, readSync } from 'node:fs';
import { close, fcntl, lastError, libc } from './libc.ts';
import { F_SETPIPE_SZ, openPipe } from './pipe.ts';

const mkfifo = libc('int mkfifo(const char *path, unsigned int mode)');
const tee = libc('long tee(int from, int to, size_t length, unsigned int flags)');
const splice = libc(
  'long splice(int from, void *fromOffset, int to, void *toOffset, size_t length, unsigned int flags)',
);
const F_DUPFD = 0;
const F_GETPIPE_SZ = 1032;
/** Shell scripts use the descriptors below this for their own redirections. */
export const LOWEST_READER_FD = 10;
const SPLICE_F_NONBLOCK = 2;
/** Half of the largest pipe, so that a flooding writer fills one half while we store the other. */
const PEEK_BYTES = 2 ** 19;

export interface RunEnds {
  readonly writer: number;
  readonly reader: number;
  close(): void;
}

/**
 * A named pipe that a run writes to. The run holds a read end too, so it never sees EPIPE and
 * the next supervisor reads on where a killed one stopped.
 */
export class Fifo {
  readonly fd: number;

  constructor(path: string) {
    if (mkfifo(path, 0o600) !== 0) {
      const code = lastError();
      if (code !== 'EEXIST') throw new Error(`cannot create ${path}: ${code}`);
    }
    this.fd = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  }

  get capacityBytes(): number {
    return fcntl(this.fd, F_GETPIPE_SZ, 0);
  }

  resize(capacityBytes: number): void {
    fcntl(this.fd, F_SETPIPE_SZ, capacityBytes);
  }

  /** The kernel refuses while the pipe holds more than that. */
  shrinkTo(capacityBytes: number): void {
    if (this.capacityBytes > capacityBytes) this.resize(capacityBytes);
  }

  /**
   * `writer` is write-only, as programs take a readable stdout for one whose reader has gone. Any process that is
   * spawned before `close` inherits `reader`. The owner can open /dev/stdout.
   */
  openForRun(owner: { uid: number; gid: number } | null): RunEnds {
    if (owner && process.geteuid?.() === 0) fchownSync(this.fd, owner.uid, owner.gid);
    const path = `/proc/self/fd/${this.fd}`;
    const opened = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      const writer = openSync(path, constants.O_WRONLY);
      // Unlike what Node opens, a duplicate stays open across exec.
      const reader = fcntl(opened, F_DUPFD, LOWEST_READER_FD);
      return {
        writer,
        reader,
        close() {
          closeSync(writer);
          close(reader);
        },
      };
    } finally {
      closeSync(opened);
    }
  }

  /** What is waiting, left in the pipe. Valid until the next peek of any pipe. */
  peek(mostBytes: number): Buffer {
    const { copyIn, copyOut, buffer } = tools();
    const length = tee(this.fd, copyIn, Math.min(mostBytes, buffer.length), SPLICE_F_NONBLOCK);
    return buffer.subarray(0, length > 0 ? readSync(copyOut, buffer, 0, length, null) : 0);
  }

  /** Returns how much has moved. */
  moveTo(file: number, offset: number, length: number): number {
    return Math.max(0, splice(this.fd, null, file, new BigInt64Array([BigInt(offset)]), length, SPLICE_F_NONBLOCK));
  }

  skip(length: number): void {
    splice(this.fd, null, tools().nowhere, null, length, SPLICE_F_NONBLOCK);
  }

  close(): void {
    closeSync(this.fd);
  }
}

/** Large pipes carry a run through an outage. Past the user's quota, though, all its new pipes shrink to 8 KB. */
export function fifoCapacity(fifos: number): number {
  const share = 2 ** Math.floor(Math.log2(2 ** 24 / Math.max(1, fifos)));
  return Math.min(2 ** 20, Math.max(2 ** 14, share));
}

let shared: { copyIn: number; copyOut: number; nowhere: number; buffer: Buffer } | undefined;

function tools(): NonNullable<typeof shared> {
  if (shared) return shared;
  const { read: copyOut, write: copyIn } = openPipe();
  fcntl(copyIn, F_SETPIPE_SZ, PEEK_BYTES);
  shared = { copyIn, copyOut, nowhere: openSync('/dev/null', 'w'), buffer: Buffer.allocUnsafeSlow(PEEK_BYTES) };
  return shared;
}
