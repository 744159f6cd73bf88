import { availableParallelism } from 'node:os';
import type { Template } from '../template.ts';
import type { AppKeys } from './app-keys.ts';
import type { Launch } from './launch.ts';
import { findAddresses, mayListen, readSources } from './ports.ts';

export interface Cluster {
  /** A number, or `cpus`. */
  readonly instances: string;
  readonly listen?: Template | Template[];
}

/** PM2 shares whatever port an app asks for, so the port has to be found in its settings or its script. */
export function readCluster(
  keys: AppKeys,
  launch: Launch,
  env: Readonly<Record<string, Template>>,
  cwd: Template,
): Cluster {
  const given = keys.parsed('instances', 'a number or "max"', (text) =>
    /^max$/i.test(text) ? 0 : /^-?\d+$/.test(text) ? Number(text) : undefined,
  );
  const mode = keys.parsed('exec_mode', 'fork or cluster', (text) => /^(fork|cluster)(?:_mode)?$/.exec(text)?.[1]);
  // PM2 chooses cluster mode by itself for Node, servers or not.
  const isCluster = mode ? mode === 'cluster' : given !== undefined && /(?:node|bun)$/.test(launch.interpreter);
  if (!isCluster || keys.text('increment_var') === 'PORT') return { instances: countOf(keys, given) };

  const source = readSources(launch.file);
  // Its instances count their ports up by themselves.
  if (/\bport\b.*NODE_APP_INSTANCE|NODE_APP_INSTANCE.*\bport\b/i.test(source ?? ''))
    return { instances: countOf(keys, given) };
  const canShare = mayListen(source) && !/bun$/.test(launch.interpreter);
  const addresses = canShare ? findAddresses(source ?? '', keys.words('args').join(' '), env, keys.now(cwd)) : [];
  if (addresses.length > 0) {
    keys.note('exec_mode: cluster mode became "listen", which must name each port that the app listens on; check it');
    return { instances: countOf(keys, given), listen: addresses.length === 1 ? (addresses[0] ?? '') : addresses };
  }
  if (!mayListen(source) || (given ?? 1) === 1) {
    keys.note('exec_mode: PM2 ran this in cluster mode, and no port was found; if it has one, add "listen: PORT"');
    return { instances: countOf(keys, given) };
  }
  keys.note(
    'instances: only one, as the port that they share in cluster mode was not found; add "listen: PORT" if there is one, and raise "instances"',
  );
  return { instances: '1' };
}

function countOf(keys: AppKeys, given = 1): string {
  if (given >= 0) return given === 0 ? 'cpus' : String(given);
  keys.note(`instances: ${given} is counted from the CPUs of this host`);
  return String(Math.max(1, availableParallelism() + given));
}
