import { hideValues, secretsIn, secretsInCommand } from './secrets.ts';
import type { Environment } from './spec.ts';

/** An option with its value in the next word, also within a shell's script. */
const OPTION_AND_VALUE =
  /(?<![\w-])(--?[\w-]+)(?=[ \0]+(?:'([^']*)'|"([^"]*)"|(?<=\0)([^\0-][^\0]*)|([^\s\0-][^\s\0]*)))/g;

/**
 * A command without the values of the config's variables, which `${VAR}` may have put into it, and without whatever
 * is named like a secret.
 */
export function shownCommand(argv: readonly string[], own: Environment, inherited: Environment): string[] {
  const options = [...argv.join('\0').matchAll(OPTION_AND_VALUE)];
  const secrets = [
    ...secretsIn({ ...inherited, ...own }),
    ...secretsInCommand(argv),
    ...options.flatMap(([, name = '', ...values]) => secretsIn({ [name]: values.find(Boolean) ?? '' })),
  ];
  // A short secret turns up inside other words by chance, so it is hidden only where it stands alone.
  const hideShort = (word: string): string =>
    word.replace(/[^\s='"]+/g, (piece) => (secrets.includes(piece) ? '***' : piece));
  return argv.map((word) => hideShort(hideValues(word, [...secrets, ...Object.values(own)])));
}
