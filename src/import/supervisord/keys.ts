import { parseFlag } from '../../config/values.ts';
import type { Environment } from '../../core/spec.ts';
import type { Note } from '../draft.ts';
import { failureAt } from '../input.ts';
import { fill, isLiteral, spell, type Template } from '../template.ts';
import { parseBytes } from '../values.ts';
import { type Expansions, expandOption } from './expansions.ts';
import type { Section } from './ini.ts';

export const parseBoolean = (text: string): boolean | undefined =>
  /^[01]$/.test(text) ? text === '1' : parseFlag(text);

/** Reads the keys of one section, and knows which were never asked for. */
export class SectionKeys {
  private readonly asked = new Set<string>();

  constructor(
    readonly section: Section,
    public expansions: Expansions,
    readonly env: Environment,
    readonly note: Note,
  ) {}

  has(key: string): boolean {
    this.asked.add(key);
    return this.section.options.has(key);
  }

  unread(): string[] {
    return [...this.section.options.keys()].filter((key) => !this.asked.has(key));
  }

  fail(key: string, message: string): never {
    throw failureAt(this.section.options.get(key) ?? this.section, `${key}: ${message}`);
  }

  text(key: string, expansions = this.expansions): Template | undefined {
    const option = this.has(key) ? this.section.options.get(key) : undefined;
    return option && expandOption(key, option, expansions);
  }

  /** The text, if it has a variable in it. */
  variable(key: string): Template | undefined {
    return [this.text(key)].find((text) => text !== undefined && !isLiteral(text));
  }

  /** For a key whose value is needed at import. A variable in it is replaced by its present value. */
  parsed<Value>(key: string, expected: string, parse: (text: string) => Value | undefined): Value | undefined {
    const template = this.text(key);
    if (template === undefined) return undefined;
    const text = fill(template, this.env);
    if (text === undefined) this.fail(key, `${spell(template)} is needed to import this; set it and try again`);
    if (!isLiteral(template)) this.note(`${key}: fixed at what ${spell(template)} is now`);
    return parse(text) ?? this.fail(key, `expected ${expected}, but found "${text}"`);
  }

  integer(key: string, least = 0): number | undefined {
    return this.parsed(key, 'a whole number', (text) =>
      /^[-+]?\d{1,12}$/.test(text) && Number(text) >= least ? Number(text) : undefined,
    );
  }

  flag(key: string): boolean | undefined {
    return this.parsed(key, 'true or false', parseBoolean);
  }

  bytes(key: string): number | undefined {
    return this.parsed(key, 'a size such as 50MB', parseBytes);
  }

  environment(): Record<string, Template> {
    return (
      splitEnvironment(this.text('environment') ?? '') ??
      this.fail('environment', 'expected A="1",B="2", with straight quotes around any value that has punctuation')
    );
  }
}

const TOKEN = /#.*|"[^"]*"|'[^']*'|[\w/.+():\0-][\w/.+():\0'"-]*|[^ \t\r\n]/gu;

/** `A="1",B=2`, by supervisord's own rules. Null where it would refuse. */
export function splitEnvironment(text: Template): Record<string, Template> | null {
  const tokens = (text.match(TOKEN) ?? []).filter((token) => !token.startsWith('#'));
  if (tokens.includes('"') || tokens.includes("'")) return null;
  const pairs: [string, Template][] = [];
  for (let at = 0; at < tokens.length; at += 4) {
    const [name = '', equals, value] = tokens.slice(at, at + 3);
    if (equals !== '=' || value === undefined) return null;
    pairs.push([name, value.replace(/^['"]+|['"]+$/g, '')]);
  }
  return Object.fromEntries(pairs);
}
