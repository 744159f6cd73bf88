import { spawnSync } from 'node:child_process';
import { readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { monotonicMs } from './clock.ts';
import { type ProcessId, readLiving, readProcess } from './procfs.ts';

/** File systems whose answers come from another host or process, and so may never come. */
const REMOTE_TYPE = /^(nfs4?|cifs|smb3|ceph|9p|afs|lustre|gpfs|virtiofs|autofs|fuse(blk|\..+)?)$/;
const PATIENCE_MS = 2000;
const TRUST_MS = 1000;
const MOST_LINKS = 40;
/** The shell can be killed at the timeout. The `stat` may not be, and stays as the sign that the mount still hangs. */
const PROBE = 'stat -f "$0" >/dev/null 2>&1 & echo $!; wait';

let remote: { readonly points: ReadonlySet<string>; readonly trustedUntil: number } | undefined;
const probes = new Map<string, { readonly stuck: ProcessId | null; readonly trustedUntil: number }>();

/** Says so if a mount on the way to an absolute path does not answer. Any call on that path would block for as long. */
export function whyHung(path: string): string | null {
  const points = remotePoints();
  if (points.size === 0) return null;
  const rest = path.split('/');
  let reached = '/';
  for (let links = 0; rest.length > 0 && links < MOST_LINKS; ) {
    const next = join(reached, rest.shift() ?? '');
    if (points.has(next) && isHung(next)) return `the mount ${next} does not answer`;
    const target = linkTarget(next);
    if (target === null) {
      reached = next;
    } else {
      links += 1;
      rest.unshift(...target.split('/'));
      if (target.startsWith('/')) reached = '/';
    }
  }
  return null;
}

export function assertAnswers(path: string): void {
  const cause = whyHung(path);
  if (cause !== null) throw new Error(cause);
}

function isHung(point: string): boolean {
  const [last, startedAt] = [probes.get(point), monotonicMs()];
  if (last?.stuck ? readLiving(last.stuck) : last && startedAt < last.trustedUntil) return Boolean(last?.stuck);
  const { signal, stdout } = spawnSync('/bin/sh', ['-c', PROBE, point], {
    cwd: '/',
    env: { PATH: '/usr/bin:/bin' },
    stdio: ['ignore', 'pipe', 'ignore'],
    timeout: PATIENCE_MS,
    killSignal: 'SIGKILL',
  });
  const stuck = signal === 'SIGKILL' ? readProcess(Number(stdout)) : null;
  // However slow the mount, asking takes a twentieth of the time at most.
  probes.set(point, { stuck, trustedUntil: startedAt + Math.max(TRUST_MS, 20 * (monotonicMs() - startedAt)) });
  return stuck !== null;
}

/** Without `/`, as nothing at all works once that hangs. */
function remotePoints(): ReadonlySet<string> {
  if (remote && monotonicMs() < remote.trustedUntil) return remote.points;
  const lines = process.platform === 'linux' ? readFileSync('/proc/self/mounts', 'utf8').split('\n') : [];
  const points = lines.flatMap((line) => {
    const [, point = '/', type = ''] = line.split(' ');
    return point !== '/' && REMOTE_TYPE.test(type)
      ? point.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)))
      : [];
  });
  remote = { points: new Set(points), trustedUntil: monotonicMs() + TRUST_MS };
  return remote.points;
}

function linkTarget(path: string): string | null {
  try {
    return readlinkSync(path);
  } catch {
    return null;
  }
}
