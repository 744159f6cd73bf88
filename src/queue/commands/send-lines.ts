import { isUtf8 } from 'node:buffer';
import { EXIT, Failure, messageOf } from '../../core/failure.ts';
import { isJson } from '../json.ts';
import { printable } from '../printable.ts';
import type { Outgoing } from '../store/outgoing.ts';
import { PAGE } from '../store/store.ts';

const ONLY_PRINTED = 'Each printed id is a message that was sent.';

/** Sends stdin, one value a line, with as many together as have arrived. It stops at the first bad line. */
export async function sendLines(
  outgoingOf: (dataJson: string) => Outgoing,
  sendAll: (messages: readonly Outgoing[]) => Promise<string[]>,
  report: (ids: readonly string[]) => Promise<void>,
): Promise<void> {
  let number = 0;
  let batch: Outgoing[] = [];
  let firstNumber = 0;
  let lastNumber = 0;
  const flush = async (): Promise<void> => {
    const messages = batch;
    batch = [];
    if (messages.length === 0) return;
    const ids = await sendAll(messages).catch((error) => {
      throw new Failure(`Line ${firstNumber}: ${messageOf(error)} ${ONLY_PRINTED}`);
    });
    await report(ids).catch((error) => {
      throw new Failure(
        `Cannot print the ids: ${messageOf(error)}. Lines 1 to ${lastNumber} were sent, and no others.`,
      );
    });
  };
  for await (const lines of linesOfStdin()) {
    try {
      for (const line of lines) {
        const message = readLine(line, ++number, outgoingOf);
        if (message && batch.push(message) === 1) firstNumber = number;
        if (message) lastNumber = number;
        if (batch.length === PAGE.messages) await flush();
      }
    } finally {
      await flush();
    }
  }
}

function readLine(line: string, number: number, outgoingOf: (dataJson: string) => Outgoing): Outgoing | null {
  const bytes = Buffer.from(line, 'latin1');
  const dataJson = bytes.toString().trim();
  if (dataJson === '') return null;
  if (!isUtf8(bytes) || !isJson(dataJson)) {
    const text = `Line ${number} is not JSON in UTF-8: ${printable(dataJson, 60)}. The lines before it were sent.`;
    throw new Failure(text, EXIT.usage);
  }
  try {
    return outgoingOf(dataJson);
  } catch (error) {
    throw new Failure(`Line ${number}: ${messageOf(error)} ${ONLY_PRINTED}`);
  }
}

/** The lines that each read completes, with a character for each byte. */
async function* linesOfStdin(): AsyncGenerator<string[]> {
  let partial = '';
  for await (const chunk of process.stdin.setEncoding('latin1')) {
    const lines: string[] = chunk.split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? '';
    yield lines;
  }
  yield [partial];
}
