import { isUtf8 } from 'node:buffer';

const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** One line that a terminal shows as it is. The escapes are JSON's, so JSON on one line keeps its meaning. */
export function printable(text: string, mostCharacters: number = Number.POSITIVE_INFINITY): string {
  return shortened(text, mostCharacters).replace(UNPRINTABLE, (character) =>
    character === '\n' ? '\\n' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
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
