import { writeFileSync } from 'node:fs';
import { whileInherited } from './descriptors.ts';
import { lastError, libc } from './libc.ts';

const execv = libc('int execv(const char *path, const char **argv)');
const memfdCreate = libc('int memfd_create(const char *name, unsigned int flags)');
const MFD_CLOEXEC = 1;

export const setsid = libc('int setsid()');

/** Becomes another program, with the same pid and children, the standard streams and `kept`. It returns only by throwing. */
export function replaceProgram(path: string, argv: readonly string[], kept: readonly number[]): never {
  const cause = whileInherited([0, 1, 2, ...kept], () => (execv(path, [...argv, null]) ? lastError() : ''));
  throw new Error(`cannot run ${path}: ${cause}`);
}

/** A file that is on no disk. Read it as `/proc/self/fd/N`. */
export function openMemoryFile(text: string): number {
  const fd = memfdCreate('tsup-ervisor', MFD_CLOEXEC);
  if (fd < 0) throw new Error(`cannot create a file in memory: ${lastError()}`);
  writeFileSync(fd, text);
  return fd;
}
