import { basename } from 'node:path';

const QUOTED = /'[^']*'|"(?:\\.|[^"\\])*"|\\./gs;
const WORD = /(?:'[^']*'|"[^"]*"|[^\s'"])+/g;
const LEADING_ASSIGNMENTS = /^(?:\w+=(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\])*\s+)*/;
const SHELL_WORDS =
  /^(?:[.:!]|cd|exec|exit|eval|export|set|unset|source|trap|ulimit|umask|wait|read|command|if|for|while|until|case)(?:\s|$)/;

/** Splits a command line into words or, where it has shell syntax, hands it to `sh -c`. Null if a quote is open. */
export function parseCommandLine(line: string): string[] | null {
  const command = line.trim();
  const words = splitWords(command);
  if (words && !/^\w+=/.test(command) && !SHELL_WORDS.test(command)) return words;
  const unquoted = command.replace(QUOTED, '_');
  if (/["']/.test(unquoted) && !/#|<</.test(unquoted)) return null;
  return ['/bin/sh', '-c', withExec(command, unquoted)];
}

/** Words with their quotes removed. Null where a shell would do more than that. */
export function splitWords(line: string): string[] | null {
  const unquoted = line.replace(/'[^']*'|"[^"$`\\]*"/g, '_').replace(/\n+$/, '');
  if (/[|&;<>()$`\\"'*?[{\n]|(?:^|\s)[#~]|[^\S \t]/.test(unquoted)) return null;
  return (line.match(WORD) ?? []).map((word) => word.replace(/'([^']*)'|"([^"]*)"/g, '$1$2'));
}

/** Puts `exec` before a single command, so that signals and the exit code are the worker's own. */
function withExec(command: string, unquoted: string): string {
  if (/[;|()`\n#]|(?<![<>])&/.test(unquoted) || /^\w+=.*\$[({]/.test(command)) return command;
  const assignments = LEADING_ASSIGNMENTS.exec(command)?.[0] ?? '';
  const rest = command.slice(assignments.length);
  return SHELL_WORDS.test(rest) || /^\w+=/.test(rest) ? command : `${assignments}exec ${rest}`;
}

/** Finds a no-break or similar space, common in text copied from a web page. A shell does not split there. */
export function hasOddSpace(line: string): boolean {
  return /[^\S \t\n]/.test(line.replace(QUOTED, '_'));
}

/** What may come before the program that stays: an assignment, a program that becomes the next, or its options. */
const PREFIX = /^(\w+=.*|-.*|\d+|(.*\/)?(exec|env|nice|ionice|nohup|stdbuf|taskset|chrt))$/s;

/**
 * The program that a command ends up running, and its arguments; of a shell's script, the last one.
 * `isMain` tells that no shell stays above it.
 */
export function finalProgram(argv: readonly string[]): { name: string; args: string[]; isMain: boolean } {
  const script = /(^|\/)(ba|da)?sh$/.test(argv[0] ?? '') && /^-\w*c$/.test(argv[1] ?? '') ? argv[2] : undefined;
  const lastCommand = script
    ?.replace(QUOTED, '_')
    .trim()
    .split(/&&|;|\n/)
    .at(-1);
  const words = lastCommand?.trim().split(/\s+/) ?? argv;
  const at = words.findIndex((word) => !PREFIX.test(word));
  const isMain = script === undefined || words.slice(0, at).includes('exec');
  return { name: basename(words[at] ?? ''), args: words.slice(at + 1), isMain };
}
