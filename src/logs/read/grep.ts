import { EXIT, Failure, messageOf } from '../../core/failure.ts';
import { requiredTexts } from '../../core/pattern.ts';
import { withoutEscapes } from '../../core/text.ts';
import { linearPattern } from '../../os/linear-pattern.ts';

/** Tests a line's text, as it is seen without its colours. The time is linear in the length of the line. */
export function compileGrep(typed: string, ignoresCase: boolean): (text: string) => boolean {
  try {
    new RegExp(typed);
  } catch (error) {
    throw new Failure(`--grep: ${messageOf(error)}. Put \\ before a character to match it as it is.`, EXIT.usage);
  }
  if (/\[:[a-z]+:\]/.test(typed))
    throw new Failure('--grep has no classes such as [[:digit:]]. Write \\d, \\w, \\s or a range.', EXIT.usage);
  // JavaScript would take the letter of an escape that it does not know for plain text.
  const unknown = typed
    .match(/\\(?:c[A-Za-z]|x[\dA-Fa-f]{2}|u[\dA-Fa-f]{4}|.)/gs)
    ?.find((one) => /^\\(?![bBdDsSwWfnrtv])[A-Za-z]$/.test(one));
  if (unknown)
    throw new Failure(
      `--grep has no ${unknown}. Write the characters or a range, or pipe "logs" into "grep -P".`,
      EXIT.usage,
    );
  // The linear engine has no flag for this. `\S` and `\s` must stay apart.
  const pattern = ignoresCase ? typed.replace(/\\.|([^\\]+)/gs, (all, plain) => plain?.toLowerCase() ?? all) : typed;
  const linear = linearPattern(pattern);
  if (!linear)
    throw new Failure(
      '--grep takes no backreference, lookaround or count over 16, as a search with those may never end. Pipe "logs" into "grep -P".',
      EXIT.usage,
    );
  // Looking for plain text is many times faster, and rules out most lines.
  const required = requiredTexts(pattern);
  const isPlain = required[0] === pattern;
  return (text) => {
    const bare = text.includes('\x1b') ? withoutEscapes(text) : text;
    const seen = ignoresCase ? bare.toLowerCase() : bare;
    return required.some((part) => seen.includes(part)) && (isPlain || linear.test(seen));
  };
}
