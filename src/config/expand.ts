import { isShellScript } from './command-line.ts';
import type { Path, Report } from './problems.ts';
import { BARE_DOLLAR, HOME_TILDE, TILDE_CAUSE, whyNotText } from './shell-habits.ts';
import { NOT_UNICODE } from './source.ts';
import { isMapping } from './values.ts';

export type Lookup = (name: string, fallback?: string) => string | undefined;

// A reference that is never closed is matched too, or each one would be searched to the end of the text.
const SPECIAL = new RegExp(
  String.raw`\$\$|\$\{(?:([A-Za-z_]\w*)(?::-([^}]*))?(\})?)?|${BARE_DOLLAR}|\$?${HOME_TILDE}`,
  'g',
);

/** Fills in `${VAR}` and `${VAR:-default}` throughout a tree of values, and drops keys that have no value. */
export function expand(value: unknown, lookup: Lookup, report: Report, path: Path = []): unknown {
  if (typeof value === 'string') return expandText(value, lookup, report, path, false);
  if (Array.isArray(value))
    return value.map((item, index) =>
      typeof item === 'string'
        ? expandText(item, lookup, report, [...path, index], isShellScript(value, index))
        : expand(item ?? '', lookup, report, [...path, index]),
    );
  if (!isMapping(value)) return value;
  const isEnv = path.at(-1) === 'env';
  const entries = Object.entries(value).filter(([key, item]) => isEnv || !(isBlank(item) || key.startsWith('x-')));
  return Object.fromEntries(entries.map(([key, item]) => [key, expand(item ?? '', lookup, report, [...path, key])]));
}

export function isBlank(value: unknown): boolean {
  return value === undefined || value === null || value === '';
}

/** `isScript`: a shell reads the result, so its `$NAME` and `~` mean what they seem to. */
function expandText(text: string, lookup: Lookup, report: Report, path: Path, isScript: boolean): string {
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
      const filled = fallback === undefined ? lookup(name) : lookup(name, fallback) || fallback;
      if (filled !== undefined) return filled;
      report(path, `the variable ${name} is not set. Set it, or write \${${name}:-default}.`);
    }
    return found;
  };
  return value.replace(SPECIAL, replace);
}
