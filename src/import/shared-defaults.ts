import { isDeepStrictEqual } from 'node:util';
import { isMapping } from '../config/values.ts';
import { listSome } from '../core/text.ts';
import type { FinalEntry, YamlMap } from './finish.ts';

/** Never moved to `defaults`, even if all entries agree: an entry would be unreadable without them. */
const OWN_KEYS = ['command', 'script', 'args', 'interpreter', 'schedule', 'instances', 'listen', 'depends_on'];

export interface WithDefaults {
  readonly defaults: YamlMap;
  readonly entries: readonly FinalEntry[];
  readonly notes: readonly string[];
}

/** Says once what the entries have in common: settings go to `defaults`, and notes to the top. */
export function extractDefaults(entries: readonly FinalEntry[]): WithDefaults {
  const shared = entries.length > 1 ? commonPart(entries.map(({ settings }) => settings)) : {};
  const defaults = Object.fromEntries(Object.entries(shared).filter(([key]) => !OWN_KEYS.includes(key)));

  const holders = new Map<string, string[]>();
  for (const { name, notes } of entries) {
    for (const note of notes) (holders.get(note) ?? holders.set(note, []).get(note))?.push(name);
  }
  const repeated = new Map([...holders].filter(([, names]) => names.length > 1));
  return {
    defaults,
    entries: entries.map((entry) => ({
      ...entry,
      settings: without(entry.settings, defaults),
      notes: entry.notes.filter((note) => !repeated.has(note)),
    })),
    notes: [...repeated].map(([note, names]) =>
      names.length === entries.length ? note : `${listSome(names, 20)}: ${note}`,
    ),
  };
}

/** The loader merges maps key by key, so a part of one can be shared. */
function commonPart([first = {}, ...others]: readonly YamlMap[]): YamlMap {
  return Object.fromEntries(
    Object.entries(first).flatMap(([key, value]) => {
      const values = others.map((other) => other[key]);
      if (!isMapping(value) || !values.every(isMapping))
        return values.every((other) => isDeepStrictEqual(other, value)) ? [[key, value]] : [];
      return unlessEmpty(key, commonPart([value, ...values]));
    }),
  );
}

function without(settings: YamlMap, defaults: YamlMap): YamlMap {
  return Object.fromEntries(
    Object.entries(settings).flatMap(([key, value]) => {
      if (!Object.hasOwn(defaults, key)) return [[key, value]];
      const shared = defaults[key];
      return isMapping(value) && isMapping(shared) ? unlessEmpty(key, without(value, shared)) : [];
    }),
  );
}

function unlessEmpty(key: string, map: YamlMap): [string, unknown][] {
  return Object.keys(map).length > 0 ? [[key, map]] : [];
}
