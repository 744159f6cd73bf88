import { basename, extname, resolve } from 'node:path';
import { type Account, type Environment, type Launch, NO_SIGNAL } from '../core/spec.ts';
import { finalProgram, splitWords } from './command-line.ts';
import type { Report } from './problems.ts';
import { isFile, readShebang } from './runnable.ts';
import type { Settings } from './schema.ts';
import { absolutePath, type Scope, toArgv } from './scope.ts';

const INTERPRETERS: Readonly<Record<string, string>> = { '.php': 'php', '.py': 'python3', '.sh': 'sh' };
const SYSTEM_PROGRAM = /^\/(?:usr\/(?:local\/)?)?s?bin\//;

export function isNodeScript(script: string | undefined): boolean {
  return /\.[cm]?[jt]s$/i.test(script ?? '');
}

export function isAnotherUser(user: Account | null): boolean {
  return user !== null && user.uid !== process.geteuid?.();
}

/** Works out what to run, where, and as whom. */
export function resolveLaunch(settings: Settings, fileEnv: Environment, scope: Scope, report: Report): Launch {
  const cwd = absolutePath(scope.folder, settings.cwd ?? '.');
  const script = settings.script === undefined ? undefined : findScript(settings.script, scope.folder, cwd);
  if (script !== undefined && settings.command !== undefined)
    report(['command'], 'give either "script" or "command", not both');
  const interpreter = script === undefined ? [] : interpreterOf(script, settings, scope, report);
  const argv =
    script === undefined
      ? commandArgv(settings, report)
      : [...interpreter, script, ...wordsOf(settings.args ?? [], report, 'args')];
  const isReleaseFile = (word: string): boolean =>
    word === script || (word.includes('/') && !SYSTEM_PROGRAM.test(word) && isFile(resolve(cwd, word)));
  // An `interpreter` of options alone gives them to our own Node.
  const usesOwnNode = isNodeScript(script) && (settings.interpreter === undefined || interpreter[0]?.startsWith('-'));
  const isTypeScript = /\.[cm]?ts$/i.test(script ?? '');
  const user = settings.user === undefined ? null : accountOf(settings.user, scope, report);
  return {
    runtime: !usesOwnNode ? null : isTypeScript ? 'tsx' : 'node',
    addsTsx: isTypeScript && isNodeWithoutTypes(interpreter),
    argv,
    scriptArg: script === undefined ? null : argv.indexOf(script),
    fileArgs: argv.flatMap((word, index) => (isReleaseFile(word) ? [index] : [])),
    cwd,
    env: { ...fileEnv, ...settings.env },
    user,
    stdin: settings.stdin ?? 'closed',
    inheritEnv: settings.inherit_env ?? !isAnotherUser(user),
  };
}

/** Whether this is Node, and none of its options chooses a way to run TypeScript. */
function isNodeWithoutTypes([program = '', ...options]: readonly string[]): boolean {
  const ownWay =
    /loader|(?:strip|transform)-types|\b(?:tsx|ts-node|tsimp|swc|swc-node|esbuild|babel|sucrase|jiti|oxc-node)\b/;
  return /^node(?:js|\d*)$/.test(basename(program)) && !options.some((option) => ownWay.test(option));
}

/** Paths start at the config's folder. With a `cwd`, people also write the script as seen from there. */
function findScript(script: string, folder: string, cwd: string): string {
  const [fromConfig, fromCwd] = [absolutePath(folder, script), absolutePath(cwd, script)];
  return fromCwd !== fromConfig && !isFile(fromConfig) && isFile(fromCwd) ? fromCwd : fromConfig;
}

function commandArgv(settings: Settings, report: Report): string[] {
  if (settings.command === undefined) {
    report([], 'nothing to run: add "script" or "command"');
    return [];
  }
  for (const key of ['args', 'interpreter'] as const) {
    if (settings[key] !== undefined) report([key], `"${key}" goes with "script"; with "command", write it all there`);
  }
  const argv = [...toArgv(settings.command, report, ['command'])];
  const trouble = isKeptRunning(settings) ? whyUnstoppable(argv) : null;
  if (trouble) report(['command'], trouble);
  return argv;
}

/** A command that ends by itself, or whose children are let go, works under any wrapper. */
function isKeptRunning({ schedule, queue, restart, ready, leave_children, stop_signal }: Settings): boolean {
  const endsByItself = schedule !== undefined || queue !== undefined || restart === 'never' || Boolean(ready?.exit);
  return !endsByItself && !leave_children && stop_signal !== NO_SIGNAL;
}

function whyUnstoppable(argv: readonly string[]): string | null {
  const { name, args, isMain } = finalProgram(argv);
  if (/^(su|runuser|sudo|doas|pkexec)$/.test(name) && process.geteuid?.() !== 0)
    return `only root could stop what ${name} starts; run the supervisor as root, and use "user" in place of ${name}`;
  if (name !== 'setsid') return null;
  const options = /^(-\S+ )*/.exec(args.join(' '))?.[0] ?? '';
  // It forks when it leads a process group, as every main process does.
  const leavesAtOnce = (isMain || /-c?f/.test(options)) && !/-[cf]*w/.test(options);
  return leavesAtOnce ? 'setsid would exit at once; remove it, as each worker has a session of its own' : null;
}

function wordsOf(value: string | string[], report: Report, key: string): string[] {
  const words = Array.isArray(value) ? value : splitWords(value);
  if (!words) report([key], 'no shell reads this: write it as a list, or use "command"');
  return words ?? [];
}

function interpreterOf(script: string, { interpreter }: Settings, scope: Scope, report: Report): string[] {
  if (interpreter === 'none') return [];
  if (interpreter !== undefined) {
    const isOnePath =
      typeof interpreter === 'string' && interpreter.includes('/') && isFile(absolutePath(scope.folder, interpreter));
    const [program = '', ...options] = isOnePath ? [interpreter] : wordsOf(interpreter, report, 'interpreter');
    return [/^(?!-).*\//.test(program) ? absolutePath(scope.folder, program) : program, ...options];
  }
  if (isNodeScript(script)) return [];
  // As the kernel reads it: a program, and the rest as one argument.
  const [, program, option] = /^\s*(\S+)\s*(.*\S)?/.exec(readShebang(script) ?? '') ?? [];
  if (program) return option ? [program, option] : [program];
  const byExtension = INTERPRETERS[extname(script).toLowerCase()];
  return byExtension ? [byExtension] : [];
}

function accountOf(user: string, scope: Scope, report: Report): Account | null {
  const account = scope.accountOf(user);
  const ownUid = process.geteuid?.();
  if (!account) report(['user'], `there is no user "${user}"`);
  else if (ownUid !== 0 && ownUid !== account.uid) report(['user'], `only root can run a process as "${user}"`);
  return account ?? null;
}
