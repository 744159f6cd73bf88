import { sizeOf } from '../config/budget.ts';
import type { Settings } from '../config/schema.ts';
import { type Environment, MOST_PROCESSES } from '../core/spec.ts';
import { failureAt, type Input, type Place } from './input.ts';
import type { Template } from './template.ts';

/** A `command` string is shell text. Every other string is a template. */
export type Value = Template | readonly Template[] | { readonly [key: string]: Template | undefined };
export type DraftSettings = { [Key in keyof Settings]?: Value | undefined };

/** Says what was left out or will behave differently. It begins with the original's key, if there is one. */
export type Note = (message: string) => void;

/** One worker or job on its way into the YAML. */
export interface Entry {
  readonly name: string;
  readonly section: 'workers' | 'jobs';
  readonly place: Place;
  readonly settings: DraftSettings;
  readonly notes: Iterable<string>;
  /** Becomes `depends_on`. It holds entries because their names may still change. */
  readonly after?: readonly Entry[];
}

export interface Draft {
  readonly entries: readonly Entry[];
  readonly notes: readonly string[];
  /** Variables that the imported file sets itself, as through dotenv. References may use them. */
  readonly variables?: Environment;
}

export const SECRET_NOTE = 'may hold a secret, and is written as it is; look before you commit the YAML';

/** supervisord and PM2 hand their own variables to a process of any user. Cron does not. */
export function asUser(user: Template | undefined): DraftSettings {
  return user === undefined ? {} : { user, inherit_env: 'true' };
}

/** Why the things whose names fit a pattern are left out. The first pattern that fits decides. */
export type Reasons = readonly (readonly [RegExp, string])[];

/** One note for each reason that applies, naming all that it applies to. */
export function leftOutNotes(names: readonly string[], reasons: Reasons): string[] {
  return reasons.flatMap((reason) => {
    const named = names.filter((name) => reasons.find(([pattern]) => pattern.test(name)) === reason);
    return named.length > 0 ? [`${named.join(', ')}: left out; ${reason[1]}`] : [];
  });
}

/** Maps each item to its entries, and refuses as soon as they are more than a config may hold. */
export function importEach<Item>(
  { budget }: Input,
  items: readonly Item[],
  toEntries: (item: Item, index: number) => Iterable<Entry>,
): Entry[][] {
  let processes = 0;
  return items.map((item, index) =>
    Array.from(toEntries(item, index), (entry) => {
      processes += Number(entry.settings.instances) || 1;
      if (Math.max(processes, items.length) > MOST_PROCESSES)
        throw failureAt(entry.place, `this is over the limit of ${MOST_PROCESSES} processes`);
      budget.spend(sizeOf(entry.settings), 'what its programs share', entry.place.line);
      return entry;
    }),
  );
}
