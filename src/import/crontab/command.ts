import { basename } from 'node:path';
import { splitWords } from '../../config/command-line.ts';
import { shellQuote } from '../../core/text.ts';

const WORD = String.raw`(?:'[^']*'|"[^"]*"|[^\s'";&|<>])+`;
const CHANGE_FOLDER = new RegExp(String.raw`^cd\s+(${WORD})\s*&&\s*(.+)$`, 's');
const FLOCK = new RegExp(
  String.raw`^(?:/\S*/)?flock((?:\s+(?:-w\s*0|--(?:wait|timeout)[=\s]0|-E\s*\d+|-[xeon]+|--(?:nb|nonblock(?:ing)?|exclusive|close)))+)\s+(?!-)(${WORD})\s+(.+)$`,
  's',
);
const FLOCK_COMMAND = new RegExp(String.raw`^(?:-c|--command)\s+(${WORD})(.*)$`, 's');

/** The first `%` ends the command. The rest is its input, in which each `%` is a line break. */
export function splitPercent(text: string): { line: string; input: string[] } {
  const pieces = [''];
  for (const [token] of text.matchAll(/\\.|./gs)) {
    if (token === '%') pieces.push('');
    else
      pieces[pieces.length - 1] +=
        token === '\\%' || (token === '\\\\' && pieces.length === 1) ? token.slice(1) : token;
  }
  const [line = '', ...input] = pieces;
  return { line: line.trim(), input: input.at(-1) === '' ? input.slice(0, -1) : input };
}

/** Whether a quote or substitution is still open, as `$(date +%F)` leaves it. */
export function isCutShort(line: string): boolean {
  return /["'`]|\$\([^)]*$/.test(line.replace(/\\.|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`/g, ''));
}

export function withInput(line: string, input: readonly string[], shell: string): string {
  return `printf '%s\\n' ${input.map(shellQuote).join(' ')} | ${shellQuote(shell)} -c ${shellQuote(line)}`;
}

/** `cd /srv/shop && rest` as a folder and the rest. Not with `||`, which would also answer a failed `cd`. */
export function splitFolder(line: string): { folder?: string; line: string } {
  const [, word = '', rest = ''] = CHANGE_FOLDER.exec(line) ?? [];
  const [folder] = splitWords(word) ?? [];
  return folder?.startsWith('/') && !rest.includes('||') && !/(?<![&<>])&(?!&)/.test(rest)
    ? { folder, line: rest }
    : { line };
}

/** For a command behind a `flock` that does not wait: the lock file, and the command alone if it can be lifted out. */
export function splitFlock(line: string, shell: string): { lock: string; inner: string | undefined } | undefined {
  const [, options = '', lock, rest = ''] = FLOCK.exec(line) ?? [];
  if (lock === undefined || !/\s-[xeo]*n|--n|(?:-w\s*|--wait.|--timeout.)0/.test(options)) return undefined;
  // Whatever follows ; || | or & runs without the lock.
  if (/[;|]|(?<![&<>])&(?![&>])/.test(rest.replace(/'[^']*'|"[^"]*"/g, ''))) return undefined;
  const [, quoted, tail = ''] = FLOCK_COMMAND.exec(rest) ?? [];
  if (quoted === undefined) return { lock, inner: rest };
  const [inner] = splitWords(quoted) ?? [];
  if (inner === undefined || tail.trim() === '') return { lock, inner };
  // flock gives its -c to $SHELL.
  return { lock, inner: splitWords(inner) ? `${inner}${tail}` : `${shellQuote(shell)} -c ${quoted}${tail}` };
}

/** Programs that only run what follows them. */
export const NOT_A_NAME =
  /^(?:(?:php|python|node|ruby|perl)[\d.]*|(?:ba|da|z)?sh|env|nice|ionice|nohup|timeout|flock|sudo|run-parts|exec|npm|npx|yarn|run|artisan|console|manage|rake|bundle|\d+[smhd]?|)$/;

/** A crontab has no names. The first word that says what the job does makes one: `backup`, `schedule-run`. */
export function nameOf(line: string): string {
  const script = line.replace(/^.*?\b(?:(?:ba|da|z)?sh|su|runuser|flock)\s[^'"]*?(?<=\s)-\w*c\s+['"]/s, '');
  const steps = script.split(/&&|\|\||;/).map((step) => step.replace(/[<>|].*|\s#.*/s, '').replace(/^[\s({]+/, ''));
  const step = steps.find((one) => !/^(?:cd|test|\[|\.|source|sleep|export|command)\s/.test(one)) ?? '';
  const name = step
    .split(/\s+/)
    .filter((word) => !/^-|=|\.lock$/.test(word))
    .map((word) => basename(word.replace(/["'(){}]/g, '')).replace(/\.(?:[a-z]{1,3}|phar)$/, ''))
    .find((word) => !NOT_A_NAME.test(word));
  return name?.replace(/[^\p{L}\p{N}_]+/gu, '-').replace(/^-|-$/g, '') || 'job';
}
