import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { isFile } from '../../config/runnable.ts';
import type { Template } from '../template.ts';
import type { AppKeys } from './app-keys.ts';
import type { Launch } from './launch.ts';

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

  const source = readIfThere(launch.file);
  const ports = /bun$/.test(launch.interpreter) ? [] : findPorts(keys, source ?? '', env, cwd);
  if (ports.length > 0) {
    const isLocal = /\.listen\([^)]*['"`](?:127\.0\.0\.1|localhost)['"`]/.test(source ?? '');
    const addresses = ports.map((port) => (isLocal ? port : `[::]:${port}`));
    keys.note('exec_mode: cluster mode became "listen", which must name each port that the app listens on; check it');
    return { instances: countOf(keys, given), listen: addresses.length === 1 ? (addresses[0] ?? '') : addresses };
  }
  const mayListen =
    mode === 'cluster' || 'PORT' in env || source === undefined || /\.listen\(|createServer/.test(source);
  if (!mayListen || (given ?? 1) === 1) {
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

function findPorts(keys: AppKeys, source: string, env: Readonly<Record<string, Template>>, cwd: Template): Template[] {
  const written = [...source.matchAll(/\.listen\(\s*(?:\{[^}]*\bport:\s*)?([1-9]\d{1,4})\b/g)].map(
    ([, port = '']) => port,
  );
  const main =
    /(?:^| )(?:-p|--port)[ =](\d+)/.exec(keys.words('args').join(' '))?.[1] ??
    env.PORT ??
    // The app may load this itself, and the PORT that `listen` sets would win over it.
    /^\s*(?:export\s+)?PORT\s*=\s*["']?(\d+)/m.exec(readIfThere(join(keys.now(cwd), '.env')) ?? '')?.[1] ??
    /\bport\b[^\n;]*?(?:\|\||\?\?)\s*["']?([1-9]\d{1,4})\b/i.exec(source)?.[1] ??
    (/\.listen\(/.test(source) ? /\b(?:const|let|var)\s+port\s*=\s*([1-9]\d{1,4})\b/i.exec(source)?.[1] : undefined);
  const hasOnlyWritten = written.length > 0 && written.length === source.match(/\.listen\(/g)?.length;
  return [...new Set([...(main === undefined || hasOnlyWritten ? [] : [main]), ...written])];
}

function readIfThere(file: string | undefined): string | undefined {
  return file !== undefined && isFile(file) ? readFileSync(file, 'latin1') : undefined;
}
