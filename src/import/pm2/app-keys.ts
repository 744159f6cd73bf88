import { parseFlag } from '../../config/values.ts';
import type { Environment } from '../../core/spec.ts';
import { snakeCase } from '../../core/text.ts';
import type { Note } from '../draft.ts';
import { failureAt, type Input, type Place } from '../input.ts';
import { fill, isLiteral, spell, type Template } from '../template.ts';
import { escapePattern, placeOf } from './ecosystem-file.ts';

export const SCRIPT_ALIASES = ['exec', 'cmd', 'command'];
const ALIASES: Readonly<Record<string, readonly string[]>> = {
  script: SCRIPT_ALIASES,
  interpreter: ['exec_interpreter'],
  node_args: ['interpreter_args'],
  out_file: ['out', 'output', 'out_log'],
  error_file: ['error', 'err', 'err_file', 'err_log'],
  log_file: ['log'],
  cron_restart: ['cron'],
  merge_logs: ['combine_logs'],
  uid: ['user'],
  pid_file: ['pid'],
};

/** Reads the keys of one app under any of PM2's spellings, and knows which were never asked for. */
export class AppKeys {
  private readonly asked = new Set<string>();

  constructor(
    private readonly app: Readonly<Record<string, unknown>>,
    readonly input: Input,
    readonly variables: Environment,
    readonly note: Note,
  ) {}

  /** The key as this file has it. */
  spelling(key: string): string {
    return this.spellings(key)[0] ?? key;
  }

  get(key: string): unknown {
    const value = this.app[this.spelling(key)] ?? undefined;
    // A second spelling that disagrees stays unread, and so gets a note.
    for (const spelled of this.spellings(key)) if (this.app[spelled] === value) this.asked.add(spelled);
    return value;
  }

  private spellings(key: string): string[] {
    const given = Object.keys(this.app).filter((spelled) => this.app[spelled] !== null);
    return [key, ...(ALIASES[key] ?? [])].flatMap((name) =>
      given.filter((spelled) => spelled === name || snakeCase(spelled) === name),
    );
  }

  unread(): [string, unknown][] {
    return Object.entries(this.app).filter(([key, value]) => !this.asked.has(key) && value !== null);
  }

  place(key: string): Place {
    const spelled = this.spelling(key);
    const patterns = [`\\b${escapePattern(spelled)}["']?\\s*:`, escapePattern(String(this.app[spelled]))];
    return placeOf(this.input, ...patterns.map((pattern) => new RegExp(pattern)));
  }

  fail(key: string, message: string): never {
    throw failureAt(this.place(key), `${this.spelling(key)}: ${message}`);
  }

  /** What a template gives with the variables as they are. */
  now(template: Template): string {
    return fill(template, this.variables) ?? template;
  }

  text(key: string): Template | undefined {
    const value = this.get(key);
    if (typeof value === 'object') this.fail(key, 'expected text');
    return value === undefined || value === '' || value === false ? undefined : String(value);
  }

  /** For a key whose value is needed at import. A variable in it is replaced by its present value. */
  parsed<Value>(key: string, expected: string, parse: (text: string) => Value | undefined): Value | undefined {
    const template = this.get(key) === false ? 'false' : this.text(key);
    if (template === undefined) return undefined;
    if (!isLiteral(template)) this.note(`${this.spelling(key)}: fixed at what ${spell(template)} is now`);
    const text = fill(template, this.variables);
    return text === undefined
      ? undefined
      : (parse(text) ?? this.fail(key, `expected ${expected}, but found "${text}"`));
  }

  milliseconds(key: string): number | undefined {
    return this.parsed(key, 'a number of milliseconds', (text) => (Number(text) >= 0 ? Number(text) : undefined));
  }

  flag(key: string): boolean | undefined {
    return this.parsed(key, 'true or false', parseFlag);
  }

  /** A list, or a string that PM2 splits. */
  words(key: string): Template[] {
    const value = this.get(key);
    return Array.isArray(value) ? value.map(String) : splitArguments(this.text(key) ?? '');
  }
}

/** Not a shell's rules: quotes go only from around a whole word, so `--name="a b"` keeps them. */
export function splitArguments(text: Template): Template[] {
  return (text.match(/[^\s"'=]+=(?:"[^"]*"|'[^']*')|"[^"]*"|'[^']*'|\S+/g) ?? [])
    .map((word) => word.replace(/^(["'])(.*)\1$/s, '$2'))
    .filter((word) => word.trim() !== '');
}
