import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

// Set it to run the tests against another version, or Valkey.
const SERVER = process.env.TEST_REDIS_SERVER ?? 'redis-server';

/** For the tests of failovers, which differ most between servers: Valkey too, where it is installed. */
export const SERVERS = [...new Set([SERVER, 'valkey-server'])].filter((name) => !spawnSync(name, ['--version']).error);

/**
 * A real Redis on a free loopback port, ended with the test. `args` are its options, or a function from the port to
 * them. It keeps its data over `stop()` and `start()` only with `--appendonly yes`. `sentinel` is the text of a
 * Sentinel's config.
 */
export async function startRedis(t, args = [], { program = SERVER, sentinel = '' } = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'redis-'));
  let server = null;
  let port = 0;

  async function start() {
    const options = typeof args === 'function' ? args(port) : args;
    const common = ['--bind', '127.0.0.1', '--port', port, '--dir', dir, ...(sentinel ? [] : ['--save', ''])];
    const file = join(dir, 'sentinel.conf');
    if (sentinel) writeFileSync(file, sentinel);
    const mode = sentinel ? [file, '--sentinel'] : [];
    server = spawn(program, [...mode, ...common, ...options].map(String), { stdio: ['ignore', 'pipe', 'inherit'] });
    await untilReady(server);
  }

  async function stop(signal = 'SIGTERM') {
    if (!server?.pid || server.exitCode !== null || server.signalCode !== null) return;
    server.kill(signal);
    await once(server, 'exit');
  }

  t.after(async () => {
    await stop('SIGKILL');
    rmSync(dir, { recursive: true, force: true });
  });

  // Another test may take the port between our look and the server's bind.
  for (let started = false; !started; ) {
    port = await restartablePort();
    started = await start().then(
      () => true,
      (error) => (error.message.includes('Address already in use') ? false : Promise.reject(error)),
    );
  }

  return {
    url: `redis://127.0.0.1:${port}`,
    port,
    dir,
    start,
    stop,
    /** SIGSTOP makes a server that accepts connections and never answers. */
    signal: (name) => server.kill(name),
    cli: async (...words) =>
      (await promisify(execFile)('redis-cli', ['-p', port, ...words].map(String))).stdout.trimEnd(),
  };
}

function untilReady(server) {
  return new Promise((resolve, reject) => {
    let output = '';
    server.stdout.on('data', (chunk) => {
      output += chunk;
      if (/ready to accept connections|\+monitor master/i.test(output)) resolve();
    });
    server.on('error', reject);
    server.on('close', () => reject(new Error(`Redis did not start:\n${output}`)));
  });
}

// Below the kernel's range for outgoing connections, so that the port is still free after a stop. A Cluster node
// also listens 10,000 higher.
async function restartablePort() {
  for (;;) {
    const port = 11_000 + Math.floor(Math.random() * 9000);
    const probe = createServer().listen(port, '127.0.0.1');
    const free = await once(probe, 'listening').then(
      () => true,
      () => false,
    );
    await new Promise((resolve) => probe.close(resolve));
    if (free) return port;
  }
}
