import { newMark } from '../../os/mark.ts';
import { spawnMarked } from '../../os/spawn.ts';

/** It sleeps until its stdin ends, which is when the run is over or the supervisor has died. */
const SCRIPT = 'read -r _; while kill -0 "$0"; do sleep 1; done';

/** A process that keeps the descriptors it inherits open while `pid` lives. Returns how to tell it that the run is over. */
export function startPipeKeeper(pid: number): () => void {
  const child = spawnMarked(
    {
      argv: ['/bin/sh', '-c', SCRIPT, String(pid)],
      cwd: '/',
      env: { PATH: process.env.PATH ?? '/usr/bin:/bin' },
      user: null,
      mark: newMark(),
      stdio: ['pipe', 'ignore', 'ignore'],
    },
    { exited: () => {}, failed: () => {} },
  );
  return () => void child?.stdin?.destroy();
}
