import { basename } from 'node:path';
import { isShell, QUOTED, scriptOf, unquote, WORD } from '../core/shell.ts';

export const QUOTED_OR_COMMENT = new RegExp(String.raw`${QUOTED.source}|(?<!\S)#[^\n]*`, 'gs');
const LEADING_ASSIGNMENTS = new RegExp(String.raw`^(?:\w+=(?:${QUOTED.source}|[^\s'"\\])*\s+)*`);
const SHELL_WORDS =
  /^(?:[.:!]|cd|exec|exit|eval|export|set|unset|source|trap|ulimit|umask|wait|read|command|if|for|while|until|case)(?:\s|$)/;
const SHELL_SHEBANG = /^#! *(?:\S*\/env +)?((?:\S*\/)?(?:ba|da)?sh)(?: +-([eux]+))? *\n/;

/** Splits a command line into words or, where it has shell syntax, hands it to `sh -c`. Null if a quote is open. */
export function parseCommandLine(line: string): string[] | null {
  const command = line.trim();
  const [, shell, options = ''] = SHELL_SHEBANG.exec(command) ?? [];
  if (shell) return [shell, `-${options}c`, command];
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
  return (line.match(WORD) ?? []).map((word) => unquote(word));
}

/** Puts `exec` before a single command, so that signals and the exit code are the worker's own. */
function withExec(command: string, unquoted: string): string {
  if (/[;|()`\n#]|(?<![<>])&/.test(unquoted) || /^\w+=.*\$[({]/.test(command)) return command;
  const assignments = LEADING_ASSIGNMENTS.exec(command)?.[0] ?? '';
  const rest = command.slice(assignments.length);
  return SHELL_WORDS.test(rest) || /^\w+=/.test(rest) ? command : `${assignments}exec ${rest}`;
}

/** Why a command line would not run as it looks, or null. */
export function whyMisread(line: string): string | null {
  if (hasOddSpace(line)) return 'this has a no-break or other odd space; type it again, or put it in quotes';
  if (/^\s*#!/.test(line) && !SHELL_SHEBANG.test(line.trimStart()))
    return 'a #! line here can name only sh, dash or bash, with -e, -u or -x, under |; save this as a file, and use "script"';
  // A here-document is text. Quotes are, too, but a backslash outside them must stay to be seen.
  const [code = ''] = line
    .replace(QUOTED_OR_COMMENT, (piece) => (piece.startsWith('#') ? '' : /^\\\s/.test(piece) ? piece : '_'))
    .split('<<', 1);
  if (/(?:^|\s)[\u201c\u2018]|=[\u201c\u2018]/.test(code)) return 'use straight quotes, not curly ones';
  if (/\s[\u2013\u2014]-?[a-z]/i.test(code)) return 'an option begins with a long dash; type - or --';
  if (/\s\\ (?=\S)|\\ +\n/.test(code) || /\s\\$/.test(code.trimEnd()))
    return 'a \\ continues a line only as its last character; remove it, or put it in quotes';
  const lines = code
    .replaceAll('\\\n', ' ')
    .split('\n')
    .filter((one) => one.trim() !== '');
  const isCutOff = (next: string, index: number): boolean => {
    const before = lines[index] ?? '';
    if (/(?:[;&|({)]|\b(?:do|then|else|in))$/.test(before.trimEnd())) return false;
    if (/^\s*-\S*[^)\s](?:\s|$)/.test(next) && !/\bcase\b/.test(code)) return true;
    // In a script with a structure of its own, indentation shows that structure.
    return next.search(/\S/) > before.search(/\S/) && !/[;{(]|\b(?:do|then|case)\s/.test(code);
  };
  return lines.slice(1).some(isCutOff)
    ? 'a line that looks like more arguments would run as a command of its own. Under >, indent all lines alike; under |, end the line before with \\ (or with ; if they are two commands)'
    : null;
}

export function hasComment(line: string): boolean {
  return /(?:^|\s)#/.test(line.replace(QUOTED, '_'));
}

/** Whether this word of a list is a script that a shell is given, as in `[sh, -c, …]`. */
export function isShellScript(words: readonly unknown[], index: number): boolean {
  if (!/^(?:-\w*c|--command)$/.test(String(words[index - 1]))) return false;
  const earlier = words.slice(Math.max(0, index - 20), index);
  return earlier.map(String).some((word) => isShell(word) || /(?:^|\/)(?:su|runuser|flock|script)$/.test(word));
}

/** How the shell reads a `$` at this place of its script. Null where only a shell could tell. */
export function quotingAt(script: string, at: number): 'expands' | 'single quotes' | null {
  const around = [...script.matchAll(QUOTED_OR_COMMENT)].findLast(({ index }) => index < at);
  const piece = around && around.index + around[0].length > at ? around[0] : '';
  if (script.slice(0, at).includes('<<') || /^\\|^".*(?:\$\(|`).*'/s.test(piece)) return null;
  return piece.startsWith("'") ? 'single quotes' : 'expands';
}

/** Finds a no-break or similar space, common in text copied from a web page. A shell does not split there. */
function hasOddSpace(line: string): boolean {
  return /[^\S \t\n]/.test(line.replace(QUOTED, '_'));
}

/** What may come before the program that stays: an assignment, a program that becomes the next, or its options. */
export const PREFIX = /^(\w+=.*|-.*|\d+|(.*\/)?(exec|env|nice|ionice|nohup|stdbuf|taskset|chrt))$/s;

/**
 * The program that a command ends up running, and its arguments; of a shell's script, the last one.
 * `isMain` tells that no shell stays above it.
 */
export function finalProgram(argv: readonly string[]): { name: string; args: string[]; isMain: boolean } {
  const script = scriptOf(argv);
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
