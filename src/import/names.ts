import { SUPERVISOR_LABEL } from '../core/spec.ts';
import type { Entry } from './draft.ts';

/** Four bytes each still fit the loader's limit, with room for a suffix. */
const LONGEST = { bytes: 140, characters: 35 };

/** A valid name for each entry, no two alike. Names that are fine as they are have first choice. */
export function assignNames(entries: readonly Entry[]): Map<Entry, string> {
  const names = new Map<Entry, string>();
  const taken = new Set([SUPERVISOR_LABEL]);
  const assign = (entry: Entry, name: string): void => {
    names.set(entry, name);
    taken.add(name);
  };
  for (const entry of entries) {
    if (validName(entry.name) === entry.name && !taken.has(entry.name)) assign(entry, entry.name);
  }
  for (const entry of entries.filter((other) => !names.has(other))) {
    const base = validName(entry.name);
    let name = base;
    for (let suffix = 2; taken.has(name); suffix++) name = `${base}${base === 'x' ? '_' : '-'}${suffix}`;
    assign(entry, name);
  }
  return names;
}

function validName(wanted: string): string {
  const name = wanted.normalize().replace(/[^\p{L}\p{N}\p{M}_:@+.-]+/gu, '-');
  const short = Buffer.byteLength(name) > LONGEST.bytes ? [...name].slice(0, LONGEST.characters).join('') : name;
  const valid = short
    .replace(/^[^\p{L}\p{N}_]+|-+$/gu, '')
    .replace(/\.(\d+)$/, '-$1')
    // The loader passes over keys that begin with x-.
    .replace(/^x(?:-|$)/, (start) => (start === wanted ? start : 'x_'));
  return valid || 'worker';
}
