/** What people type from habit where no shell reads it. Each would otherwise arrive as plain text. */

/** `$NAME`, and the start of `$(command)`, which may hold variables of its own. */
export const BARE_DOLLAR = String.raw`\$(?:[A-Za-z_]\w*|\((?=[a-z/][^()\n]{0,200}\)))`;

/**
 * Why a match of `BARE_DOLLAR` cannot pass as text, or null. Passwords such as `pa$word` must pass, so a name counts
 * only if it is set, or is in capitals and begins a word. A name that is not set may be a secret, and is not repeated.
 */
export function whyNotText(found: string, before: string, isSet: (name: string) => boolean): string | null {
  const name = found.slice(1);
  const beginsWord = !/[\p{L}\p{N}$]/u.test(before);
  if (name.startsWith('(')) return beginsWord ? 'no shell runs $(…) here: put its result' : null;
  if (name !== '_' && isSet(name)) return `$${name} is not filled in: write \${${name}}`;
  return beginsWord && /^[A-Z][A-Z\d_]+$/.test(name) ? '$NAME is not filled in: write ${NAME}' : null;
}

/** A `~` that begins a path: at the start, after `--option=`, or in a list such as PATH. */
export const HOME_TILDE = String.raw`~(?=[/:]|$)(?<=(?:^|^--?[\w-]+=|(?:/[^:\s]*|\}):)\$?~)`;
export const TILDE_CAUSE = '~ is not filled in here: write ${HOME}';

/** Why the text of a `${NAME:-text}` would not arrive as a shell gives it, or null. */
export function whyUnclearDefault(text: string, isPassedOn: boolean): string | null {
  if (/^(["']).*\1$/s.test(text)) return 'a default would keep its quotes: remove them';
  return isPassedOn && /^~(?:\/|$)/.test(text) ? '~ is not filled in in a default: write the path in full' : null;
}
