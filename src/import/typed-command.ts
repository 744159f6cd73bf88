import { relative, resolve } from 'node:path';
import { isShellScript } from '../config/command-line.ts';
import type { NewEntry } from '../config/insert-entry.ts';
import { isFile } from '../config/runnable.ts';
import { SCRIPT } from '../config/targets.ts';
import { EXIT, Failure } from '../core/failure.ts';
import { snakeCase } from '../core/text.ts';
import { commandOf } from './command.ts';
import type { YamlMap } from './finish.ts';
import { toYaml } from './render.ts';
import { spell } from './template.ts';

/** What `add` was given. */
export interface TypedCommand {
  readonly name: string;
  readonly words: readonly string[];
  readonly isJob: boolean;
  readonly cwd: string | undefined;
  /** As NAME=value. */
  readonly env: readonly string[];
  readonly envFiles: readonly string[];
  /** The other keys of the config, in camel case. */
  readonly keys: Readonly<Record<string, string | readonly string[]>>;
}

export interface Folders {
  /** Where it was typed, which is where its paths start. */
  readonly shell: string;
  readonly config: string;
  /** The config's `defaults` have a `cwd`. */
  readonly hasDefault: boolean;
}

/** The entry that runs a command as it was typed. Every value stays text: none becomes a variable or shell syntax. */
export function entryOf({ name, words, isJob, cwd, env, envFiles, keys }: TypedCommand, folders: Folders): NewEntry {
  // The loader takes an empty value for none, and it most likely comes from a shell variable that is not set.
  const empty = Object.keys(keys).find((key) => [keys[key]].flat().includes(''));
  if (empty) throw new Failure(`--${snakeCase(empty).replaceAll('_', '-')} is empty`, EXIT.usage);
  const folder = resolve(folders.shell, cwd ?? '.');
  const pathOf = (absolute: string): string => {
    const inner = relative(folders.config, absolute) || '.';
    return spell(/^\.\.(?:\/|$)/.test(inner) ? absolute : inner.replace(/^~/, './~'));
  };
  const [program = '', ...args] = words;
  const script = resolve(folder, program);
  const settings: YamlMap = {
    ...(SCRIPT.test(program) && isFile(script)
      ? { script: pathOf(script), ...(args.length > 0 && { args: spellWords(args) }) }
      : { command: spellCommand(words) }),
    ...((folder !== folders.config || folders.hasDefault) && { cwd: pathOf(folder) }),
    ...Object.fromEntries(
      Object.entries(keys).map(([key, value]) => [snakeCase(key), oneOrList([value].flat().map((one) => spell(one)))]),
    ),
    ...(envFiles.length > 0 && { env_file: oneOrList(envFiles.map((file) => pathOf(resolve(folders.shell, file)))) }),
    ...(env.length > 0 && { env: Object.fromEntries(env.map(variableOf)) }),
  };
  return { section: isJob ? 'jobs' : 'workers', name, settings, yaml: toYaml({ [name]: settings }) };
}

function spellCommand(words: readonly string[]): string | string[] {
  const command = commandOf(words);
  // A list is easier to read than quotes within quotes.
  return typeof command === 'string' && !command.includes("'") ? command : spellWords(words);
}

function spellWords(words: readonly string[]): string[] {
  return words.map((word, at) => spell(word, isShellScript(words, at) ? 'shell script' : 'passed on'));
}

function oneOrList(values: string[]): string | string[] {
  return values.length === 1 ? (values[0] ?? '') : values;
}

function variableOf(assignment: string): [string, string] {
  const [, name, value = ''] = /^([^=]+)=(.*)$/s.exec(assignment) ?? [];
  if (name === undefined) throw new Failure('--env takes NAME=value', EXIT.usage);
  return [name, spell(value, 'passed on')];
}
