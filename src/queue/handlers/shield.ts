import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';

// A logout or a reboot sends TERM and HUP to every process. It is for the consumer to end a handler, between messages.

const SHELL_NAME = 'tsup-ervisor-handler';

/** The same command, with both signals ignored. libuv resets them in a child, so a shell has to come in between. */
export function shielded([file = '', ...args]: readonly string[]): string[] {
  // Node resets them too. A deploy may have deleted the package that we run from.
  const preload = join(__dirname, 'handler-shield.cjs');
  const flags = basename(file) === 'node' && existsSync(preload) ? ['--require', preload] : [];
  return ['/bin/sh', '-c', `trap '' HUP TERM; exec "$@"`, SHELL_NAME, file, ...flags, ...args];
}

/** The error of the shell's `exec`, if that is how the process ended. */
export function execError(code: number | null, errors: string): 'ENOENT' | 'EACCES' | null {
  if (!errors.startsWith(`${SHELL_NAME}:`)) return null;
  return code === 127 ? 'ENOENT' : code === 126 ? 'EACCES' : null;
}
