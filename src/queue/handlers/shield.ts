import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';

// A logout or a reboot sends TERM and HUP to every process. It is for the consumer to end a handler, between messages.

const SHELL_NAME = 'tsup-ervisor-handler';
// dash drops a variable with a name such as `spring.profile`. bash, which is slower to start, passes it on.
const SHELL =
  Object.keys(process.env).some((name) => !/^[a-z_]\w*$/i.test(name)) && existsSync('/bin/bash')
    ? ['/bin/bash', '--posix']
    : ['/bin/sh'];

/** The same command, with both signals ignored. libuv resets them in a child, so a shell has to come in between. */
export function shielded([file = '', ...args]: readonly string[]): string[] {
  // Node resets them too. A deploy may have deleted the package that we run from.
  const preload = join(__dirname, 'handler-shield.cjs');
  const mayPreload = basename(file) === 'node' && !args.some((arg) => /^--(experimental-)?permission$/.test(arg));
  const flags = mayPreload && existsSync(preload) ? ['--require', preload] : [];
  return [...SHELL, '-c', `trap '' HUP TERM; exec "$@"`, SHELL_NAME, file, ...flags, ...args];
}

/** The error of the shell's `exec`, if that is how the process ended. */
export function execError(code: number | null, errors: string): 'ENOENT' | 'EACCES' | null {
  if (!errors.startsWith(`${SHELL_NAME}:`)) return null;
  return code === 127 ? 'ENOENT' : code === 126 ? 'EACCES' : null;
}
