import assert from 'node:assert/strict';
import { once } from 'node:events';
import { lstatSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { describe, test } from 'node:test';
import { createUser, NEEDS_ROOT } from '../support/accounts.ts';
import { get, nodeServer, pidAt, SERVER_ENV, serverFile } from '../support/http.ts';
import { freePort } from '../support/ports.ts';
import { isAlive, kill, readProc } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { SHORT_TRIAL, sleeper } from '../support/workers.ts';

const plain = (listen, settings = {}) => ({ script: serverFile('plain.py'), listen, ...SHORT_TRIAL, ...settings });

async function occupy(t, where) {
  const server = createServer().listen(...(typeof where === 'string' ? [where] : [where, '127.0.0.1']));
  t.after(() => server.close());
  await once(server, 'listening');
  return server;
}

describe('the sockets of listen', { concurrency: 3 }, () => {
  test("any program gets a list of them by systemd's convention", async (t) => {
    const port = await freePort();
    const listen = [port, `[::1]:${port}`, { path: 'run/api.sock', mode: '0640' }];
    const project = createProject(t, { workers: { api: plain(listen, { instances: 2, env: { 'a.b': 'kept' } }) } });
    await project.start();
    const [path, pids] = [project.path('run/api.sock'), await project.pids()];
    for (const answer of [await get(port), await get(port, '/', { host: '::1' }), await get(path)])
      assert.ok(
        pids.some((pid) => answer === `${pid} ${port}`),
        answer,
      );
    assert.equal(await get(port, '/', { host: '127.0.0.2' }), 'ECONNREFUSED');
    assert.equal(lstatSync(path).mode & 0o777, 0o640);
    assert.match(readProc(pids[0], 'environ'), /\0?a\.b=kept\0/);
    assert.deepEqual((await project.worker('api')).listen, [`127.0.0.1:${port}`, `[::1]:${port}`, path]);

    project.configure({ workers: { api: plain(listen.with(2, { path, mode: 600 })) } });
    await project.ok(['reload']);
    assert.equal(lstatSync(path).mode & 0o777, 0o600);

    await project.ok(['stop', 'api']);
    assert.deepEqual([await get(port), await get(path)], ['ECONNREFUSED', 'ENOENT']);
    await project.ok(['start', 'api']);
    assert.ok((await project.pids()).includes(await pidAt(path)));
  });

  test('a port that is taken is named before anything is stopped', async (t) => {
    const [port, other] = [await freePort(), await freePort()];
    const project = createProject(t, { workers: { api: nodeServer(port), mail: sleeper() } });
    await project.start();
    const [before, holder] = [await project.pids(), await occupy(t, other)];
    project.configure({ workers: { api: nodeServer(other), mail: sleeper({ env: { A: 1 } }) } });
    for (const args of [['reload', '--dry-run'], ['reload']])
      assert.match(
        (await project.expect(1, args)).stderr,
        new RegExp(`api cannot listen: 127.0.0.1:${other} is taken by .*pid ${process.pid}`),
      );
    assert.deepEqual(await project.pids(), before);
    holder.close();
    await project.ok(['reload']);
    assert.deepEqual([await pidAt(other), await get(port)], [(await project.pids())[0], 'ECONNREFUSED']);
  });

  test('at a start, a taken address fails only its worker, which gets it once it is free', async (t) => {
    const port = await freePort();
    const backoff = { max: '100ms' };
    const workers = {
      api: nodeServer(port, { backoff }),
      file: nodeServer('./data'),
      live: nodeServer('live.sock'),
      mail: sleeper(),
    };
    const project = createProject(t, { workers }, { data: 'precious' });
    const holder = await occupy(t, port);
    await occupy(t, project.path('live.sock'));
    const { stderr } = await project.expect(1, ['start', '-d']);
    for (const cause of [`${port} is taken by`, 'data exists, and is not a socket', 'live.sock is taken by'])
      assert.ok(stderr.includes(cause), stderr);
    assert.deepEqual([project.read('data'), (await project.worker('mail')).state], ['precious', 'running']);
    holder.close();
    await until(() => pidAt(port));
  });

  test('after a crash, connections wait for the successor', async (t) => {
    const port = await freePort();
    const project = createProject(t, { workers: { api: nodeServer(port, { env: { BOOT_MS: 300 } }) } });
    await project.start();
    const first = await pidAt(port);
    kill(first);
    await until(async () => (await project.worker('api')).pid !== first);
    assert.equal(await pidAt(port), (await project.worker('api')).pid);
  });

  test('a worker that is given up, or is stopping, refuses connections', async (t) => {
    const [port, other] = [await freePort(), await freePort()];
    const once = nodeServer(other, { restart: 'never' });
    const project = createProject(t, {
      workers: { api: { ...nodeServer(port), script: undefined, command: 'npm start' }, once },
    });
    project.write('package.json', JSON.stringify({ scripts: { start: `node ${serverFile('node.cjs')}` } }));
    await project.start();
    kill(await pidAt(other));
    await until(async () => (await get(other)) === 'ECONNREFUSED');

    const slow = get(port, '/slow');
    await until(() => project.read('ledger').includes('/slow'));
    const stop = project.spawn(['stop', 'api']);
    await until(async () => (await get(port)) === 'ECONNREFUSED');
    project.write('release', '');
    assert.deepEqual([await slow, (await stop.done).code], ['done', 0]);
  });

  test('a renamed worker keeps its port', async (t) => {
    const port = await freePort();
    const project = createProject(t, { workers: { api: nodeServer(port) } });
    await project.start();
    project.configure({ workers: { web: nodeServer(port) } });
    await project.ok(['reload']);
    assert.equal(await pidAt(port), (await project.worker('web')).pid);
  });

  test('a socket file that is deleted comes back, for all instances', async (t) => {
    const project = createProject(t, { workers: { api: nodeServer('api.sock', { instances: 2 }) } });
    await project.start();
    const before = await project.pids();
    rmSync(project.path('api.sock'));
    await until(() => !before.some(isAlive));
    assert.ok((await until(() => pidAt(project.path('api.sock')))) > 0);
    assert.match((await project.exits('api'))[0].detail, /api\.sock is gone/);
  });

  test('gunicorn needs no option for a unix socket', async (t) => {
    const project = createProject(t, {
      workers: { api: { command: 'gunicorn app:wsgi', listen: 'api.sock', env: SERVER_ENV } },
    });
    await project.start();
    assert.ok((await pidAt(project.path('api.sock'))) > 0);
  });

  test(
    'the port is taken back from workers that have outlived the supervisor and its standby',
    NEEDS_ROOT,
    async (t) => {
      const port = await freePort();
      const project = createProject(t, { workers: { api: nodeServer([port, 'api.sock']) } });
      await project.start();
      await project.killSupervisor();
      const first = await pidAt(port);
      await project.start();
      await project.ok(['restart']);
      const { pid } = await project.worker('api');
      assert.notEqual(pid, first);
      assert.deepEqual([await pidAt(port), await pidAt(project.path('api.sock'))], [pid, pid]);
    },
  );

  test('root binds a low port and a socket file for another user, which that user cannot', NEEDS_ROOT, async (t) => {
    const project = createProject(t, null);
    const user = createUser(t, project);
    const address = `127.77.${process.pid % 250}.1`;
    project.write('plain.py', project.read(serverFile('plain.py')));
    const api = { script: 'plain.py', interpreter: '/usr/bin/python3', listen: [`${address}:81`, 'api.sock'] };
    project.configure({ workers: { api } });
    if (readProc('sys/net/ipv4', 'ip_unprivileged_port_start') > 81) {
      assert.match((await project.expect(1, ['start', '-d'], user.as)).stderr, /is a port for root/);
      await project.ok(['stop'], user.as);
    }
    project.configure({ log_dir: 'logs', workers: { api: { ...api, user: user.name } } });
    await project.start();
    const { pid } = await project.worker('api');
    assert.equal(await get(81, '/', { host: address }), `${pid} 81`);
    assert.match(readProc(pid, 'status'), new RegExp(`Uid:\\t${user.uid}`));
    const { uid, mode } = lstatSync(project.path('api.sock'));
    assert.deepEqual([uid, mode & 0o777], [user.uid, 0o660]);
  });

  test('an imported [fcgi-program] accepts on its stdin', async (t) => {
    const program =
      'import socket\nlistener = socket.socket(fileno=0)\nwhile True:\n  with listener.accept()[0] as c:\n    if c.recv(999): c.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nhello")';
    const section =
      '[fcgi-program:php]\ncommand=python3 cgi_like.py\nsocket=unix://%(here)s/php.sock\nsocket_mode=0770\nnumprocs=2\nprocess_name=p%(process_num)s\n';
    const project = createProject(t, null, { 'cgi_like.py': program, 'supervisord.conf': section });
    project.configure((await project.ok(['import', 'supervisord.conf'])).stdout);
    await project.start();
    assert.deepEqual([await get(project.path('php.sock')), (await project.pids()).length], ['hello', 2]);
    assert.equal(lstatSync(project.path('php.sock')).mode & 0o777, 0o770);
  });
});
