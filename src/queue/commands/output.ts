import { oneLine } from '../json.ts';
import { printable } from '../printable.ts';

/** Waits for a slow reader, so that a long listing is not held in memory. */
export function print(text: string): Promise<void> {
  // The callback gets the error too.
  if (process.stdout.listenerCount('error') === 0) process.stdout.on('error', () => {});
  return new Promise((resolve, reject) => {
    process.stdout.write(`${text}\n`, (error) => (error ? reject(error) : resolve()));
  });
}

export function printableJson(json: string): string {
  return printable(oneLine(json));
}

/** Prints entries as they come: as text, or as the items of one JSON array. */
export class Listing {
  shown = 0;
  readonly #isJson: boolean;

  constructor(isJson: boolean) {
    this.#isJson = isJson;
  }

  async add(entries: readonly string[]): Promise<void> {
    const lines = this.#isJson
      ? entries.map((json, index) => `${this.shown + index === 0 ? '[' : ','}${json}`)
      : entries;
    this.shown += lines.length;
    if (lines.length > 0) await print(lines.join('\n'));
  }

  async end(ifEmpty: string): Promise<void> {
    if (this.#isJson) await print(this.shown === 0 ? '[]' : ']');
    else if (this.shown === 0) await print(ifEmpty);
  }
}
