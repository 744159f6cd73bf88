import { closeSync, constants, existsSync, fstatSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { attempt } from '../core/failure.ts';
import type { Fifo } from '../os/fifo.ts';

const NOTHING: Buffer = Buffer.alloc(0);

/** The start of a line that is too long to wait in its pipe. A copy on the disk keeps it for the next supervisor, if there is room. */
export class LineStart {
  bytes: Buffer;

  constructor(private readonly path: string) {
    this.bytes = existsSync(path) ? readFileSync(path) : NOTHING;
  }

  /** `data` is what was peeked. It moves to the file in one step, so that a kill neither loses nor repeats it. */
  takeFrom(fifo: Fifo, data: Buffer): void {
    let moved = 0;
    attempt(() => {
      const fd = openSync(this.path, constants.O_WRONLY | constants.O_CREAT, 0o600);
      if (fstatSync(fd).size === this.bytes.length) moved = fifo.moveTo(fd, this.bytes.length, data.length);
      closeSync(fd);
    });
    fifo.skip(data.length - moved);
    this.bytes = Buffer.concat([this.bytes, data]);
  }

  /** Once that much of it is in the log. */
  drop(length: number): void {
    if (length === 0) return;
    this.bytes = length < this.bytes.length ? Buffer.from(this.bytes.subarray(length)) : NOTHING;
    attempt(() => (this.bytes.length > 0 ? writeFileSync(this.path, this.bytes) : rmSync(this.path)));
  }
}
