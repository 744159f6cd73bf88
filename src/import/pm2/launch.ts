import { existsSync, readFileSync } from 'node:fs';
import { extname, isAbsolute, normalize, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isShellScript, splitWords } from '../../config/command-line.ts';
import { isFile, readShebang } from '../../config/runnable.ts';
import { commandOf, findProgram, markSplit, splittingCommand, wordsOf } from '../command.ts';
import type { DraftSettings } from '../draft.ts';
import { portablePath } from '../input.ts';
import { isLiteral, type Template } from '../template.ts';
import { type AppKeys, splitArguments } from './app-keys.ts';

const INTERPRETERS: Readonly<Record<string, readonly string[]>> = {
  '.js': ['node'],
  '.cjs': ['node'],
  '.mjs': ['node'],
  '.sh': ['bash'],
  '.py': ['python', 'python3'],
  '.php': ['php'],
  '.rb': ['ruby'],
  '.pl': ['perl'],
  '.coffee': ['coffee'],
  '.ls': ['lsc'],
  '.ts': ['bun', 'node'],
  '.tsx': ['bun'],
};

export interface Launch {
  readonly settings: DraftSettings;
  /** What PM2 runs the script with, or `none`. */
  readonly interpreter: string;
  /** The script as the disk has it now, if it is one of the project. */
  readonly file: string | undefined;
}

/** A path of the app's, made absolute. */
export function pathFrom(folder: Template, path: Template, keys: AppKeys): Template {
  const now = keys.now(path);
  if (isAbsolute(now) || now.startsWith('\0') || now.startsWith('~/')) return path;
  return isLiteral(folder + path) ? resolve(folder, path) : `${folder}/${normalize(path)}`;
}

export function readLaunch(keys: AppKeys, script: Template, cwd: Template): Launch {
  const path = pathFrom(cwd, script, keys);
  const isOwnFile = existsSync(keys.now(path));
  if (keys.now(script).includes(' ') && !isOwnFile) return commandLine(keys, script);

  const extension = extname(keys.now(script));
  const isProgram = !isOwnFile && !keys.now(script).includes('/') && !(extension in INTERPRETERS);
  const onPath = isProgram ? findProgram(keys.now(script), keys.variables.PATH) : undefined;
  const file = onPath ?? keys.now(path);
  const given = readInterpreter(keys, cwd);
  const interpreter = given ?? interpreterFor(file, extension, keys);
  const isSplit = ['args', 'node_args'].some((key) => splitsVariable(keys, key));
  const wordsAt = (key: string): Template[] => {
    const text = keys.get(key);
    return isSplit && typeof text === 'string' ? splitArguments(markSplit(text, `"[^"]*"|'[^']*'`)) : keys.words(key);
  };
  const [args, options] = [wordsAt('args'), wordsAt('node_args')];
  if (interpreter === 'none' && options.length > 0)
    keys.note(`${keys.spelling('node_args')}: left out, as PM2 ignores it where there is no interpreter`);
  const prefix = interpreter === 'none' ? [] : [interpreter, ...options];
  const launch = { interpreter, file: isOwnFile ? file : undefined };

  const isDirect = isProgram && (interpreter === 'none' || (given === undefined && options.length === 0));
  // Only in a `command` does the loader see that an argument is a shell's script.
  const isShell = isShellScript([script, ...args], 2);
  if (isDirect || isSplit || isShell) {
    const words = [...(isDirect ? [script] : [...prefix, onPath ?? path]), ...args];
    if (isSplit) keys.note('args: a shell splits the variables into words; quotes in their values are not read');
    return { ...launch, settings: { command: isSplit ? splittingCommand(words) : commandOf(words) } };
  }
  if (extension === '.ts' && given === undefined && interpreter === 'node')
    keys.note('script: TypeScript runs through tsx');
  const isOurChoice =
    options.length === 0 &&
    (extension === '.ts'
      ? given === undefined && interpreter === 'node'
      : choosesAlike(file, extension, interpreter, given));
  return {
    ...launch,
    settings: {
      script: onPath ?? portablePath(path, keys.input),
      args: wordsOf(args),
      interpreter: isOurChoice ? undefined : interpreter === 'none' ? 'none' : wordsOf(prefix),
    },
  };
}

/** PM2 hands a `script` with a space in it to bash. */
function commandLine(keys: AppKeys, line: Template): Launch {
  if (keys.words('args').length > 0) keys.note('args: left out, as PM2 ignores it when "script" has a space in it');
  const words = isLiteral(line) && !/^\w+=/.test(line) ? splitWords(line) : null;
  const command = words ? commandOf(words) : undefined;
  return {
    settings: { command: typeof command === 'string' ? command : commandOf(['bash', '-c', line]) },
    interpreter: 'none',
    file: undefined,
  };
}

function readInterpreter(keys: AppKeys, cwd: Template): Template | undefined {
  const given = keys.text('interpreter');
  if (given?.startsWith('node@')) {
    keys.note(`interpreter: no version is chosen through nvm; give the path of ${given}`);
    return 'node';
  }
  if (given === undefined || !given.includes('/')) return given;
  const path = portablePath(pathFrom(cwd, given, keys), keys.input);
  return path.includes('/') ? path : `./${path}`;
}

function interpreterFor(file: string, extension: string, { variables }: AppKeys): string {
  const candidates = INTERPRETERS[extension];
  if (candidates) return candidates.find((name) => findProgram(name, variables.PATH)) ?? candidates.at(-1) ?? 'none';
  if (!isFile(file)) return 'none';
  // PM2 gives any other text to Node, which can have worked only if it is JavaScript.
  const shebang = readShebang(file);
  if (shebang !== undefined) return /\bnode\b/.test(shebang) ? 'node' : 'none';
  return readFileSync(file).subarray(0, 512).includes(0) ? 'none' : 'node';
}

/** Whether the loader picks the same interpreter unasked. */
function choosesAlike(file: string, extension: string, interpreter: string, given: string | undefined): boolean {
  if (/^\.[cm]?js$/.test(extension)) return interpreter === 'node';
  if (extension === '.php') return interpreter === 'php' && readShebang(file) === undefined;
  return (
    given === undefined && !(extension in INTERPRETERS) && (interpreter === 'none' || readShebang(file) !== undefined)
  );
}

/** Whether a variable in a string of arguments gives several words, or none. */
function splitsVariable(keys: AppKeys, key: string): boolean {
  const text = keys.get(key);
  if (typeof text !== 'string') return false;
  return !isDeepStrictEqual(
    splitArguments(keys.now(text)),
    splitArguments(text).map((word) => keys.now(word)),
  );
}
