import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { loadConfig } from '../../src/config/load.ts';
import { isPrivateHost, overlap, privateHostOf } from '../../src/core/listen.ts';
import { addressesAskedFor, admission, parseListenCall } from '../../src/core/listen-call.ts';
import { folderWith } from '../import/support.ts';

function load(t, workers, top = {}, files = {}) {
  const entries = Object.entries(workers).map(([name, worker]) => [name, { command: 'true', ...worker }]);
  const folder = folderWith(t, {
    'supervisor.yaml': stringify({ ...top, workers: Object.fromEntries(entries) }),
    ...files,
  });
  const loaded = loadConfig({ file: join(folder, 'supervisor.yaml'), env: { SHOP_PORT: '81' }, stateDir: '/state' });
  return { ...loaded, folder, spec: loaded.config.specs[0] };
}

test('each spelling of an address gives one', (t) => {
  for (const [listen, address] of [
    [3000, '127.0.0.1:3000'],
    [':3000', '127.0.0.1:3000'],
    ['localhost:03000', '127.0.0.1:3000'],
    ['${SHOP_PORT}', '127.0.0.1:81'],
    ['[0:0::0]:80', '[::]:80'],
    ['unix:/run/a.sock', '/run/a.sock'],
    ['unix:///run/a.sock', '/run/a.sock'],
  ])
    assert.equal(load(t, { a: { listen } }).spec.listen[0].address, address);
  const { spec, folder } = load(t, { a: { listen: 'a.sock' } });
  assert.deepEqual(spec.listen, [{ address: join(folder, 'a.sock'), file: { mode: '660', uid: null, gid: null } }]);
});

test('listen sets PORT over an env file, the order of a rollout and readiness', (t) => {
  const command = ['serve', '${PORT}', '${LISTEN_FD}'];
  const { spec } = load(t, { a: { command, listen: ['/run/a.sock', 81], env_file: '.env' } }, {}, { '.env': 'PORT=5' });
  assert.deepEqual(
    [spec.env.PORT, spec.argv, spec.replace, spec.ready.kind],
    ['81', ['serve', '81', '3'], 'start_first', 'accepting'],
  );
  assert.equal(load(t, { a: { listen: 81, env: { PORT: 5 } } }).spec.env.PORT, '5');
  assert.equal(
    load(t, { a: { listen: '${PORT}', env_file: '.env' } }, {}, { '.env': 'PORT=5' }).spec.listen[0].address,
    '127.0.0.1:5',
  );
});

test('what cannot be bound is refused with its cause', (t) => {
  for (const [workers, cause, top] of [
    [{ a: { listen: 65_536 } }, /65536 is no port/],
    [{ a: { listen: 0 } }, /0 is no port/],
    [{ a: { listen: '800${WORKER_INSTANCE}', instances: 11 } }, /instance 10 would get port 80010/],
    [{ a: { listen: 'example.org:80' } }, /IP:port/],
    [{ a: { listen: 'http://localhost:80' } }, /IP:port/],
    [{ a: { listen: '::1:80' } }, /IP:port/],
    [{ a: { listen: '3000/tcp' } }, /IP:port/],
    [{ a: { listen: 'localhost:80/' } }, /IP:port/],
    [{ a: { listen: `/${'x'.repeat(107)}` } }, /at most 107 bytes/],
    [{ a: { listen: { path: 'a', mode: 'rw' } } }, /octal mode/],
    [{ a: { listen: { path: 'a', group: 'no-such-group' } } }, /no group/],
    [{ a: { listen: [80, 80] } }, /twice/],
    [{ a: { listen: 80 }, b: { listen: '[::]:80' } }, /cannot be bound beside 127.0.0.1:80 of a/],
    [{ a: { listen: 80 } }, /beside .* "metrics_listen"/, { metrics_listen: 80 }],
    [{ a: { listen: 80, health: { command: 'curl -f localhost:$PORT/up' } } }, /any instance would answer/],
    [{ a: { listen: '/a.sock', ready: { command: 'curl --unix-socket /a.sock a' } } }, /any instance would answer/],
    [{ a: { listen: 80, command: 'PYTHONPATH=. uvicorn' } }, /set it under "env"/],
    [{ a: { listen: 80, health: { port: 80, external: true } } }, /another instance/],
  ])
    assert.throws(() => load(t, workers, top), cause);
});

test('check catches ports that instances cannot all bind, and a start is not refused for them', (t) => {
  for (const [worker, cause] of [
    [{ instances: 2, env: { PORT: 3000 } }, /2 instances cannot all bind port 3000. Add "listen: 3000"/],
    [{ instances: 2, ready: { port: 3000 } }, /cannot all bind port 3000/],
    [{ instances: 2, health: { http: 'http://localhost:3000/up' } }, /cannot all bind port 3000/],
    [{ instances: 11, env: { PORT: '800${WORKER_INSTANCE}' } }, /instance 10 would get port 80010/],
    [{ instances: 11, health: { http: 'http://localhost:800${WORKER_INSTANCE}' } }, /would get port 80010/],
  ])
    assert.throws(load(t, { a: worker }).assertPortsSuffice, cause);
  for (const worker of [
    { instances: 2, env: { PORT: 3000 }, listen: 'none' },
    { instances: 2, env_file: '.env' },
    { instances: 2, ready: { port: 'db.internal:5432' } },
    { instances: 2, ready: { port: 80, external: true } },
    { instances: 10, env: { PORT: '800${WORKER_INSTANCE}' } },
  ])
    assert.doesNotThrow(load(t, { a: worker }, {}, { '.env': 'PORT=3000' }).assertPortsSuffice);
});

test('addresses overlap as the kernel has it', () => {
  const hosts = ['127.0.0.1', '10.0.0.1', '0.0.0.0', '[::1]', '[::]'];
  const pairs = hosts.flatMap((a) => hosts.filter((b) => a < b && overlap(`${a}:1`, `${b}:1`)).map((b) => `${a} ${b}`));
  assert.deepEqual(pairs, [
    '127.0.0.1 [::]',
    '10.0.0.1 [::]',
    '0.0.0.0 127.0.0.1',
    '0.0.0.0 10.0.0.1',
    '0.0.0.0 [::]',
    '[::1] [::]',
  ]);
});

test("a Node app's call means the sockets that it names", () => {
  const shared = ['127.0.0.1:80', '[::1]:80', '0.0.0.0:81', '/run/a.sock'];
  const asked = (...args) =>
    addressesAskedFor(
      parseListenCall(args, (path) => join('/run', path)),
      shared,
      '3000',
    );
  assert.deepEqual(
    asked('80', () => {}),
    shared.slice(0, 2),
  );
  assert.deepEqual(asked({ port: 3000, host: '::1' }), [shared[1]]);
  assert.deepEqual([asked(81, 511), asked('a.sock'), asked({ fd: 4 })], [[shared[2]], [shared[3]], [shared[1]]]);
  assert.deepEqual([asked(), asked(0), asked(82), asked({ port: undefined })], [[], [], [], []]);
});

test('an app that asks for loopback is admitted no other address', () => {
  const outside = fc.oneof(
    fc.ipV4().filter((ip) => !ip.startsWith('127.')),
    fc.constantFrom('fd00::2', '::ffff:10.0.0.1', '7f00::1'),
  );
  const asked = fc.constantFrom('localhost', '127.0.0.1', '::1', 'LOCALHOST');
  const property = fc.property(
    fc.constantFrom('0.0.0.0:1', '[::]:1', '10.0.0.1:1'),
    asked,
    outside,
    (address, host, local) => {
      const admits = admission(address, host);
      return !admits(local) && admits('127.0.0.1') && admits('::ffff:127.0.0.1');
    },
  );
  fc.assert(property, { seed: 1 });
  assert.deepEqual(
    [admission('[::]:1', null), admission('[::]:1', '0.0.0.0'), admission('127.0.0.1:1', '10.0.0.1')],
    [null, null, null],
  );
});

test('runs that live together have private addresses of their own', () => {
  const property = fc.property(
    fc.nat(2 ** 31),
    fc.integer({ min: 1, max: 2 ** 19 }),
    fc.nat(6),
    fc.nat(6),
    (first, later, a, b) => {
      const [one, other] = [privateHostOf(2 ** 52 + 2 * first, a), privateHostOf(2 ** 52 + 2 * (first + later), b)];
      return one !== other && isPrivateHost(one) && !one.endsWith('.255');
    },
  );
  fc.assert(property, { seed: 1 });
});
