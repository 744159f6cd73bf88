/** With its timestamps a piece stays under 128 KB. Larger strings each get fresh pages from V8, at a third of the speed. */
const PIECE_BYTES = 32 * 1024;
const stamped = Buffer.allocUnsafeSlow(2 ** 20);

/** Text with one character a byte, in which output passes through unchanged whatever its encoding. */
export function asBytes(text: string): string {
  return Buffer.from(text).toString('latin1');
}

/**
 * Puts `2027-01-02T03:04:05.678Z orders.0 ` before each line, and passes whole lines on, in a buffer that is valid only
 * during the call. The label is `asBytes`.
 */
export function stamp(lines: Buffer, label: string, write: (stamped: Buffer) => void): void {
  const prefix = `${new Date().toISOString()} ${label} `;
  let length = 0;
  for (let start = 0; start < lines.length; ) {
    const end = lines.indexOf(10, Math.min(start + PIECE_BYTES, lines.length - 1));
    const piece = `${prefix}${lines.toString('latin1', start, end).replaceAll('\n', `\n${prefix}`)}\n`;
    start = end + 1;
    if (length + piece.length > stamped.length) {
      write(stamped.subarray(0, length));
      length = 0;
    }
    if (piece.length > stamped.length) write(Buffer.from(piece, 'latin1'));
    else length += stamped.write(piece, length, 'latin1');
  }
  write(stamped.subarray(0, length));
}
