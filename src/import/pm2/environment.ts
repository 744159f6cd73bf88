import { isMapping } from '../../config/values.ts';
import { INSTANCE, reference, type Template, VARIABLE_NAME } from '../template.ts';
import type { AppKeys } from './app-keys.ts';

export interface Profile {
  /** From `--env`. */
  readonly name: string | undefined;
  /** What the `deploy` section gives to it. */
  readonly deployed: unknown;
}

export function readEnvironment(keys: AppKeys, { name, deployed }: Profile): Record<string, Template> {
  const layer = (key: string): Record<string, unknown> => {
    const value = keys.get(key) ?? {};
    return isMapping(value) ? value : keys.fail(key, 'expected a map of NAME: value');
  };
  const port = keys.text('port');
  const chosen = name === undefined ? {} : layer(`env_${name}`);
  const merged = { ...(isMapping(deployed) && deployed), ...layer('env'), ...(port && { PORT: port }), ...chosen };
  if (name !== undefined && keys.get(`env_${name}`) === undefined)
    keys.note(`env_${name}: there is none, so only "env" applies`);

  const variables = Object.entries(merged).flatMap(([key, value]): [string, Template][] =>
    value === undefined || chosen[key] === null ? [] : [[key, toText(value)]],
  );
  const isPassedOn = ([key, value]: [string, Template]): boolean => value === reference(key);
  // Workers inherit these anyway, and writing out `...process.env` would tie the YAML to this shell.
  const spreadsAll = Object.keys(keys.variables).every((key) => key in merged);
  const isInherited = ([key, value]: [string, Template]): boolean =>
    isPassedOn([key, value]) || (!VARIABLE_NAME.test(key) && value === keys.variables[key]);
  const kept = variables.filter((variable) => !(spreadsAll && isInherited(variable)));

  return {
    ...Object.fromEntries(kept),
    [keys.text('instance_var') ?? 'NODE_APP_INSTANCE']: INSTANCE,
  };
}

function toText(value: unknown): Template {
  if (typeof value !== 'object') return String(value);
  // The NULs around a reference must not be escaped.
  return JSON.stringify(value).replace(/\\\\|\\u0000/g, (escaped) => (escaped === '\\\\' ? escaped : '\0'));
}
