import { closest, distance } from 'fastest-levenshtein';

/** ` Did you mean "x"?`, or nothing if no candidate is close. */
export function didYouMean(word: string, candidates: readonly string[]): string {
  if (candidates.length === 0) return '';
  const spelled = word.toLowerCase().replaceAll('-', '_');
  const best = closest(spelled, candidates);
  const isClose = distance(spelled, best) <= Math.min(word.length - 1, Math.max(2, word.length / 3));
  const meant = isClose ? best : candidates.find((candidate) => spelled.length > 2 && candidate.includes(spelled));
  return meant === undefined ? '' : ` Did you mean "${meant}"?`;
}
