import { basename } from 'node:path';
import { EXIT, Failure } from '../core/failure.ts';
import { isShell, QUOTED } from '../core/shell.ts';
import { isShellScript } from './command-line.ts';

const LEADING_CD = /^(?:\s*cd [^;&|\n]*&&)+/;

/** A job's command with the arguments of `run`. A shell gets them as parameters, so it never reads them as its language. */
export function withExtraArguments(argv: readonly string[], args: readonly string[]): readonly string[] {
  if (args.length === 0) return argv;
  const at = argv.findIndex((_, index) => isShellScript(argv, index));
  const script = argv[at];
  if (script === undefined) return [...argv, ...args];
  const runner = basename(argv.slice(0, at).findLast((word) => !/^[-+]|^(?:pipefail|errexit)$/.test(word)) ?? '');
  if (!isShell(runner))
    throw new Failure(
      'its command cannot take arguments, as what follows its -c is not given to a shell directly. Move it into a script.',
      EXIT.usage,
    );
  const parameters = [...(at === argv.length - 1 ? [runner] : argv.slice(at + 1)), ...args];
  return [...argv.slice(0, at), usingParameters(script), ...parameters];
}

function usingParameters(script: string): string {
  const expanded = script.replace(QUOTED, (quoted) => (quoted.startsWith('"') ? quoted : '_'));
  if (/\$\{?[@*1-9]/.test(expanded)) return script;
  const code = script
    .trim()
    .replace(QUOTED, '_')
    .replace(/\$\([^()]*\)|`[^`]*`/g, '_')
    .replace(LEADING_CD, '');
  const words = code.split(/\s+/);
  if (/[;|()\n#]|(?<![<>])&|<</.test(code))
    throw new Failure(
      'its command has several parts, so it is not clear which takes the arguments. Write "$@" where they belong.',
      EXIT.usage,
    );
  if (words.some((_, index) => isShellScript(words, index)))
    throw new Failure(
      `its command starts a second shell, whose script would not get the arguments. Hand them on, as in: sh -c 'report "$@"' sh "$@"`,
      EXIT.usage,
    );
  return `${script.trim()} "$@"`;
}
