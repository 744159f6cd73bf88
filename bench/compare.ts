import { CONTENDERS, type Contender } from './contenders.ts';
import { median, type Row } from './rows.ts';
import { onSite, type Site } from './site.ts';

/** Runs a trial for each contender in turn, round after round, so that a slow spell of the machine hits all alike. */
export async function compare(
  rounds: number,
  unit: string,
  trial: (site: Site, contender: Contender) => Promise<Record<string, number | undefined>>,
): Promise<Row[]> {
  const samples: Record<string, Record<string, number[]>> = {};
  for (let round = 0; round < rounds; round += 1) {
    for (const contender of CONTENDERS) {
      for (const [measure, value] of Object.entries(await onSite((site) => trial(site, contender)))) {
        samples[measure] ??= {};
        if (value !== undefined)
          samples[measure][contender.name] = [...(samples[measure][contender.name] ?? []), value];
      }
    }
  }
  return Object.entries(samples).map(([measure, byName]) => ({
    measure,
    unit,
    better: unit === 'MB/s' ? 'higher' : 'lower',
    results: Object.fromEntries(Object.entries(byName).map(([name, values]) => [name, median(values)])),
  }));
}
