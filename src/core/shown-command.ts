import { hideValues, isSecretName, secretsIn } from './secrets.ts';
import { unquote, WORD } from './shell.ts';

const DEFAULT_VALUE = /(\$\{(\w+):?[-=])([^{}]+)/g;
/** `NAME=`, `--name=`, a header, or a key in JSON. A bare colon is not enough, as `auth:clear` is a subcommand. */
const NAME_BEFORE_VALUE = /(?<![\w-])(?<!\$\{)(?:([\w-]+)(?:=|": *|: +)|(authorization|cookie|x-[\w-]+):)/gi;

/** A command with `***` for each value that it names like a secret, for the `known` secrets, and for what was `filledIn`. */
export function shownCommand(argv: readonly string[], known: readonly string[], filledIn: readonly string[]): string[] {
  const hidden = [...known, ...filledIn, ...secretsInCommand(argv)];
  // A short value turns up inside other words by chance, so it must stand alone.
  const hideAlone = (word: string): string => {
    const value = filledIn.find((one) => word === one || word.endsWith(`=${one}`));
    return value
      ? `${word.slice(0, -value.length)}***`
      : word.replace(/[^\s='":,]+/g, (piece) => (filledIn.includes(piece) ? '***' : piece));
  };
  // Known values go first, while their quotes and spaces are as they were filled in.
  const withoutKnown = argv.map((word) => hideAlone(hideValues(word, filledIn)));
  return hideNamed(withoutKnown, []).map((word) => hideValues(word, hidden));
}

/** The values that a command names like secrets, and the passwords of its URLs. */
export function secretsInCommand(argv: readonly string[]): string[] {
  const found: string[] = [];
  hideNamed(argv, found);
  // Less may be printed than was hidden: one parameter of a URL, or a token without its scheme.
  const parts = found.flatMap((value) => [
    value,
    value.replace(/^"|[;&"].*/gs, ''),
    value.replace(/^(?:Bearer|Basic|Token) /i, ''),
  ]);
  const urls = argv.flatMap((word) => word.match(/(?<![\w+])[\w+]+:\/\/\S+/g) ?? []);
  return [
    ...new Set(parts.flatMap((secret) => (secret ? secretsIn({ secret }) : []))),
    ...urls.flatMap((url) => secretsIn({ url })),
  ];
}

/** Hides by place, so that no value is too short or too oddly quoted. Adds the values to `found`. */
function hideNamed(words: readonly string[], found: string[]): string[] {
  const hide = (value: string): string => {
    found.push(value);
    return '***';
  };
  return words.map((typed, index) => {
    const before = words[index - 1] ?? '';
    const word = typed.replace(DEFAULT_VALUE, (all, start: string, name: string, value: string) =>
      isSecretName(name) ? start + hide(value) : all,
    );
    if (/^--?[\w-]+$/.test(before) && isSecretName(before) && /^[^-]/.test(word)) return hide(word);
    // Wider than `isShell`: the scripts of fish and tcsh hold secrets too.
    const isScript = /^-\w*c$/.test(before) && words.slice(0, index).some((one) => /(?:^|\/)[a-z]{0,2}sh$/.test(one));
    const named = isScript
      ? undefined
      : [...word.matchAll(NAME_BEFORE_VALUE)].find(([, name, header]) => isSecretName(name ?? header ?? ''));
    const valueAt = named ? named.index + named[0].length : word.length;
    const start = word.slice(0, valueAt);
    const rest = valueAt < word.length ? hide(word.slice(valueAt)) : '';
    return (isScript || /\s/.test(start) ? hideInScript(start, found) : start) + rest;
  });
}

/** Any word with spaces may be a command line of its own. */
function hideInScript(script: string, found: string[]): string {
  const line = script.replaceAll('\\\n', ' ');
  const words = (line.match(WORD) ?? []).map((word) => unquote(word));
  if (words[0] === line && /\s/.test(line)) return script;
  const shown = hideNamed(words, found);
  if (shown.every((word, index) => word === words[index])) return script;
  let index = -1;
  return line.replace(WORD, (typed) => {
    index += 1;
    const word = shown[index] ?? '';
    return word === words[index] ? typed : /\s|^\$/.test(word) ? `"${word}"` : word;
  });
}
