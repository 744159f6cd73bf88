import { isUtf8 } from 'node:buffer';
import { escapeUnprintable } from '../core/text.ts';

/** One line that a terminal shows as it is. */
export function printable(text: string, mostCharacters: number = Number.POSITIVE_INFINITY): string {
  return escapeUnprintable(shortened(text, mostCharacters));
}

/** Never leaves half of a surrogate pair, for which PHP would refuse the whole message. */
export function shortened(text: string, mostCharacters: number): string {
  const cut = text.length > mostCharacters ? `${text.slice(0, mostCharacters - 1)}…` : text;
  return cut.replace(/\p{Cs}/gu, '\ufffd');
}

/** A handler's output as text. Bytes that are not UTF-8 are written like `\xe9`, so that nothing is lost. */
export function decodeOutput(bytes: Buffer, escapeMark: string = '\\x'): string {
  if (isUtf8(bytes)) return bytes.toString();
  return bytes.toString('latin1').replace(/[\x80-\xff]+/g, (run) => {
    const part = Buffer.from(run, 'latin1');
    return isUtf8(part) ? part.toString() : Array.from(part, (byte) => escapeMark + byte.toString(16)).join('');
  });
}
