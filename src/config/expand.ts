import { INSTANCE_MARK } from '../core/spec.ts';
import { isShellScript, quotingAt } from './command-line.ts';
import type { Path, Report } from './problems.ts';
import { BARE_DOLLAR, HOME_TILDE, TILDE_CAUSE, whyNotText, whyUnclearDefault } from './shell-habits.ts';
import { NOT_UNICODE } from './source.ts';
import { isMapping } from './values.ts';

export type Lookup = (name: string, fallback?: string) => string | undefined;

// A reference that is never closed is matched too, or each one would be searched to the end of the text.
const SPECIAL = new RegExp(
  String.raw`\$\$|\$\{(?:([A-Za-z_]\w*)(?::-([^}]*))?(\})?)?|${BARE_DOLLAR}|\$?${HOME_TILDE}`,
  'g',
);

/** The words before a script, where nothing but the shell and its options comes between the worker's variables and it. */
const OWN_SHELL = /^(?:(?:[^\0]*\/)?env\0)?(?:[^\0]*\/)?(?:ba|da)?sh(?:\0(?:-[\w-]+|pipefail|errexit|nounset))+$/;

/** Fills in `${VAR}` and `${VAR:-default}` throughout a tree of values, and drops keys that have no value. */
export function expand(value: unknown, lookup: Lookup, report: Report, path: Path = []): unknown {
  if (typeof value === 'string') return expandText(value, lookup, report, path, 'program');
  if (Array.isArray(value)) return expandList(value, [], lookup, report, path);
  if (!isMapping(value)) return value;
  const isEnv = path.at(-1) === 'env';
  const entries = Object.entries(value).filter(([key, item]) => isEnv || !(isBlank(item) || key.startsWith('x-')));
  const expandEntry = (key: string, item: unknown): unknown =>
    key === 'args' && Array.isArray(item)
      ? expandList(item, [value.script], lookup, report, [...path, key])
      : expand(item ?? '', lookup, report, [...path, key]);
  return Object.fromEntries(entries.map(([key, item]) => [key, expandEntry(key, item)]));
}

/** `before` are the words that precede the list in its command. */
function expandList(items: unknown[], before: unknown[], lookup: Lookup, report: Report, path: Path): unknown[] {
  const words = [...before, ...items];
  return items.map((item, index) =>
    typeof item === 'string'
      ? expandText(item, lookup, report, [...path, index], readerOf(words, before.length + index, path))
      : expand(item ?? '', lookup, report, [...path, index]),
  );
}

export function isBlank(value: unknown): boolean {
  return value === undefined || value === null || value === '';
}

/** Who reads a value. Only a shell that is the worker's own process is sure to have the worker's variables. */
type ReadBy = 'program' | 'own shell' | 'other shell';

function readerOf(words: readonly unknown[], index: number, path: Path): ReadBy {
  if (!isShellScript(words, index)) return 'program';
  const isOwn = path[0] !== 'on_event' && index < 20 && OWN_SHELL.test(words.slice(0, index).join('\0'));
  return isOwn ? 'own shell' : 'other shell';
}

/** Whether a shell reads this as the same text, in any quotes or none. */
function isInert(value: string): boolean {
  return /^[\p{L}\p{M}\p{N}_@+:,./=%-]*$/u.test(value.replaceAll(INSTANCE_MARK, ''));
}

function expandText(text: string, lookup: Lookup, report: Report, path: Path, readBy: ReadBy): string {
  // A shell's `$NAME` and `~` mean what they seem to.
  const isScript = readBy !== 'program';
  if (text.includes(NOT_UNICODE.mark)) report(path, NOT_UNICODE.message);
  if (text.includes('\0')) report(path, 'a value cannot hold a NUL character');
  // In a command line the shell expands variables, so that no value is ever read as shell text.
  if (path.at(-1) === 'command' && path.at(-2) !== 'env') return text;
  // A variable or an argument goes to the program as it is. Every other value is ours to read.
  const isPassedOn = ['env', 'args', 'command'].includes(String(path.at(-2)));
  if (!isPassedOn && /^~[a-z_][\w-]*(?:\/|$)/.test(text) && path.at(-2) !== 'ready')
    report(path, "~ stands only for your own home: write another user's in full");
  if (!isPassedOn && /%\((?:ENV_\w+|here|(?:program|group)_name|process_num)\)/.test(text))
    report(path, "this is supervisord's %(…)s: write ${NAME}, ${WORKER_NAME} or ${WORKER_INSTANCE}");

  // YAML ends the value of a `>` or `|` block with a line break.
  const value = isPassedOn || !text.endsWith('\n') ? text : text.trimEnd();
  const replace = (
    found: string,
    name: string | undefined,
    fallback: string | undefined,
    end: unknown,
    at: number,
  ): string => {
    if (found === '$$' || found === '$~') return found.slice(1);
    if (found === '~') {
      if (isPassedOn && !isScript) report(path, `${TILDE_CAUSE}, or $~ for a plain tilde`);
    } else if (!found.startsWith('${')) {
      const cause = isScript ? null : whyNotText(found, value.charAt(at - 1), (other) => lookup(other) !== undefined);
      if (cause !== null) report(path, `${cause}, or $$ for a plain dollar`);
    } else if (name === undefined || end === undefined) {
      report(path, 'write a variable as ${NAME} or ${NAME:-default}, and a plain dollar as $$');
    } else {
      if (!isScript && /\$\{|(?<!\w)\$[A-Z]/.test(fallback ?? '')) report(path, 'a default cannot hold a variable');
      const unclear = isScript ? null : whyUnclearDefault(fallback ?? '', isPassedOn);
      if (unclear !== null) report(path, unclear);
      const filled = fallback === undefined ? lookup(name) : lookup(name, fallback) || fallback;
      const isOurs = /^(?:WORKER_NAME|WORKER_INSTANCE|LISTEN_FD)$/.test(name);
      const quoting = readBy === 'own shell' && !isOurs ? quotingAt(value, at) : null;
      const orShells = isScript ? ` For one of the shell or of "env", write $${name}.` : '';
      if (filled === undefined)
        report(path, `the variable ${name} is not set. Set it, or write \${${name}:-default}.${orShells}`);
      else if (quoting !== null) return quoting === 'expands' ? found : `'"${found}"'`;
      else if (!isScript || filled === fallback || isInert(filled)) return filled;
      else
        report(
          path,
          `a shell would read the value of ${name} as code: pass it as an argument after the script, and write "$0" for it`,
        );
    }
    return found;
  };
  return value.replace(SPECIAL, replace);
}
