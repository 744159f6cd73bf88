import { EXIT, Failure } from '../core/failure.ts';
import { hidePasswords } from '../core/secrets.ts';
import { listSome } from '../core/text.ts';

export type Path = readonly (string | number)[];
export type Report = (path: Path, message: string) => void;

export interface Problem {
  readonly file: string;
  readonly line: number;
  readonly message: string;
}

/** One error that lists every problem, in file order. A mistake in `defaults` is listed once. */
export function configFailure(problems: readonly Problem[]): Failure {
  const sorted = problems.toSorted((a, b) => a.file.localeCompare(b.file) || a.line - b.line);
  const lines = new Set(sorted.map(({ file, line, message }) => hidePasswords(`${file}:${line}: ${message}`)));
  const shown = [...lines].slice(0, MOST_PROBLEMS);
  if (lines.size >= MOST_PROBLEMS) shown.push('… and there may be more');
  return new Failure(shown.join('\n'), EXIT.usage);
}

/** Reading stops at this many. */
export const MOST_PROBLEMS = 100;

export function quoteAll(words: readonly string[]): string {
  return listSome(
    words.map((word) => `"${word}"`),
    12,
  );
}
