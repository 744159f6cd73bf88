import { formatMoment } from '../../client/time.ts';
import { codeOf, Failure, messageOf } from '../../core/failure.ts';
import { parseLabel } from '../../core/spec.ts';
import { escapeUnprintable, plainText } from '../../core/text.ts';
import { type Line, textOf } from '../../logs/read/line.ts';
import { asBytes } from '../../logs/stamp.ts';
import { paint } from '../print.ts';
import { labelColumn } from '../render/label.ts';
import { terminalLines } from '../render/output.ts';
import { widthOf } from '../render/table.ts';

const BATCH_LENGTH = 64 * 1024;

/** At the reader's pace, so that memory stays flat. Throws EPIPE, which ends a command quietly, once it has gone. */
export async function printLines(lines: Iterable<Line>, { encoding, render }: Format): Promise<number> {
  let batch = '';
  let count = 0;
  for (const line of lines) {
    batch += `${render(line)}\n`;
    count += 1;
    if (batch.length < BATCH_LENGTH) continue;
    await printOrThrow(batch, encoding);
    batch = '';
  }
  if (batch !== '') await printOrThrow(batch, encoding);
  return count;
}

/** Unlike `print`, it says why a write failed. */
export function printOrThrow(text: string, encoding: BufferEncoding): Promise<void> {
  const { stdout } = process;
  // The callback gets the error too.
  if (stdout.listenerCount('error') === 0) stdout.on('error', () => {});
  return new Promise((resolve, reject) => {
    stdout.write(text, encoding, (error) => {
      if (!error) resolve();
      else reject(codeOf(error) === 'EPIPE' ? error : new Failure(`cannot write the output: ${messageOf(error)}`));
    });
  });
}

export interface Format {
  readonly encoding: 'latin1' | 'utf8';
  render(line: Line): string;
}

/** For a pipe or file: the stored bytes. Among several workers, a line without a stamp gets its label. */
export function storedFormat(isOneName: boolean): Format {
  return {
    encoding: 'latin1',
    render: ({ bytes, textAt, label }) => (textAt > 0 || isOneName ? bytes : `${asBytes(label)} ${bytes}`),
  };
}

/** As a supervisor in the foreground shows it. The column of labels widens when a longer one turns up. */
export function terminalFormat(labelWidth: number): Format {
  let width = labelWidth;
  const forTerminal = terminalLines(1);
  return {
    encoding: 'utf8',
    render(line) {
      const label = plainText(line.label);
      width = Math.max(width, widthOf(label));
      return `${timeOf(line)}${labelColumn(label, width)}${forTerminal(label, textOf(line))}`;
    },
  };
}

/** An object a line. Control characters are escaped, so it is safe on a terminal too. */
export const JSON_FORMAT: Format = {
  encoding: 'utf8',
  render(line) {
    const time = line.textAt > 0 ? new Date(line.timeMs).toISOString() : null;
    return escapeUnprintable(JSON.stringify({ time, ...parseLabel(line.label), message: textOf(line) }));
  },
};

export function timeOf({ textAt, timeMs }: Line): string {
  return paint.dim(textAt > 0 ? formatMoment(new Date(timeMs).toISOString()) : '--:--:--');
}
