import { delimiter, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { parseCommandLine, whyMisread } from '../config/command-line.ts';
import { isFile } from '../config/runnable.ts';
import { shellQuote } from '../core/text.ts';
import { failureAt, type Place } from './input.ts';
import { isLiteral, partsOf, reference, type Template } from './template.ts';

/** The most readable `command` that runs exactly these words: a line where that reads back the same, else a list. */
export function commandOf(words: readonly Template[]): string | readonly Template[] {
  const line = words.map(quote).join(' ');
  return words.every(isLiteral) && isDeepStrictEqual(parseCommandLine(line), words) ? line : words;
}

/** The same for `args` and `interpreter`, which no shell reads. */
export function wordsOf(words: readonly Template[]): Template | readonly Template[] {
  return words.length > 0 && words.every((word) => quote(word) === word) ? words.join(' ') : words;
}

const SPLIT = '*';

/** Marks the references outside quotes for `splittingCommand`. `quoted` is the other tool's pattern for quoted text. */
export function markSplit(line: Template, quoted: string, splits: (name: string) => boolean = () => true): Template {
  return line.replace(new RegExp(`${quoted}|\\0([^\\0]*)\\0`, 'gs'), (piece, name?: string) =>
    name !== undefined && splits(name) ? reference(SPLIT + name) : piece,
  );
}

/** A shell line in which a marked variable's value is split into words, as supervisord and PM2 split it. A list would keep it whole. */
export function splittingCommand(words: readonly Template[]): string {
  const toShell = (word: Template): string =>
    partsOf(word)
      .map((part) => {
        if (typeof part === 'string') return part && shellQuote(part);
        // With the ?, a variable that is not set is an error, as it is in a list.
        return part.name.startsWith(SPLIT) ? `\${${part.name.slice(1)}?}` : `"\${${part.name}?}"`;
      })
      .join('');
  return `set -f; exec ${words.map((word) => (isLiteral(word) ? quote(word) : toShell(word))).join(' ')}`;
}

/** A line that the original gave to `sh -c`. */
export function shellCommand(line: string, place: Place): string {
  const argv = parseCommandLine(line);
  if (argv === null) throw failureAt(place, 'a quote in the command is never closed');
  if (!argv[0]) throw failureAt(place, 'the command is missing');
  const misread = whyMisread(line.trim());
  if (misread !== null) throw failureAt(place, misread);
  return line.trim();
}

function quote(word: string): string {
  return /^[\w@+:,./=%-]+$/.test(word) ? word : shellQuote(word);
}

export function findProgram(name: string, searchPath = ''): string | undefined {
  return searchPath
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => resolve(folder, name))
    .find(isFile);
}
