import { hideValues, SHORTEST_SECRET, secretsIn, secretsInCommand } from './secrets.ts';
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
  // Short secrets and the supervisor's variables turn up inside other words by chance, so they must stand alone.
  const passedOn = Object.values(inherited).filter(
    (value) => value.length >= SHORTEST_SECRET && !value.startsWith('/'),
  );
  const alone = new Set([...secrets, ...passedOn]);
  const hideAlone = (word: string): string => word.replace(/[^\s='"]+/g, (piece) => (alone.has(piece) ? '***' : piece));
  return argv.map((word) => hideAlone(hideValues(word, [...secrets, ...Object.values(own)])));
}
