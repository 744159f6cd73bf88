import type { ChildProcess } from 'node:child_process';
import { execa, type Options } from 'execa';
import { takeChild, type WaitStatus } from './children.ts';
import { withMark } from './mark.ts';
import { MARK_VARIABLE } from './mark-variable.ts';

export interface SpawnRequest {
  readonly argv: readonly string[];
  readonly cwd: string;
  readonly env: Record<string, string>;
  readonly user: { readonly uid: number; readonly gid: number; readonly groups: readonly number[] } | null;
  readonly mark: number;
  readonly stdio: readonly ('ignore' | 'pipe' | number)[];
}

export interface SpawnListener {
  exited(status: WaitStatus): void;
  /** A failed spawn has no exit. */
  failed(code: string): void;
}

/** Starts a process in a session of its own. One of the listener's methods is called, later. */
export function spawnMarked(
  { argv, cwd, env, user, mark, stdio }: SpawnRequest,
  listener: SpawnListener,
): ChildProcess | null {
  const { prefix, ids } = becoming(user);
  const [program = '', ...args] = [...prefix, ...argv];
  env[MARK_VARIABLE] = String(mark);
  // Detached and without cleanup: a run must outlive a supervisor that dies.
  const options = {
    cwd,
    env,
    stdio,
    ...ids,
    extendEnv: false,
    detached: true,
    cleanup: false,
    buffer: false,
    reject: false,
  } as Options;
  try {
    const child = withMark(mark, () => execa(program, args, options));
    if (child.pid === undefined) {
      void child.then(({ code }) => listener.failed(code ?? 'EINVAL'));
      return null;
    }
    const running = child as unknown as ChildProcess;
    takeChild(running, child.pid, listener.exited);
    return running;
  } catch {
    process.nextTick(listener.failed, 'EINVAL');
    return null;
  }
}

/** Node drops all supplementary groups, so a user who has any goes through util-linux's setpriv. */
function becoming(user: SpawnRequest['user']): { prefix: string[]; ids?: { uid: number; gid: number } } {
  if (!user || user.uid === process.geteuid?.()) return { prefix: [] };
  const { uid, gid, groups } = user;
  if (groups.every((group) => group === gid)) return { prefix: [], ids: { uid, gid } };
  return { prefix: [SETPRIV, `--reuid=${uid}`, `--regid=${gid}`, `--groups=${groups.join(',')}`, '--'] };
}

/** By its full path: it runs as root, and the worker's PATH is not to be trusted with that. */
const SETPRIV = '/usr/bin/setpriv';
