import JSON5 from 'json5';
import { MOST_DEPTH, parseYaml, TOO_DEEP } from '../../config/document.ts';
import { isMapping } from '../../config/values.ts';
import { messageOf } from '../../core/failure.ts';
import type { Environment } from '../../core/spec.ts';
import { failureAt, type Input, type Place, statementsOf } from '../input.ts';
import type { EnvFile } from './env-files.ts';

export interface Pm2Options {
  /** PM2's `--env`. */
  readonly envName?: string | undefined;
  readonly env: Environment;
  /** The bundle that exports `runAndReport`, for reading a JavaScript file in a process of its own. */
  readonly bundle: string;
}

export interface Ecosystem {
  /** Its strings are templates. */
  readonly config: unknown;
  /** For each app, the env files that a JavaScript config gave to it. */
  readonly envFiles: readonly (readonly EnvFile[])[];
  /** Those that all apps have. */
  readonly variables: Environment;
}

export function appsOf(config: unknown): { appsKey: string | undefined; apps: unknown[] } {
  const appsKey = ['apps', 'pm2'].find((key) => childOf(config, key));
  return { appsKey, apps: [(appsKey ? childOf(config, appsKey) : config) ?? []].flat() };
}

export function childOf(parent: unknown, key: string): unknown {
  return isMapping(parent) ? parent[key] : undefined;
}

/** PM2 reads its JSON as JavaScript, so comments, bare keys and trailing commas are common. */
export function parseData(input: Input): unknown {
  const text = input.lines.join('\n');
  const isJson =
    /\.json5?$/i.test(input.file) ||
    (!/\.ya?ml$/i.test(input.file) && /^[{[/]/.test(statementsOf(input)[0]?.text ?? ''));
  try {
    return assertImportable(isJson ? parseJson5(text) : parseYaml(text, input.file, input.budget, 'core').data, input);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    const line = Number(Reflect.get(error, 'lineNumber')) || 1;
    throw failureAt({ file: input.file, line }, messageOf(error).replace(/^JSON5: | at \d+:\d+$/g, ''));
  }
}

/** JSON5 reads U+2028 and U+2029 in a string correctly, but warns of each on the console, and has no switch for that. */
function parseJson5(text: string): unknown {
  const { warn } = console;
  console.warn = (): void => {};
  try {
    return JSON5.parse(text);
  } finally {
    console.warn = warn;
  }
}

export function assertImportable(config: unknown, input: Input): unknown {
  if (isDeeperThan(MOST_DEPTH, config)) throw failureAt(placeOf(input), TOO_DEEP);
  if (/(?<!\\)(?:\\\\)*\\u0000/.test(JSON.stringify(config) ?? ''))
    throw failureAt(placeOf(input, /\\(?:u00|x0)?0?0/), 'a value cannot hold a NUL character');
  return config;
}

function isDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((child) => isDeeperThan(levels - 1, child));
}

export function escapePattern(text: string): string {
  return text.replace(/[^\w\s]/g, '\\$&');
}

/** The parsers keep no positions, and a script has none: this is the first line that fits the most patterns. */
export function placeOf({ file, lines }: Input, ...patterns: readonly RegExp[]): Place {
  for (let count = patterns.length; count > 0; count--) {
    const index = lines.findIndex((line) => patterns.slice(0, count).every((pattern) => pattern.test(line)));
    if (index >= 0) return { file, line: index + 1 };
  }
  return { file, line: 1 };
}
