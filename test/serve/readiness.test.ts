import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { describe, test } from 'node:test';
import { get, nodeServer, pidAt, SERVER_ENV, serverFile, startLoad } from '../support/http.ts';
import { freePort } from '../support/ports.ts';
import { isAlive, kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { SHORT_TRIAL } from '../support/workers.ts';

const NOTIFY = `python3 -c 'import os, socket; socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"STATUS=up\\nREADY=1", "\\0" + os.environ["NOTIFY_SOCKET"][1:])'`;
const WHEN_TOLD = 'until [ -e go ]; do sleep 0.02; done';
const stateIs = (project, state) => until(async () => (await project.status()).workers?.[0]?.state === state);

describe('readiness comes from the new process', { concurrency: 3 }, () => {
  for (const [name, launch] of [
    ['sd_notify', { command: `${WHEN_TOLD}; ${NOTIFY}; touch sent; exec sleep 1000` }],
    ['process.send', { script: 'a.cjs' }],
    [
      'sd_notify beside a Node server',
      { command: `(${WHEN_TOLD}; ${NOTIFY}) & exec node ${serverFile('node.cjs')}`, listen: 'a.sock' },
    ],
  ]) {
    test(`ready: notify waits for ${name}, also through a killed supervisor`, async (t) => {
      const source = `const timer = setInterval(() => require('node:fs').existsSync('go') && process.send('ready'), 20);`;
      const project = createProject(t, { workers: { api: { ...launch, ready: 'notify' } } }, { 'a.cjs': source });
      project.spawn(['start', '-d']);
      await until(async () => (await project.status()).workers[0]?.uptime_ms > 1200);
      const { pid, workers } = await project.status();
      assert.equal(workers[0].state, 'starting');
      kill(pid);
      project.write('go', '');
      await until(async () => ![null, pid].includes((await project.status()).pid));
      await stateIs(project, 'running');
      assert.equal((await project.worker('api')).pid, workers[0].pid);
    });
  }

  test('the old server goes on until a slow one listens', async (t) => {
    const port = await freePort();
    const project = createProject(t, { workers: { api: nodeServer(port) } });
    await project.start();
    const first = await pidAt(port);
    project.configure({ workers: { api: nodeServer(port, { env: { BOOT_MS: 2000 } }) } });
    const reload = project.spawn(['reload']);
    await until(() => !isAlive(first));
    assert.equal(project.lines('ledger').length, 2);
    assert.equal((await reload.done).code, 0);
  });

  for (const [name, ready, cause] of [
    ['fails its ready check', (port) => ({ http: `http://localhost:${port}/`, timeout: '3s' }), /status 500/],
    ['never notifies', () => ({ notify: true, timeout: '2s' }), /no READY=1/],
  ]) {
    test(`a Node release that ${name} gets no request`, async (t) => {
      const port = await freePort();
      const project = createProject(t, { workers: { api: nodeServer(port, { instances: 2 }) } });
      await project.start();
      const stop = startLoad(port, { keepAlive: false, connections: 2 });
      t.after(stop);
      project.configure({ workers: { api: nodeServer(port, { instances: 2, ready: ready(port), env: { SICK: 1 } }) } });
      assert.match((await project.expect(1, ['reload'])).stderr, cause);
      const { failed, report } = await stop();
      assert.equal(failed, 0, report);
    });
  }

  for (const [name, launch, cause] of [
    ['binds the port itself', (port) => ({ command: `php -S 127.0.0.1:${port}` }), /binds a port itself.*\$LISTEN_FD/],
    [
      'binds another',
      (_, other) => ({ command: `php -S 127.0.0.1:${other}` }),
      /accepts no connection on .* listens on port \d+ by itself/,
    ],
    ['is no server', () => ({ command: 'sleep 1000' }), /accepts no connection on 127/],
  ]) {
    test(`a program that ${name} is not ready, and is told why`, async (t) => {
      const [port, other] = [await freePort(), await freePort()];
      const project = createProject(t, {
        workers: { api: { ...launch(port, other), listen: port, ready: { timeout: '4s' } } },
      });
      assert.match((await project.expect(1, ['start', '-d'])).stderr, cause);
    });
  }

  for (const [name, launch] of Object.entries({
    Node: { script: serverFile('node.cjs') },
    gunicorn: { command: 'gunicorn app:wsgi' },
    uvicorn: { command: ['uvicorn', '--fd', '${LISTEN_FD}', 'app:asgi'] },
    'any other server': { script: serverFile('plain.py') },
  })) {
    test(`a check on the shared port of ${name} judges the right instance`, async (t) => {
      const port = await freePort();
      const http = 'http://localhost:${PORT}/';
      const checks = { ready: { http }, health: { http, every: '200ms', failures: 2 } };
      const api = { ...launch, ...SHORT_TRIAL, ...checks, instances: 3, listen: port, env: SERVER_ENV };
      const project = createProject(t, { workers: { api } });
      await project.start();
      const before = await project.pids();
      project.write('sick.1', '');
      await until(() => !isAlive(before[1]));
      rmSync(project.path('sick.1'));
      await until(async () => (await project.cli(['status'])).code === 0 && (await project.pids()).length === 3);
      const after = await project.pids();
      assert.deepEqual([after[0], after[2]], [before[0], before[2]]);
      assert.deepEqual(
        new Set((await project.exits('api')).map(({ instance, reason }) => `${instance} ${reason}`)),
        new Set(['1 unhealthy']),
      );
    });
  }
});

describe('a server is recycled without a gap', { concurrency: 3 }, () => {
  for (const [reason, settings] of [
    ['memory_limit', { memory_limit: '150MB' }],
    ['max_uptime', { max_uptime: '2s' }],
  ]) {
    test(`for its ${reason}, it serves until its successor listens`, async (t) => {
      const port = await freePort();
      const project = createProject(t, { workers: { api: nodeServer(port, { ...settings, env: { BOOT_MS: 500 } }) } });
      await project.start();
      const first = await pidAt(port);
      await get(port, '/leak');
      await until(() => !isAlive(first));
      assert.ok(project.lines('ledger').length >= 2);
      await until(async () =>
        (await project.exits('api')).some((exit) => exit.pid === first && exit.reason === reason),
      );
      const { totals, workers } = await project.status();
      assert.ok(totals.api.restarts[reason] >= 1 && workers[0].restarts >= 1);
    });
  }

  test('one whose successor cannot start goes on serving, and the worker is failing', async (t) => {
    const port = await freePort();
    const command = `test -e broken && exit 1; exec node ${serverFile('node.cjs')}`;
    const api = { command, listen: port, max_uptime: '2s', backoff: { max: '200ms' }, ...SHORT_TRIAL };
    const project = createProject(t, { workers: { api } });
    await project.start();
    project.write('broken', '');
    await until(async () => (await project.cli(['status'])).code === 1);
    assert.match((await project.cli(['metrics'])).stdout, /worker_failing\{name="api",index="0"\} 1/);
    const first = await pidAt(port);
    assert.ok(first > 0);
    rmSync(project.path('broken'));
    await until(() => !isAlive(first));
  });

  test('a hung one is replaced without waiting for its end', async (t) => {
    const port = await freePort();
    const health = { http: `http://localhost:${port}/`, every: '100ms', timeout: '1s', failures: 1 };
    const source = `require('node:http').createServer(({ url }, r) => { if (url === '/hang') require('node:fs').writeFileSync('hung', ''); while (url === '/hang'); r.end(String(process.pid)) }).listen(process.env.PORT)`;
    const project = createProject(
      t,
      { workers: { api: { script: 'a.cjs', listen: port, health, ...SHORT_TRIAL } } },
      { 'a.cjs': source },
    );
    await project.start();
    const first = await pidAt(port);
    void get(port, '/hang');
    await until(() => project.exists('hung'));
    assert.notEqual(await pidAt(port), first);
    assert.ok(isAlive(first));
  });

  test('a rollback starts the old release before it stops the new', async (t) => {
    const port = await freePort();
    const config = (RELEASE, command) => ({
      workers: { api: nodeServer(port, { env: { RELEASE, BOOT_MS: 400 } }), mail: { command, min_uptime: '20s' } },
    });
    const project = createProject(t, config(1, 'sleep 1000'));
    await project.start();
    project.configure(config(2, `${WHEN_TOLD}; exit 1`));
    const reload = project.spawn(['reload']);
    const second = await until(
      async () => / 2$/.test(await get(port)) && (await project.pids()).length === 2 && pidAt(port),
    );
    project.write('go', '');
    await until(() => !isAlive(second));
    assert.equal(project.lines('ledger').length, 3);
    assert.equal((await reload.done).code, 1);
    assert.match(await get(port), / 1$/);
  });
});
