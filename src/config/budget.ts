import { configFailure } from './problems.ts';

export interface Size {
  readonly values: number;
  readonly bytes: number;
}

export const MOST_FILE_BYTES = 2 ** 20;
const MOST: Size = { values: 1_000_000, bytes: 50 * 2 ** 20 };

/**
 * Counts what a file amounts to with everything written out. Aliases, `defaults`, env files and
 * variables each multiply it, so that a few lines could otherwise take minutes and gigabytes.
 */
export class Budget {
  spent: Size = { values: 0, bytes: 0 };

  constructor(private readonly file: string) {}

  /** Throws once it is over the limit. `cause` is what was being written out. */
  spend({ values, bytes }: Size, cause: string, line = 1): void {
    this.spent = { values: this.spent.values + values, bytes: this.spent.bytes + bytes };
    if (this.spent.values <= MOST.values && this.spent.bytes <= MOST.bytes) return;
    const limit = this.spent.values > MOST.values ? '1,000,000 values' : '50 MB';
    throw configFailure([
      { file: this.file, line, message: `with ${cause} written out, this is over the limit of ${limit}` },
    ]);
  }
}

export function sizeOf(value: unknown): Size {
  let [values, bytes] = [0, 0];
  const add = (item: unknown): void => {
    values += 1;
    if (typeof item === 'string') bytes += item.length;
    else if (Array.isArray(item)) item.forEach(add);
    else if (typeof item === 'object' && item !== null) {
      for (const [key, child] of Object.entries(item)) {
        bytes += key.length;
        add(child);
      }
    }
  };
  add(value);
  return { values, bytes };
}
