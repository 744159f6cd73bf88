import type { Environment } from '../core/spec.ts';
import { MOST_FILE_BYTES } from './budget.ts';
import { configFailure, MOST_PROBLEMS, type Problem } from './problems.ts';
import { BARE_DOLLAR, HOME_TILDE, TILDE_CAUSE, whyNotText, whyUnclearDefault } from './shell-habits.ts';
import { NOT_UNICODE } from './source.ts';

// A quoted value may span lines. Whatever is not blank, a comment or an assignment lands in the last group.
const STATEMENT =
  /^[^\S\n]*(?:#.*|(?:export[^\S\n]+)?([\w.-]+)(?:[^\S\n]*=|:[^\S\n])[^\S\n]*(?:('[^']*'|"(?:\\[\s\S]|[^"\\])*"|`[^`]*`)(?=[^\S\n]*(?:#|$)))?([^\n]*)|(\S.*))$/gm;
const DOLLAR = String.raw`\$\{(\w[^}\n]{0,1000})\}|${BARE_DOLLAR}`;
const IN_DOUBLE_QUOTES = new RegExp(String.raw`\\[\s\S]|${DOLLAR}`, 'g');
const ELSEWHERE = new RegExp(String.raw`\\\$|${DOLLAR}`, 'g');
const ESCAPES: Readonly<Record<string, string>> = { '\\': '\\', '"': '"', $: '$', n: '\n', r: '\r' };
const FOR_TEXT = 'For plain text, use single quotes.';

/**
 * Reads a value as sh, phpdotenv and python-dotenv do where they agree, and refuses the forms whose meaning depends on
 * which of them its writer had in mind. No message repeats a value.
 */
export function parseEnvFile(
  source: string,
  file: string,
  inherited: Environment,
): { env: Environment; problems: Problem[]; substitutedBytes: number } {
  const text = source.replace(/\r\n?/g, '\n');
  const env = new Map<string, string>();
  const problems: Problem[] = [];
  let line = 1;
  let counted = 0;
  let substitutedBytes = 0;
  const lookup = (name: string): string | undefined => {
    const value = env.get(name) ?? (Object.hasOwn(inherited, name) ? inherited[name] : undefined);
    substitutedBytes += value?.length ?? 0;
    if (substitutedBytes <= MOST_FILE_BYTES) return value;
    throw configFailure([{ file, line, message: 'with its variables written out, this is over the limit of 1 MB' }]);
  };
  for (const { 0: statement, 1: name, 2: quoted, 3: rest = '', 4: stray, index } of text.matchAll(STATEMENT)) {
    if (problems.length >= MOST_PROBLEMS) break;
    line += text.slice(counted, index).split('\n').length - 1;
    counted = index;
    if (stray !== undefined)
      problems.push({ file, line, message: 'expected NAME=value, or a comment that begins with #' });
    if (name === undefined) continue;

    const value = quoted?.slice(1, -1) ?? rest.split('#', 1)[0]?.trim() ?? '';
    let cause = quoted === undefined ? whyUnclearBare(value, rest, statement) : whyUnclearQuoted(quoted);
    if (value.includes(NOT_UNICODE.mark) || value.includes('\0')) cause = NOT_UNICODE.message;
    const report = (message: string): void => {
      cause ??= `${message}. ${FOR_TEXT}`;
    };
    const special = quoted?.startsWith('"') ? IN_DOUBLE_QUOTES : ELSEWHERE;
    env.set(name, quoted?.startsWith("'") ? value : substitute(value, special, lookup, report));
    if (cause !== null) problems.push({ file, line, message: `${name}: ${cause}` });
  }
  return { env: Object.fromEntries(env), problems, substitutedBytes };
}

function whyUnclearBare(value: string, rest: string, statement: string): string | null {
  if (/^["'`]/.test(value)) return 'the quotes do not enclose the whole value';
  if (/^[\u201c\u2018]/.test(value)) return 'use straight quotes, not curly ones';
  if (/^[^#]*[^\s#]#/.test(rest) || /^[^#]*=#/.test(statement))
    return 'quote a value that has # in it, or put a space before a comment';
  if ((/^\s*export\s/.test(statement) ? /\s\w+=/ : /\s[A-Z_][A-Z\d_]*=/).test(value))
    return 'put each variable on a line of its own, or quote the value';
  if (value.endsWith('\\')) return `a \\ does not continue the line: write the value on one. ${FOR_TEXT}`;
  return new RegExp(HOME_TILDE).test(value) ? `${TILDE_CAUSE}. ${FOR_TEXT}` : null;
}

function whyUnclearQuoted(quoted: string): string | null {
  // Node's dotenv has backticks for text that holds both other kinds of quote.
  if (/^`[^"'\n]*$/.test(quoted)) return `no shell runs \`…\` here: put its result. ${FOR_TEXT}`;
  if (!quoted.startsWith('"')) return null;
  const escaped = (quoted.match(/\\[\s\S]/g) ?? []).map((pair) => pair.slice(1)).join('');
  if (escaped.includes('\n')) return `a \\ does not continue the line: write the value on one. ${FOR_TEXT}`;
  // In "App\Models\new", the \M shows that the \n is no line break.
  const isUnclear = /[abftv']/.test(escaped) || (/[nr]/.test(escaped) && /[^\\"$nr]/.test(escaped));
  return isUnclear ? `programs disagree on a \\ before this character: write \\\\ for a backslash. ${FOR_TEXT}` : null;
}

function substitute(
  value: string,
  special: RegExp,
  lookup: (name: string) => string | undefined,
  report: (message: string) => void,
): string {
  return value.replace(special, (found: string, braced: string | undefined, at: number) => {
    if (found.startsWith('\\')) return ESCAPES[found.slice(1)] ?? found;
    if (braced === undefined) {
      const cause = whyNotText(found, value.charAt(at - 1), (name) => lookup(name) !== undefined);
      if (cause !== null) report(cause);
      return found;
    }
    const [, name, fallback] = /^(\w+)(?::-((?:[^$]|\$(?![{A-Z]))*))?$/.exec(braced) ?? [];
    if (name === undefined) report('write a variable as ${NAME} or ${NAME:-text}');
    const unclear = whyUnclearDefault(fallback ?? '', special === ELSEWHERE);
    if (unclear !== null) report(unclear);
    const filled = name && (fallback === undefined ? lookup(name) : lookup(name) || fallback);
    if (name && filled === undefined) report(`the variable ${name} is not set`);
    return filled ?? found;
  });
}
