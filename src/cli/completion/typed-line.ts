import type { Command, Option } from 'commander';
import { unquote } from '../../core/shell.ts';

/** Where the cursor stands in the grammar of the CLI. */
export interface Position {
  readonly command: Command;
  readonly operands: readonly string[];
  /** By the name that commander gives each option, such as `stateDir`. A flag has an empty value. */
  readonly values: ReadonlyMap<string, string>;
  /** The option whose value comes next. */
  readonly pending: Option | undefined;
  readonly isPastOptions: boolean;
}

/** Commander's own parser would reject a line that is half typed, or act on it. */
export function positionAfter(program: Command, words: readonly string[]): Position {
  let command = program;
  let pending: Option | undefined;
  let isPastOptions = false;
  const operands: string[] = [];
  const values = new Map<string, string>();
  for (const word of words) {
    if (pending) {
      values.set(pending.attributeName(), word);
      pending = undefined;
    } else if (isPastOptions || !/^-./.test(word)) {
      const subcommand = operands.length === 0 && command.commands.find((known) => known.name() === word);
      if (subcommand) command = subcommand;
      else operands.push(word);
    } else if (word === '--') {
      isPastOptions = true;
    } else {
      for (const { option, value } of optionsIn(word, command)) {
        if (option.required && value === undefined) pending = option;
        else values.set(option.attributeName(), value ?? '');
      }
    }
  }
  return { command, operands, values, pending, isPastOptions };
}

/** The command's own, then those of the commands above it. */
export function optionsOf(command: Command): Option[] {
  const help = command.createHelp();
  return [...help.visibleOptions(command), ...help.visibleGlobalOptions(command)];
}

/** `--config=FILE`, `-cFILE`, or `-fn` for two. */
function optionsIn(word: string, command: Command): { option: Option; value: string | undefined }[] {
  const isLong = word.startsWith('--');
  const [flag, rest] = isLong ? word.split(/=(.*)/s) : [word.slice(0, 2), word.slice(2) || undefined];
  const option = optionsOf(command).find(({ short, long }) => flag === short || flag === long);
  if (!option) return [];
  if (isLong || option.required || rest === undefined) return [{ option, value: rest }];
  return [{ option, value: undefined }, ...optionsIn(`-${rest}`, command)];
}

/** A quote may be open, as the line is still being typed. */
const WORD = /(?:'[^']*'?|"(?:\\.?|[^"\\])*"?|\\.?|[^\s'"\\])+/gs;

/** As a shell would pass them, with `~` and variables expanded. Nothing is run. A trailing blank begins a word. */
export function wordsOf(line: string, env: NodeJS.ProcessEnv): string[] {
  const matches = [...line.matchAll(WORD)];
  const last = matches.at(-1);
  const endsInWord = last !== undefined && (last.index ?? 0) + last[0].length === line.length;
  return [...matches.map(([word]) => unquote(word, env)), ...(endsInWord ? [] : [''])];
}
