import { accessSync, closeSync, constants, lstatSync, openSync, readSync, type Stats, statSync } from 'node:fs';
import { delimiter, dirname, resolve } from 'node:path';
import { foldersAbove } from '../core/paths.ts';
import { forInstance, type Launch } from '../core/spec.ts';
import { assertAnswers, whyHung } from '../os/mounts.ts';

type Paths = Pick<Launch, 'runtime' | 'argv' | 'scriptArg' | 'cwd'>;

export const DEFAULT_PATH = '/usr/bin:/bin';

/** Why a launch cannot work as the disk stands now, or null. `searchPath` is the PATH that it gets. */
export function whyUnrunnable(launch: Paths, searchPath = DEFAULT_PATH): string | null {
  const { runtime, argv, scriptArg, cwd } = launch;
  const hung = whyBlocked(launch, searchPath);
  if (hung !== null) return hung;
  if (!statOf(cwd)?.isDirectory()) return `the folder ${cwd} does not exist`;
  const script = scriptArg === null ? undefined : argv[scriptArg];
  if (script !== undefined && !isFile(script)) return `the script ${script} does not exist`;
  if (runtime !== null)
    return isFile(process.execPath) ? null : `${process.execPath} was deleted; run "tsup-ervisor restart --supervisor"`;

  const program = forInstance(argv[0] ?? '', 0);
  const files = candidates(launch, searchPath).filter(isFile);
  if (files.length === 0)
    return `the program ${program} ${program.includes('/') ? 'does not exist' : 'is not on the PATH'}`;
  const executable = files.find((file) => isAllowed(file, constants.X_OK));
  if (executable === undefined) return `${files[0]} is not executable; run chmod +x on it, or make it a "script"`;

  const shebang = readShebang(executable);
  if (shebang?.endsWith('\r')) return `${executable} has Windows line endings, which break its #! line`;
  const [interpreter, named = ''] = shebang?.trim().split(/\s+/) ?? [];
  const isFound = (name: string): boolean => candidates({ ...launch, argv: [name] }, searchPath).some(isFile);
  if (interpreter === '/usr/bin/env' && /^[\w.]+$/.test(named) && !isFound(named))
    return `${named}, from the #! line of ${executable}, is not on the PATH`;
  return interpreter && !isFile(resolve(cwd, interpreter))
    ? `${interpreter}, from the #! line of ${executable}, does not exist`
    : null;
}

/** A spawn holds the supervisor until the program is loaded, so none may be tried across a mount that hangs. */
export function whyBlocked(launch: Paths, searchPath = DEFAULT_PATH): string | null {
  const { argv, scriptArg, cwd } = launch;
  const files = candidates(launch, searchPath);
  const blocked = files.findIndex(whyHung);
  const isFoundFirst = blocked < 0 || files.slice(0, blocked).some(isFile);
  return whyHung(cwd) ?? whyHung(argv[scriptArg ?? -1] ?? '/') ?? whyHung(isFoundFirst ? '/' : (files[blocked] ?? '/'));
}

/** Where the program is looked for, in order. */
function candidates({ runtime, argv, cwd }: Paths, searchPath: string): string[] {
  if (runtime !== null) return [];
  const program = forInstance(argv[0] ?? '', 0);
  return (program.includes('/') ? [''] : searchPath.split(delimiter)).map((folder) => resolve(cwd, folder, program));
}

/** The supervisor makes the folders that it needs, and follows no symlink. A shell's `>` does the reverse. */
export function whyUnwritable(file: string, writer: 'supervisor' | 'shell'): string | null {
  const hung = whyHung(file);
  if (hung !== null || /^\/(?:dev\/(?:std|fd\/|tcp\/|udp\/)|proc\/)/.test(file)) return hung;
  const folder = foldersAbove(file).findLast(statOf) ?? '/';
  if (!statOf(folder)?.isDirectory()) return `${folder} is not a folder`;
  if (writer === 'shell' && folder !== dirname(file)) return `the folder ${dirname(file)} does not exist`;
  const isLink = isAllowed(folder, constants.X_OK) && lstatSync(file, { throwIfNoEntry: false })?.isSymbolicLink();
  if (writer === 'supervisor' && isLink) return `${file} is a symlink; name the file that it leads to`;
  const stats = statOf(file);
  if (stats?.isDirectory()) return `${file} is a folder`;
  const isWritable = stats ? isAllowed(file, constants.W_OK) : isAllowed(folder, constants.W_OK | constants.X_OK);
  return isWritable ? null : `this user cannot write to ${stats ? file : folder}`;
}

/** What follows the `#!` of a file that has one. */
export function readShebang(file: string): string | undefined {
  const head = Buffer.alloc(256);
  try {
    assertAnswers(file);
    const fd = openSync(file, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      return /^\ufeff?#!([^\n]*)/.exec(head.toString('utf8', 0, readSync(fd, head)))?.[1];
    } finally {
      closeSync(fd);
    }
  } catch {
    return undefined;
  }
}

export function isFile(path: string): boolean {
  return statOf(path)?.isFile() ?? false;
}

export function statOf(path: string): Stats | undefined {
  try {
    assertAnswers(path);
    return statSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

function isAllowed(file: string, mode: number): boolean {
  try {
    accessSync(file, mode);
    return true;
  } catch {
    return false;
  }
}
