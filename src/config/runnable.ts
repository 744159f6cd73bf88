import { accessSync, closeSync, constants, openSync, readSync, type Stats, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { forInstance, type Launch } from '../core/spec.ts';

/** Why a launch cannot work as the disk stands now, or null. `searchPath` is the PATH that it gets. */
export function whyUnrunnable(
  { runtime, argv, scriptArg, cwd }: Pick<Launch, 'runtime' | 'argv' | 'scriptArg' | 'cwd'>,
  searchPath = '/usr/bin:/bin',
): string | null {
  if (!statOf(cwd)?.isDirectory()) return `the folder ${cwd} does not exist`;
  const script = scriptArg === null ? undefined : argv[scriptArg];
  if (script !== undefined && !isFile(script)) return `the script ${script} does not exist`;
  if (runtime !== null) return null;

  const program = forInstance(argv[0] ?? '', 0);
  const folders = program.includes('/') ? [''] : searchPath.split(delimiter);
  const files = folders.map((folder) => resolve(cwd, folder, program)).filter(isFile);
  if (files.length === 0)
    return `the program ${program} ${program.includes('/') ? 'does not exist' : 'is not on the PATH'}`;
  const executable = files.find(isExecutable);
  if (executable === undefined) return `${files[0]} is not executable; run chmod +x on it, or make it a "script"`;

  const shebang = readShebang(executable);
  if (shebang?.endsWith('\r')) return `${executable} has Windows line endings, which break its #! line`;
  const interpreter = shebang?.trim().split(/\s/)[0];
  return interpreter && !isFile(resolve(cwd, interpreter))
    ? `${interpreter}, from the #! line of ${executable}, does not exist`
    : null;
}

/** What follows the `#!` of a file that has one. */
export function readShebang(file: string): string | undefined {
  const head = Buffer.alloc(256);
  try {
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

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
