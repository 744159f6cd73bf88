const NOTHING: Buffer = Buffer.alloc(0);

/** The last bytes of a stream: at least `keptBytes`, once there have been that many. It grows only as needed. */
export class Tail {
  private buffer = NOTHING;
  private length = 0;

  constructor(private readonly keptBytes: number) {}

  /** Valid until the next `add`. */
  get bytes(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  add(chunk: Buffer): void {
    const added = Math.min(chunk.length, this.keptBytes);
    if (this.length + added > this.buffer.length) {
      const kept = this.buffer.subarray(Math.max(0, this.length + added - this.keptBytes), this.length);
      // With room to spare, so that it is not moved for each line.
      const size = Math.ceil((kept.length + added) * 1.25);
      if (size > this.buffer.length) this.buffer = Buffer.allocUnsafeSlow(size);
      this.length = kept.copy(this.buffer);
    }
    this.length += chunk.copy(this.buffer, this.length, chunk.length - added);
  }

  clear(): void {
    this.length = 0;
  }
}
