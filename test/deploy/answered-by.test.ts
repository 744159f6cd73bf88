import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, test } from 'node:test';
import { createUser, NEEDS_ROOT } from '../support/accounts.ts';
import { freePort } from '../support/ports.ts';
import { isAlive } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { SHORT_TRIAL, sleeper } from '../support/workers.ts';

const SERVER = String.raw`import ctypes, os, socket, ssl, sys, time
host, port, *traits = sys.argv[1:]
if "hidden" in traits: ctypes.CDLL(None).prctl(4, 0)
if os.path.exists("never-listen"): time.sleep(1000)
is_sick = os.path.exists("born-sick")
server = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
if "defer" in traits: server.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 30)
server.bind((host, int(port))); server.listen(100)
if "fork" in traits and os.fork(): server.close(); os.wait()
if "stall" in traits: first = server.accept()
while True:
    client, _ = server.accept()
    try:
        if "tls" in traits:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); context.load_cert_chain("tls.pem")
            client = context.wrap_socket(client, server_side=True)
        for line in client.makefile("rb"):
            if line == b"\r\n": break
        if "quirks" in traits: client.sendall(b"HTTP/1.1 103 Hints\n\nHTTP/1.0 200\nbad header\nx: " + b"y" * 30000)
        else: client.sendall(b"HTTP/1.0 %d X\r\n\r\n" % (500 if is_sick or os.path.exists("sick" + os.environ["WORKER_INSTANCE"]) else 200))
    except OSError: pass
    client.close()`;
const FILES = { 'server.py': SERVER };
const server = (host, port, ...traits) => ({
  command: ['/usr/bin/python3', 'server.py', host, String(port), ...traits],
  ...SHORT_TRIAL,
});
const urlOf = (port, host = '127.0.0.1') => `http://${host}:${port}/`;

describe('a port or http check', { concurrency: 3 }, () => {
  test("fails on a stranger's answer, unless it is external", async (t) => {
    const stranger = createServer((_, response) => response.end()).listen(0, '127.0.0.1');
    await once(stranger, 'listening');
    t.after(() => stranger.close().closeAllConnections());
    const { port } = stranger.address();
    const workers = {
      port: sleeper({ ready: { port, timeout: '1s' } }),
      http: sleeper({ ready: { http: urlOf(port, 'localhost'), timeout: '1s' } }),
      health: sleeper({ health: { http: urlOf(port), every: '100ms' } }),
      external: sleeper({
        ready: { port, external: true },
        health: { http: urlOf(port), every: '100ms', external: true },
      }),
    };
    const project = createProject(t, { workers });
    await project.expect(1, ['start', '-d']);
    for (const name of ['port', 'http', 'health'])
      assert.match((await until(async () => (await project.exits(name))[0])).detail, /not part of this run.*external/);
    const { state, restarts } = await project.worker('external');
    assert.deepEqual([state, restarts], ['running', 0]);
  });

  for (const [kind, fault, ...traits] of [
    ['port', 'never-listen'],
    ['port', 'never-listen', 'hidden'],
    ['http', 'never-listen'],
    ['http', 'born-sick'],
    ['http', 'born-sick', 'defer'],
  ]) {
    const options = traits.includes('hidden') ? NEEDS_ROOT : {};
    test(`is not answered by the old process under start_first: ${[kind, fault, ...traits]}`, options, async (t) => {
      const port = await freePort();
      const ready = { [kind]: kind === 'port' ? port : urlOf(port), timeout: '4s' };
      const a = { ...server('127.0.0.1', port, ...traits), ready, replace: 'start_first' };
      const project = createProject(t, { workers: { a } }, FILES);
      // Root would see the descriptors of any process.
      const as = traits.includes('hidden') ? createUser(t, project).as : {};
      await project.start(as);
      await project.ok(['restart'], as);
      const [pid] = await project.pids(as);
      project.write(fault, '');
      await project.expect(1, ['restart'], as);
      assert.ok(isAlive(pid));
    });
  }

  test('finds the one sick instance among those that share a port', async (t) => {
    const port = await freePort();
    const health = { http: urlOf(port), every: '100ms', failures: 2 };
    const a = { ...server('::ffff:127.0.0.1', port), instances: 3, ready: { port }, health };
    const project = createProject(t, { workers: { a } }, FILES);
    await project.start();
    project.write('sick1', '');
    await until(async () => (await project.exits('a')).length >= 2);
    for (const { instance, detail } of await project.exits('a'))
      assert.deepEqual([instance, detail], [1, 'HTTP status 500']);
  });

  test('passes for each server that a person would call ready', async (t) => {
    const cases = {
      ipv6: ['::1', (port) => ({ port })],
      otherAddress: ['127.0.0.2', (port) => ({ port })],
      localhost: ['::1', (port) => ({ http: urlOf(port, 'localhost') })],
      bracketed: ['::1', (port) => ({ http: urlOf(port, '[::1]') })],
      fork: ['127.0.0.1', (port) => ({ port: `localhost:${port}` })],
      quirks: ['127.0.0.1', (port) => ({ http: urlOf(port) })],
      stall: ['127.0.0.1', (port) => ({ http: urlOf(port) })],
      tls: ['127.0.0.1', (port) => ({ http: `https://localhost:${port}/` })],
    };
    const workers = {};
    for (const [name, [host, check]] of Object.entries(cases)) {
      const port = await freePort();
      workers[name] = { ...server(host, port, name), ready: { ...check(port), timeout: '20s' } };
    }
    const project = createProject(t, { workers }, FILES);
    const certificate = 'req -x509 -newkey ed25519 -nodes -subj /CN=shop.example -keyout tls.pem -out tls.pem';
    execFileSync('openssl', certificate.split(' '), { cwd: project.dir, stdio: 'ignore' });
    await project.start();
    assert.deepEqual(new Set((await project.status()).workers.map(({ state }) => state)), new Set(['running']));
  });

  test('passes for another user, also where root may not look into processes', NEEDS_ROOT, async (t) => {
    const port = await freePort();
    const a = { ...server('127.0.0.1', port), user: 'nobody', ready: { http: urlOf(port) } };
    const project = createProject(t, { workers: { a } }, FILES);
    for (const wrap of [[], ['setpriv', '--bounding-set=-sys_ptrace']]) {
      await project.start({ wrap });
      assert.equal((await project.worker('a')).state, 'running');
      await project.ok(['stop']);
    }
  });
});
