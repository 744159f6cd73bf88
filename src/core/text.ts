// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the point
const ESCAPE_SEQUENCE = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()][0-~]/g;
// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the point
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export function withoutEscapes(text: string): string {
  return text.replace(ESCAPE_SEQUENCE, '');
}

/** Makes foreign text safe for a terminal. Tabs and newlines stay. */
export function plainText(text: string): string {
  return withoutEscapes(text).replace(/\r$/gm, '').replace(CONTROL, '\ufffd');
}

/** Keeps all of a text, on one line. The escapes are JSON's, so JSON on one line keeps its meaning. */
export function escapeUnprintable(text: string): string {
  return text.replace(/[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu, (character) =>
    character === '\n' ? '\\n' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : noun.endsWith('s') ? 'es' : 's'}`;
}

/** `a, b, c and 7 more`. */
export function listSome(items: readonly string[], most = 5): string {
  const rest = items.length - most;
  return rest > 0 ? `${items.slice(0, most).join(', ')} and ${rest} more` : items.join(', ');
}

export function shellQuote(word: string): string {
  return /^[\w@+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** A command line that a shell would split into these words. */
export function shellWords(words: readonly string[]): string {
  return words.map((word, index) => (index > 0 && /^[\w@+:,./=-]+$/.test(word) ? word : shellQuote(word))).join(' ');
}

/** As `$NAME`, `${NAME…}` or within `$((…))`. A shell sets `PWD` itself. */
export function variablesNamedIn(text: string): string[] {
  const references = text.match(/\$\(\([^()]*|\$(?:\{[#!]?)?[a-z_]\w*/gi) ?? [];
  const names = references.flatMap((reference) => reference.match(/[a-z_]\w*/gi) ?? []);
  return [...new Set(names)].filter((name) => name !== 'PWD');
}

export function snakeCase(key: string): string {
  return key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}
