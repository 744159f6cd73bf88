import { setFlagsFromString } from 'node:v8';

let hasLinearEngine = false;

/** A regular expression that V8 matches in linear time. Null if it is invalid, or needs what only backtracking can do. */
export function linearPattern(pattern: string): RegExp | null {
  if (!hasLinearEngine) setFlagsFromString('--enable-experimental-regexp-engine');
  hasLinearEngine = true;
  const flags = 'ml';
  try {
    return new RegExp(pattern, flags);
  } catch {
    return null;
  }
}
