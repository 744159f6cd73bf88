import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { connect } from 'node:http2';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, test } from 'node:test';
import { get, nodeServer, pidAt, serverFile } from '../support/http.ts';
import { freePort } from '../support/ports.ts';
import { readProc } from '../support/processes.ts';
import { createProject, ROOT } from '../support/project.ts';
import { until } from '../support/until.ts';
import { SHORT_TRIAL, sleeper } from '../support/workers.ts';

const ANSWER = '(_, response) => response.end(String(process.pid))';
const CREATE = `require('node:http').createServer(${ANSWER})`;
const MODULE = `import { createServer } from 'node:http';\ncreateServer(${ANSWER}).listen(Number(process.env.PORT));`;

async function started(t, settings, files = {}) {
  const port = await freePort();
  const project = createProject(t, { workers: { api: { listen: port, ...SHORT_TRIAL, ...settings(port) } } }, files);
  await project.start();
  return { port, project };
}

const isStopping = (project) => until(async () => (await project.worker('api')).state === 'stopping');
const hasRecorded = (project, word) => until(() => project.read('ledger').includes(word));

describe('a Node app shares its port unchanged', { concurrency: 3 }, () => {
  for (const [name, launch, source] of [
    ['an ES module', { script: 'a.mjs' }, MODULE],
    ['TypeScript', { script: 'a.ts' }, MODULE.replace('(_,', '(_: unknown,')],
    [
      'under npm start',
      { command: 'npm start', env: { NODE_OPTIONS: '--no-warnings' } },
      `${CREATE}.listen(process.env.PORT)`,
    ],
    ['with a fixed port that PORT maps', { script: 'a.cjs', env: { PORT: 1 } }, `${CREATE}.listen({ port: 1 })`],
    [
      "by systemd's convention",
      { script: 'a.cjs' },
      `if (process.env.LISTEN_PID == process.pid) ${CREATE}.listen({ fd: 3 })`,
    ],
    [
      'after it has tested that the port is free',
      { script: 'a.cjs' },
      `const { PORT } = process.env, probe = require('node:net').createServer().listen(PORT, () => probe.close(() => ${CREATE}.listen(PORT)))`,
    ],
    [
      'with a cluster of its own',
      { script: 'a.cjs' },
      `const cluster = require('node:cluster'); cluster.isPrimary ? cluster.fork() : ${CREATE}.listen(process.env.PORT)`,
    ],
  ]) {
    test(name, async (t) => {
      const files = { [launch.script ?? 'a.cjs']: source, 'package.json': '{"scripts":{"start":"node a.cjs"}}' };
      const { port, project } = await started(t, () => ({ ...launch, instances: 2 }), files);
      const first = await pidAt(port);
      await project.ok(['restart']);
      const second = await pidAt(port);
      assert.ok(first > 0 && second > 0 && second !== first);
      await project.ok(['stop']);
      assert.deepEqual(project.processes(), []);
    });
  }

  test('a burst of connections that stay open is spread over all instances', async (t) => {
    const { port, project } = await started(t, (port) => nodeServer(port, { instances: 3 }));
    const agent = new Agent({ keepAlive: true });
    t.after(() => agent.destroy());
    const answers = await Promise.all(Array.from({ length: 200 }, () => get(port, '/', { agent })));
    assert.deepEqual(new Set(answers.map((answer) => Number.parseInt(answer, 10))), new Set(await project.pids()));
  });

  test('its other ports are its own, and address() tells the shared one', async (t) => {
    const other = await freePort();
    const source = `${CREATE}.listen(${other}, '127.0.0.1'); const s = require('node:http').createServer((_, r) => r.end(JSON.stringify(s.address()))).listen(process.env.PORT)`;
    const { port, project } = await started(t, () => ({ script: 'a.cjs' }), { 'a.cjs': source });
    assert.equal(await pidAt(other), (await project.worker('api')).pid);
    assert.deepEqual(JSON.parse(await get(port)), { address: '127.0.0.1', family: 'IPv4', port });
  });

  test('a unix socket leads to the server on PORT until another asks for it', async (t) => {
    const source = `${CREATE}.listen(process.env.PORT);
      process.on('SIGUSR2', () => require('node:http').createServer((_, r) => r.end('admin')).listen('b.sock'));`;
    const { project } = await started(t, (port) => ({ script: 'a.cjs', listen: [port, 'b.sock'] }), {
      'a.cjs': source,
    });
    const pid = await pidAt(project.path('b.sock'));
    process.kill(pid, 'SIGUSR2');
    await until(async () => (await get(project.path('b.sock'))) === 'admin');
    assert.equal((await project.worker('api')).pid, pid);
  });

  test('one that closes its server and lives on is replaced', async (t) => {
    const source = `const s = ${CREATE}.listen(process.env.PORT); setInterval(() => {}, 1000); process.on('SIGUSR2', () => s.close());`;
    const { port, project } = await started(t, () => ({ script: 'a.cjs' }), { 'a.cjs': source });
    process.kill(await pidAt(port), 'SIGUSR2');
    assert.match((await until(async () => (await project.exits('api'))[0])).detail, /has closed its server/);
    assert.ok((await pidAt(port)) > 0);
  });

  test('nothing is loaded without listen', async (t) => {
    const project = createProject(t, { workers: { mail: sleeper() } });
    await project.start();
    const { pid, workers } = await project.status();
    assert.doesNotMatch(readProc(workers[0].pid, 'environ'), /NODE_OPTIONS|PYTHONPATH|NOTIFY_SOCKET|LISTEN_/);
    // A bundle is held open until it is loaded.
    assert.match(execFileSync('ls', ['-l', `/proc/${pid}/fd`], { encoding: 'utf8' }), /ports\.cjs/);
  });
});

describe('at a stop, a Node app', { concurrency: 3 }, () => {
  const underTsx = { script: undefined, command: [join(ROOT, 'node_modules/.bin/tsx'), serverFile('node.cjs')] };
  for (const [handler, launch] of [[], ['close'], ['exit'], [undefined, underTsx], ['close', underTsx]]) {
    test(`finishes its requests before its handler (${handler}) runs${launch ? ', under tsx' : ''}`, async (t) => {
      const { port, project } = await started(t, (port) =>
        nodeServer(port, { ...launch, env: { HANDLER: handler ?? '' } }),
      );
      const slow = get(port, '/slow');
      await hasRecorded(project, '/slow');
      const stop = project.spawn(['stop', 'api']);
      await until(async () => (await get(port)) === 'ECONNREFUSED');
      assert.ok(!project.read('ledger').includes('handler'));
      project.write('release', '');
      assert.deepEqual([await slow, (await stop.done).code], ['done', 0]);
      assert.equal(project.read('ledger').includes('handler'), handler !== undefined);
      const [{ code, unhandled_signal }] = await project.exits('api');
      assert.deepEqual([code, unhandled_signal], [0, undefined]);
    });
  }

  test('answers the next request of a kept connection, and closes one that stays idle', async (t) => {
    const { port, project } = await started(t, (port) => nodeServer(port));
    const agents = [0, 1].map(() => new Agent({ keepAlive: true, maxSockets: 1 }));
    const ask = async (agent) => {
      const [response] = await once(request({ host: '127.0.0.1', port, agent }).end(), 'response');
      await text(response);
      return response.headers.connection;
    };
    for (const agent of agents) assert.equal(await ask(agent), 'keep-alive');
    const stop = project.spawn(['stop', 'api']);
    await until(async () => (await ask(agents[0])) === 'close');
    assert.equal((await stop.done).code, 0);
  });

  test('keeps a stream open beside its successor, after its handler has run', async (t) => {
    const { port, project } = await started(t, (port) => nodeServer(port, { env: { HANDLER: 'close' } }));
    const [first, stream] = [await pidAt(port), get(port, '/stream')];
    await hasRecorded(project, '/stream');
    const restart = project.spawn(['restart']);
    await hasRecorded(project, `${first} handler`);
    assert.notEqual(await pidAt(port), first);
    project.write('release', '');
    assert.deepEqual([await stream, (await restart.done).code], ['data: first\n\ndone', 0]);
  });

  test('serves a WebSocket until stop_timeout, and then exits unforced', async (t) => {
    const { port, project } = await started(t, (port) => nodeServer(port, { stop_timeout: '4s' }));
    const headers = { connection: 'upgrade', upgrade: 'echo' };
    const [, socket] = await once(request({ host: '127.0.0.1', port, headers }).end(), 'upgrade');
    const stop = project.spawn(['stop', 'api']);
    await until(async () => (await get(port)) === 'ECONNREFUSED');
    socket.on('error', () => {}).write('ping');
    assert.equal(String((await once(socket, 'data'))[0]), 'ping');
    assert.equal((await stop.done).code, 0);
    assert.equal((await project.exits('api'))[0].forced, false);
  });

  test('is killed, and the stop fails, if a request outlasts stop_timeout', async (t) => {
    const { port, project } = await started(t, (port) => nodeServer(port, { stop_timeout: '1s' }));
    const slow = get(port, '/slow');
    await hasRecorded(project, '/slow');
    await project.expect(1, ['stop', 'api']);
    assert.equal(await slow, 'ECONNRESET');
  });

  test('finishes a request over TLS and HTTP/2', async (t) => {
    const source = `const { existsSync, readFileSync, writeFileSync } = require('node:fs');
      const later = (response) => existsSync('release') ? response.end('done') : setTimeout(later, 10, response);
      const pem = readFileSync('pem');
      require('node:http2').createSecureServer({ key: pem, cert: pem, allowHTTP1: true }, ({ httpVersion }, response) => {
        writeFileSync(httpVersion, '');
        later(response);
      }).listen(process.env.PORT);`;
    const options = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=a'.split(' ');
    const pem = execFileSync('openssl', options, { stdio: 'pipe' });
    const { port, project } = await started(t, () => ({ script: 'a.cjs' }), { 'a.cjs': source, pem });
    const session = connect(`https://127.0.0.1:${port}`, { rejectUnauthorized: false });
    t.after(() => session.destroy());
    const https = await import('node:https');
    const old = once(https.get({ host: '127.0.0.1', port, rejectUnauthorized: false }), 'response');
    const answers = [text(session.request().end()), old.then(([response]) => text(response))];
    await until(() => project.exists('2.0') && project.exists('1.1'));
    const stop = project.spawn(['stop', 'api']);
    await isStopping(project);
    await until(async () => (await get(port)) === 'ECONNREFUSED');
    project.write('release', '');
    assert.deepEqual([...(await Promise.all(answers)), (await stop.done).code], ['done', 'done', 0]);
  });
});
