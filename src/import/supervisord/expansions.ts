import { hostname } from 'node:os';
import { failureAt } from '../input.ts';
import { isLiteral, reference, type Template, VARIABLE_NAME } from '../template.ts';
import type { Option } from './ini.ts';

export interface Expansions {
  /** `program_name` and its kin, and `ENV_X` for the variables that the file itself sets. */
  readonly values: ReadonlyMap<string, Template>;
  /** Given how to format one number, the text for `process_num`. */
  readonly processNumber?: (format: (number: number) => string) => Template;
}

const EXPANSION = /%(?:%|\(([^)]*)\)([-0]?)(\d{0,3})([sdi]))?/g;

/** Python's `%` formatting. Variables from outside the file stay references. */
export function expandOption(key: string, option: Option, { values, processNumber }: Expansions): Template {
  return option.value.replace(EXPANSION, (whole, name?: string, flag?: string, width?: string, type?: string) => {
    if (whole === '%%') return '%';
    if (name === undefined)
      throw failureAt(option, `${key}: write an expansion as %(name)s, and a plain percent sign as %%`);
    const pad = (text: string): string =>
      flag === '-' ? text.padEnd(Number(width)) : text.padStart(Number(width), flag && type !== 's' ? '0' : ' ');
    if (name === 'process_num' && processNumber) return processNumber((number) => pad(String(number)));

    const variable =
      name.startsWith('ENV_') && VARIABLE_NAME.test(name.slice(4)) ? reference(name.slice(4)) : undefined;
    const builtIn = name === 'here' ? option.folder : name === 'host_node_name' ? hostname() : undefined;
    const value = values.get(name) ?? builtIn ?? variable;
    if (value === undefined)
      throw failureAt(option, `${key}: supervisord has no expansion ${whole} here; a variable is %(ENV_NAME)s`);
    return isLiteral(value) ? pad(value) : value;
  });
}

/** Adds `%(ENV_X)s` for each variable of an `environment` key. */
export function withVariables(expansions: Expansions, variables: Readonly<Record<string, Template>>): Expansions {
  const added = Object.entries(variables).map(([name, value]) => [`ENV_${name}`, value] as const);
  return { ...expansions, values: new Map([...expansions.values, ...added]) };
}
