import { labelOf, parseLabel } from './spec.ts';

/** The names that `all`, or a word with `*` or `?`, stands for. Null if it is no pattern, or is itself one of the names. */
export function namesMatching(word: string, names: readonly string[]): string[] | null {
  if (word === 'all') return names.includes(word) ? null : [...names];
  if (!/[*?]/.test(word)) return null;
  const [first = '', ...pieces] = word
    .split('*')
    .map((piece) => piece.replace(/[\\^$.+()[\]{}|]/g, '\\$&').replaceAll('?', '.'));
  const last = pieces.pop();
  // A lookahead never gives back what it has matched, so many stars cannot make the search slow.
  const middle = pieces.map((piece, index) => `(?=(.*?${piece}))\\${index + 1}`).join('');
  const pattern = new RegExp(`^${first}${middle}${last === undefined ? '' : `.*${last}`}$`, 'su');
  // `orders.*` is all instances of `orders`.
  return names.filter((name) => pattern.test(name) || (word.endsWith('.*') && pattern.test(`${name}.`)));
}

/** Puts what each pattern matches in its place. */
export function expandLabels(labels: readonly string[], names: readonly string[]): string[] {
  return labels.flatMap((label) => {
    const { name, instance } = parseLabel(label);
    return namesMatching(name, names)?.map((one) => (instance === null ? one : labelOf(one, instance))) ?? label;
  });
}
