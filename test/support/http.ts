import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fixture, ROOT } from './project.ts';
import { SHORT_TRIAL } from './workers.ts';

export const serverFile = (name) => fixture(`servers/${name}`);
/** For the fixtures that need Express or Fastify, and `app.py`. */
export const SERVER_ENV = {
  NODE_PATH: join(ROOT, 'bench/node_modules'),
  PYTHONPATH: serverFile(''),
  PYTHONDONTWRITEBYTECODE: '1',
};

/** See the fixture. */
export const nodeServer = (listen, settings = {}) => ({
  script: serverFile('node.cjs'),
  listen,
  ...SHORT_TRIAL,
  ...settings,
});

/** One request on a new connection, to a port or the path of a socket. Resolves to the body, or the code of the error. */
export async function get(where, path = '/', options = {}) {
  const target = typeof where === 'string' ? { socketPath: where } : { host: '127.0.0.1', port: where };
  try {
    const [response] = await once(
      request({ ...target, path, agent: false, signal: AbortSignal.timeout(60_000), ...options }).end(),
      'response',
    );
    return response.statusCode === 200 ? await text(response) : `status ${response.resume().statusCode}`;
  } catch (error) {
    return error.code;
  }
}

export const pidAt = async (where) => Number.parseInt(await get(where), 10);

/** Runs `wrk` until `stop`, which resolves to how many requests were answered and how many failed. */
export function startLoad(port, { keepAlive, connections = 8, path = '/' }) {
  const close = keepAlive ? [] : ['-H', 'Connection: close'];
  const options = ['-t1', `-c${connections}`, '-d1h', '--timeout', '30s', ...close];
  const wrk = spawn('wrk', [...options, `http://127.0.0.1:${port}${path}`], { stdio: ['ignore', 'pipe', 'inherit'] });
  const output = text(wrk.stdout);
  return async () => {
    wrk.kill('SIGINT');
    const report = await output;
    const numbers = (pattern) => (pattern.exec(report)?.[1].match(/\d+/g) ?? []).map(Number);
    const [requests] = numbers(/(\d+) requests in/);
    assert.ok(requests > 0, report);
    const failed = [...numbers(/Socket errors:(.*)/), ...numbers(/Non-2xx or 3xx responses:(.*)/)];
    return {
      requests,
      failed: failed.reduce((sum, count) => sum + count, 0),
      perSecond: numbers(/Requests\/sec: +(\d+)/)[0],
      report,
    };
  };
}
