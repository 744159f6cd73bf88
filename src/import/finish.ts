import * as v from 'valibot';
import { jobSchema, workerSchema } from '../config/schema.ts';
import { isMapping } from '../config/values.ts';
import type { Environment } from '../core/spec.ts';
import { listSome } from '../core/text.ts';
import type { Draft, DraftSettings, Entry } from './draft.ts';
import { failureAt } from './input.ts';
import { assignNames } from './names.ts';
import { fill, isLiteral, referencesOf, spell } from './template.ts';

export type Spelled = Record<string, unknown>;

export interface Finished {
  readonly name: string;
  readonly section: Entry['section'];
  /** As they will be typed in the YAML. */
  readonly settings: Spelled;
  readonly notes: readonly string[];
}

/** Gives each entry its final name and spelling, and refuses one that the loader would refuse. */
export function finish({ entries, variables }: Draft, env: Environment): Finished[] {
  const names = assignNames(entries);
  const known = { ...variables, ...env, WORKER_INSTANCE: '0' };
  return entries.map((entry) => {
    const name = names.get(entry) ?? entry.name;
    const settings: DraftSettings = { ...entry.settings, depends_on: entry.after?.map((one) => names.get(one) ?? '') };
    const notes = [...entry.notes];
    if (name !== entry.name.normalize())
      notes.unshift(`renamed from "${entry.name}", which is taken or not a valid name`);

    const unset = new Set<string>();
    const filled = mapTexts(settings, (text) => {
      for (const { name: variable, fallback } of referencesOf(text)) {
        if (fallback === undefined && !(variable in known)) unset.add(variable);
      }
      return fill(text, known);
    });
    if (unset.size > 0) notes.push(`${listSome([...unset], 20)}: not set here; "check" and "start" need a value`);
    validate(entry, filled);

    const spelled = mapTexts(settings, spell);
    if (typeof settings.command === 'string' && isLiteral(settings.command)) spelled.command = settings.command;
    return { name, section: entry.section, settings: spelled, notes: [...new Set(notes)] };
  });
}

function validate({ name, section, place }: Entry, settings: Spelled): void {
  const [issue] = v.safeParse(section === 'jobs' ? jobSchema : workerSchema, settings).issues ?? [];
  if (issue) throw failureAt(place, `${name}: cannot be written as "${v.getDotPath(issue)}": ${issue.message}`);
}

/** Also drops what is undefined, and the lists and maps that this leaves empty. */
function mapTexts(settings: object, change: (text: string) => string | undefined): Spelled {
  const map = (value: unknown): unknown => {
    if (typeof value === 'string') return change(value);
    const mapped = Array.isArray(value)
      ? value.map(map).filter((item) => item !== undefined)
      : mapTexts(isMapping(value) ? value : {}, change);
    return Object.keys(mapped).length > 0 ? mapped : undefined;
  };
  return Object.fromEntries(
    Object.entries(settings)
      .map(([key, value]) => [key, map(value)])
      .filter(([, value]) => value !== undefined),
  );
}
