import { QUOTED } from '../../core/shell.ts';
import { commandOf, markSplit, splittingCommand } from '../command.ts';
import type { Value } from '../draft.ts';
import { reference, referencesOf, type Template } from '../template.ts';
import type { SectionKeys } from './keys.ts';

export function readCommand(keys: SectionKeys, sharedUmask: string | undefined, isFastCgi: boolean): Value {
  const line = keys.text('command') || keys.fail('command', `[${keys.section.name}] needs one`);
  const bare = outsideQuotes(line);
  const split = splitVariables(bare, keys);
  const own =
    splitCommand(markSplit(line, QUOTED.source, (name) => split.has(name))) ??
    keys.fail('command', 'a quote is never closed; " ;" and " #" begin a comment even inside one');
  if (/[“”‘’]/.test(bare)) keys.note('command: curly quotes are plain text, here as in supervisord');
  if (/(?:^|\s)(?:&&?|\|\|?|\d?>|<)|\$[\w{(]|^\w+=/.test(bare))
    keys.note('command: supervisord runs no shell, so its shell syntax was plain text, and still is');
  if (own.some((word) => word.startsWith('\n')))
    keys.note('command: supervisord makes a \\ at the end of a line a line break in the argument; you may remove it');

  const umask = readUmask(keys) ?? sharedUmask;
  // A FastCGI program takes its socket as stdin.
  const script = `${umask === undefined ? '' : `umask ${umask} && `}exec "$@"${isFastCgi ? ' <&3' : ''}`;
  const words = umask === undefined && !isFastCgi ? own : ['/bin/sh', '-c', script, 'sh', ...own];
  const unset = [...split].filter((name) => !(name in keys.env));
  if (unset.length > 0) keys.note(`command: ${unset.join(', ')}: not set here; "check" and "start" need a value`);
  if (split.size === 0) return commandOf(words);
  keys.note(`command: a shell splits ${[...split].join(', ')} into words; quotes in the value are not read`);
  return splittingCommand(words);
}

export function readUmask(keys: SectionKeys): string | undefined {
  return keys.parsed('umask', 'an octal number such as 022', (text) => /^(?:0o)?([0-7]{1,4})$/.exec(text)?.[1]);
}

/** supervisord expands before it splits, so an unquoted variable may be several words or none, unless it is seen to be one. */
function splitVariables(bare: Template, { env }: SectionKeys): Set<string> {
  const names = referencesOf(bare).map(({ name }) => name);
  const isWholeCommand = (name: string): boolean => bare === reference(name);
  return new Set(
    names.filter((name) => name !== 'WORKER_INSTANCE' && (/^$|\s/.test(env[name] ?? '') || isWholeCommand(name))),
  );
}

const WORD = new RegExp(String.raw`(?:${QUOTED.source}|[^ \t\r\n'"\\])+`, 'gs');

/** Python's `shlex.split`: quotes and backslashes, and nothing else of a shell. Null if a quote is open. */
export function splitCommand(command: Template): Template[] | null {
  if (/['"\\]/.test(outsideQuotes(command))) return null;
  return (command.match(WORD) ?? []).map((word) =>
    word.replace(QUOTED, (piece) => {
      if (piece.startsWith('\\')) return piece.slice(1);
      return piece.startsWith('"') ? piece.slice(1, -1).replace(/\\(["\\])/g, '$1') : piece.slice(1, -1);
    }),
  );
}

function outsideQuotes(command: Template): Template {
  return command.replace(QUOTED, '_');
}
