import * as v from 'valibot';
import { isShellScript } from '../config/command-line.ts';
import { jobSchema, workerSchema } from '../config/schema.ts';
import { isMapping, mappingOf } from '../config/values.ts';
import { secretsIn } from '../core/secrets.ts';
import { secretsInCommand } from '../core/shown-command.ts';
import { type Environment, SUPERVISOR_LABEL } from '../core/spec.ts';
import { listSome } from '../core/text.ts';
import { type Draft, type DraftSettings, type Entry, SECRET_NOTE } from './draft.ts';
import { failureAt } from './input.ts';
import { fill, INSTANCE, isLiteral, referencesOf, spell } from './template.ts';

export type YamlMap = Record<string, unknown>;

export interface FinalEntry {
  readonly name: string;
  readonly section: Entry['section'];
  /** As they will be typed in the YAML. */
  readonly settings: YamlMap;
  readonly notes: readonly string[];
}

/** Gives each entry its final name and spelling, and refuses one that the loader would refuse. */
export function finish({ entries, variables }: Draft, env: Environment): FinalEntry[] {
  const names = assignNames(entries);
  const known = { ...variables, ...env, WORKER_INSTANCE: '0' };
  return entries.map((entry) => {
    const name = names.get(entry) ?? entry.name;
    const settings: DraftSettings = { ...entry.settings, depends_on: entry.after?.map((one) => names.get(one) ?? '') };
    // They have run side by side so far, so they do not bind that port.
    const hasPort =
      isMapping(settings.env) && typeof settings.env.PORT === 'string' && !settings.env.PORT.includes(INSTANCE);
    if (settings.instances !== undefined && hasPort) settings.listen ??= 'none';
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
    const secrets = typedSecrets(settings);
    if (secrets.length > 0) notes.push(`${listSome(secrets, 20)}: ${SECRET_NOTE}`);

    const spelled = mapTexts(settings, spell);
    if (spelled.env) spelled.env = mapTexts(Object(settings.env), (text) => spell(text, 'passed on'));
    for (const key of ['command', 'args'] as const) {
      const words = settings[key];
      if (spelled[key] && Array.isArray(words))
        spelled[key] = words.map((word, at) => spell(word, isShellScript(words, at) ? 'shell script' : 'passed on'));
    }
    if (typeof settings.command === 'string' && isLiteral(settings.command)) spelled.command = settings.command;
    return { name, section: entry.section, settings: spelled, notes: [...new Set(notes)] };
  });
}

/** The keys and variables whose own text looks like a secret. */
function typedSecrets(settings: DraftSettings): string[] {
  const isTyped = (secret: string): boolean => secret !== '' && isLiteral(secret) && !/^\$[{A-Z]/.test(secret);
  const hasSecret = (value: unknown): boolean => secretsInCommand([value ?? []].flat().map(String)).some(isTyped);
  return [
    ...(['command', 'args', 'interpreter'] as const).filter((key) => hasSecret(settings[key])),
    ...Object.entries<string>(Object(settings.env))
      .filter(([name, value]) => secretsIn({ [name]: value }).some(isTyped) || hasSecret(value))
      .map(([name]) => `env.${name}`),
  ];
}

function validate({ name, section, place }: Entry, settings: YamlMap): void {
  const [issue] = v.safeParse(section === 'jobs' ? jobSchema : workerSchema, settings).issues ?? [];
  if (issue) throw failureAt(place, `${name}: cannot be written as "${v.getDotPath(issue)}": ${issue.message}`);
}

/** Also drops what is undefined, and the lists and maps that this leaves empty. */
function mapTexts(settings: object, change: (text: string) => string | undefined): YamlMap {
  const map = (value: unknown): unknown => {
    if (typeof value === 'string') return change(value);
    const mapped = Array.isArray(value)
      ? value.map(map).filter((item) => item !== undefined)
      : mapTexts(mappingOf(value), change);
    return Object.keys(mapped).length > 0 ? mapped : undefined;
  };
  return Object.fromEntries(
    Object.entries(settings)
      .map(([key, value]) => [key, map(value)])
      .filter(([, value]) => value !== undefined),
  );
}

/** A name over this many bytes is cut to this many characters. Both leave room for a suffix within the loader's limit. */
const LONGEST = { bytes: 140, characters: 35 };

/** A valid name for each entry, no two alike. Names that are fine as they are have first choice. */
function assignNames(entries: readonly Entry[]): Map<Entry, string> {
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
