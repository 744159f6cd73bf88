import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { isFile } from '../../config/runnable.ts';
import type { Template } from '../template.ts';
import type { AppKeys } from './app-keys.ts';
import type { Launch } from './launch.ts';

/** A number, or `cpus`. */
export function readInstances(keys: AppKeys, launch: Launch, env: Readonly<Record<string, Template>>): string {
  const given = keys.parsed('instances', 'a number or "max"', (text) =>
    /^max$/i.test(text) ? 0 : /^-?\d+$/.test(text) ? Number(text) : undefined,
  );
  const mode = keys.parsed('exec_mode', 'fork or cluster', (text) => /^(fork|cluster)(?:_mode)?$/.exec(text)?.[1]);
  if (given === undefined || given === 1) return '1';

  // PM2 chooses cluster mode by itself for Node, servers or not.
  const isCluster = mode === undefined ? /(?:node|bun)$/.test(launch.interpreter) : mode === 'cluster';
  if (isCluster && (mode === 'cluster' || mayListen(launch, env))) {
    keys.note(
      'instances: only one, as in cluster mode they share a port and ours do not; with no port, raise "instances"',
    );
    return '1';
  }
  if (isCluster)
    keys.note('instances: PM2 ran these in cluster mode; ours share no port, so a server needs "instances: 1"');
  if (given >= 0) return given === 0 ? 'cpus' : String(given);
  keys.note(`instances: ${given} is counted from the CPUs of this host`);
  return String(Math.max(1, availableParallelism() + given));
}

function mayListen({ file }: Launch, env: Readonly<Record<string, Template>>): boolean {
  return (
    'PORT' in env || file === undefined || !isFile(file) || /\.listen\(|createServer/.test(readFileSync(file, 'latin1'))
  );
}
