import { HOME_TILDE } from '../config/shell-habits.ts';
import type { Environment } from '../core/spec.ts';

/**
 * Literal text with references to variables in it. A reference lies between two NULs, which no input
 * holds. It has no spaces or quotes, so splitting a command into words never breaks it.
 */
export type Template = string;

export interface Reference {
  readonly name: string;
  readonly fallback: string | undefined;
}

const FENCED = /\0([^\0]*)\0/;
export const VARIABLE_NAME = /^[A-Za-z_]\w*$/;

export function reference(name: string, fallback?: string): Template {
  return `\0${name}${fallback === undefined ? '' : `:${Buffer.from(fallback).toString('hex')}`}\0`;
}

export const INSTANCE = reference('WORKER_INSTANCE');

export function partsOf(template: Template): (string | Reference)[] {
  return template.split(FENCED).map((part, index) => {
    if (index % 2 === 0) return part;
    const [name = '', hex] = part.split(':');
    return { name, fallback: hex === undefined ? undefined : Buffer.from(hex, 'hex').toString() };
  });
}

export function referencesOf(template: Template): Reference[] {
  return partsOf(template).filter((part) => typeof part !== 'string');
}

export function isLiteral(template: Template): boolean {
  return !template.includes('\0');
}

/** As the loader will read it. Undefined if it needs a variable that is not set. */
export function fill(template: Template, variables: Environment): string | undefined {
  const parts = partsOf(template).map((part) => {
    if (typeof part === 'string') return part;
    return part.fallback === undefined ? variables[part.name] : variables[part.name] || part.fallback;
  });
  return parts.includes(undefined) ? undefined : parts.join('');
}

/** In the syntax of supervisor.yaml. A dollar or tilde is escaped only where this kind of value would misread it. */
export function spell(template: Template, kind: 'setting' | 'passed on' | 'shell script' = 'setting'): string {
  const escaped = template.replace(kind === 'shell script' ? /\$(?=[${~\0])/g : /\$(?=[${~\0(A-Za-z_])/g, '$$$$');
  const spelled = partsOf(escaped)
    .map((part) =>
      typeof part === 'string' ? part : `\${${part.name}${part.fallback === undefined ? '' : `:-${part.fallback}`}}`,
    )
    .join('');
  return kind === 'passed on' ? spelled.replace(new RegExp(`(?<!\\$)${HOME_TILDE}`, 'g'), '$$~') : spelled;
}

/** One template for a value of each instance, as `800${WORKER_INSTANCE}` is for 8000 to 8003, if there is one. */
export function acrossInstances(values: readonly string[]): Template | undefined {
  if (values.length <= 1) return values[0] ?? INSTANCE;
  const prefix = values[0]?.slice(0, -1);
  return values.every((value, instance) => value === `${prefix}${instance}`) ? `${prefix}${INSTANCE}` : undefined;
}
