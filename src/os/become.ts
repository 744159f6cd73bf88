import { writeSync } from 'node:fs';
import { constants } from 'node:os';
import { dup2, whileInherited } from './descriptors.ts';
import { exitAtOnce, fcntl, lastError, libc } from './libc.ts';
import type { SpawnRequest } from './spawn.ts';

const execvpe = libc('int execvpe(const char *file, const char **argv, const char **envp)');
const setDisposition = libc('void *signal(int signal, void *handler)');
const [F_GETFL, F_SETFL] = [3, 4];
const STREAMS = [0, 1, 2];

/** Taken at the load, as Node makes a pipe non-blocking when it first writes to it. */
const streamFlags = STREAMS.map((fd) => fcntl(fd, F_GETFL, 0));

/**
 * Turns this process into a program, so that the caller's shell deals with that directly: its signals, its job control
 * and its exit. `descriptors` become 3 and up.
 */
export function become(
  { argv, cwd, env, user }: Omit<SpawnRequest, 'mark' | 'stdio'>,
  descriptors: readonly number[],
): never {
  const [program = ''] = argv;
  process.chdir(cwd);
  if (user && user.uid !== process.geteuid?.()) {
    process.setgroups?.([...user.groups]);
    process.setgid?.(user.gid);
    process.setuid?.(user.uid);
  }
  // The search uses ours.
  process.env.PATH = env.PATH ?? '/usr/bin:/bin';
  // Node ignores these, and a program would inherit that.
  for (const signal of ['SIGPIPE', 'SIGXFSZ'] as const) setDisposition(constants.signals[signal], null);
  for (const fd of STREAMS) fcntl(fd, F_SETFL, streamFlags[fd]);
  // Node's event loop is lost with this, so a failure cannot be thrown any more.
  for (const [position, fd] of descriptors.entries()) dup2(fd, STREAMS.length + position);
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const cause = whileInherited(STREAMS, () =>
    execvpe(program, [...argv, null], [...variables, null]) ? lastError() : '',
  );
  const words: Record<string, string> = { ENOENT: 'not found', EACCES: 'permission denied' };
  writeSync(2, `error: cannot run ${program}: ${words[cause] ?? cause}\n`);
  return exitAtOnce(cause === 'ENOENT' ? 127 : 126);
}
