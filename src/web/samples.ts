type Figures = readonly (number | null)[];

/** How finely and how far back each chart goes. */
const RANGES = {
  '10m': { stepS: 2, spanS: 600 },
  '24h': { stepS: 300, spanS: 86_400 },
} as const;

export type Range = keyof typeof RANGES;

/** A few figures over time, in bounded memory. Each step keeps its peak, so that no spike is lost. */
export class Samples {
  /** Flat rows of a time and its figures, with NaN for none: an array for each row would take five times the memory. */
  private readonly rows: Record<Range, number[]> = { '10m': [], '24h': [] };

  constructor(private readonly figures: number) {}

  add(atS: number, figures: Figures): void {
    const width = this.figures + 1;
    for (const range of Object.keys(RANGES) as Range[]) {
      const [rows, { stepS, spanS }] = [this.rows[range], RANGES[range]];
      // The clock was set back.
      while ((rows.at(-width) ?? 0) > atS) rows.length -= width;
      const isSameStep = Math.floor((rows.at(-width) ?? -stepS) / stepS) === Math.floor(atS / stepS);
      const [, ...peaks] = isSameStep ? rows.splice(-width) : [];
      rows.push(atS);
      for (let index = 0; index < this.figures; index += 1) {
        const [figure, peak] = [figures[index] ?? Number.NaN, peaks[index] ?? Number.NaN];
        rows.push(Number.isNaN(figure) || peak > figure ? peak : figure);
      }
      while ((rows[0] ?? atS) < atS - spanS) rows.splice(0, width);
    }
  }

  read(range: Range): { times: number[]; columns: (number | null)[][] } {
    const column = (offset: number): number[] =>
      this.rows[range].filter((_, index) => index % (this.figures + 1) === offset);
    const columns = Array.from({ length: this.figures }, (_, index) => column(index + 1));
    return { times: column(0), columns: columns.map((all) => all.map((one) => (Number.isNaN(one) ? null : one))) };
  }
}

/** A counter's growth a minute. Null where it is unknown, or the counter was reset. */
export function perMinute(times: readonly number[], counts: Figures, stepsBack = 1): (number | null)[] {
  return counts.map((count, index) => {
    const from = Math.max(0, index - stepsBack);
    const [before = null, seconds] = [counts[from], (times[index] ?? 0) - (times[from] ?? 0)];
    return count === null || before === null || count < before || seconds <= 0
      ? null
      : ((count - before) / seconds) * 60;
  });
}
