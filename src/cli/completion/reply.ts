import type { Command } from 'commander';
import { plainText } from '../../core/text.ts';
import { print } from '../print.ts';
import { type Candidate, completionAt, specsAt } from './candidates.ts';
import type { Shell } from './scripts.ts';
import { positionAfter, wordsOf } from './typed-line.ts';

export interface Request {
  readonly before: string;
  readonly after: string;
  /** Bash breaks words at `:`, `@` and `=`, and replaces only the last piece. */
  readonly replaced: string;
}

/** The answer to one Tab, as the scripts read it. */
export async function printCompletions(
  program: Command,
  shell: Shell,
  { before, after, replaced }: Request,
): Promise<void> {
  const words = wordsOf(before, process.env).slice(1);
  const current = words.pop() ?? '';
  const [, flag, typed = current] = /^(--[^=]+)=(.*)/s.exec(current) ?? [];
  // A -c counts wherever it stands, after the cursor too.
  const { values } = positionAfter(program, wordsOf(before + after, process.env).slice(1));
  const completion = await completionAt(positionAfter(program, flag ? [...words, flag] : words), typed, () =>
    specsAt({ config: values.get('config'), stateDir: values.get('stateDir') }),
  );
  if (typeof completion === 'string') return print(completion);

  // A queue's name may hold anything.
  const usable = completion.filter(({ value }) => plainText(value) === value && !/[\t\n]/.test(value));
  print(['words', ...(shell === 'zsh' ? usable.map(forZsh) : forBash(usable, typed, replaced))].join('\n'));
}

/** Zsh matches and quotes by itself, in the user's own styles. */
function forZsh({ value, description }: Candidate): string {
  return value.replace(/[\\:]/g, '\\$&') + (description ? `:${description}` : '');
}

/** Bash puts these on the line as they are. */
function forBash(candidates: readonly Candidate[], typed: string, replaced: string): string[] {
  const keptLength = Math.max(0, typed.length - replaced.replace(/\\(.)/g, '$1').length);
  return candidates
    .filter(({ value }) => value.startsWith(typed))
    .map(({ value }) => value.slice(keptLength).replace(/[^\p{L}\p{M}\p{N}_@+:,./=-]/gu, '\\$&'));
}
