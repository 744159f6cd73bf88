import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { openLink } from '../../src/entries/queue-link.ts';
import { BIN } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';
import { library, queueSpec, setUp } from './support.ts';
import { startCluster } from './topologies.ts';

/** Sends, delays, retries, tracks, counts and locks through `url`. */
async function exercise(box, url) {
  const queue = box.newQueue({}, url);
  const handler = (n, { attempts }) => (attempts === 0 ? Promise.reject(new Error('again')) : n + 1);
  await queue.subscribe('q', handler, { retryDelay: '10ms', rate: '100/1s' });
  const id = await queue.send('q', 1, { delay: '10ms', unique: 'one' });
  await until(async () => (await queue.result(id)).result === 2);
  await queue.pause('q');
  assert.equal(await queue.cancel(await queue.send('q', 2)), 'cancelled');
  assert.deepEqual([await queue.peek('q'), await queue.free('q', 'one')], [[], true]);
  await queue.close();
  const link = openLink(url);
  const { paused, done_total } = await link.figures(queueSpec({}));
  await link.hosts.publish('id', 'up', { host: 'a' });
  assert.deepEqual([paused, done_total, (await link.hosts.read()).length], [true, 1, 1]);
  await box.newQueue({}, url).resume('q');
  assert.deepEqual(await link.counts(queueSpec({})), { waiting: 0, running: 0, delayed: 0, failed: 0 });
  link.close();
  assert.equal(await library.withLock('report', () => 'ran', { redis: url }), 'ran');
}

describe('servers', { concurrency: true }, () => {
  it('an ACL user with only our keys, and a database number', async (t) => {
    const box = await setUp(t);
    await box.redis.acl('SETUSER', 'shop', 'on', '>p/ss@1', '~{redis-queue}-*', '+@all', '-@dangerous');
    await exercise(box, `redis://shop:p%2Fss%401@127.0.0.1:${box.server.port}/3`);
    assert.match(await box.redis.info('keyspace'), /^# Keyspace\s+db3:\S+\s*$/);
    const refused = box.newQueue({}, `redis://shop:wrong@127.0.0.1:${box.server.port}`);
    await assert.rejects(refused.subscribe('q', String), /WRONGPASS/);
  });

  it('a unix socket with a password', async (t) => {
    const box = await setUp(t);
    const socket = join(box.dir, 'redis.sock');
    await startRedis(t, ['--unixsocket', socket, '--requirepass', 'secret']);
    await exercise(box, `unix://:secret@${socket}?db=1`);
  });

  it('TLS, with the certificates checked both ways, also through a Sentinel with a password of its own', async (t) => {
    const box = await setUp(t);
    const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(box.dir, name));
    const request =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
    await box.run(['openssl', ...request.split(' '), '-keyout', key, '-out', cert]);
    const files = ['--tls-cert-file', cert, '--tls-key-file', key, '--tls-ca-cert-file', cert];
    const { port } = await startRedis(t, (port) => ['--port', 0, '--tls-port', port, ...files]);
    await exercise(box, `rediss://127.0.0.1:${port}?ca=${cert}&cert=${cert}&key=${key}`);
    await assert.rejects(box.newQueue({}, `rediss://127.0.0.1:${port}`).send('q', 1), /self.signed certificate/);

    const tls = (own) => ['--port', 0, '--tls-port', own, '--tls-replication', 'yes', ...files];
    const master = await startRedis(t, (own) => [...tls(own), '--requirepass', 'inner']);
    const sentinel = `requirepass outer\nsentinel monitor shop 127.0.0.1 ${master.port} 1\nsentinel auth-pass shop inner`;
    const { port: first } = await startRedis(t, tls, { sentinel });
    const dead = await startRedis(t);
    await dead.stop();
    const url = (name, password) =>
      `rediss+sentinel://:inner@127.0.0.1:${dead.port}/${name}/2?addr=127.0.0.1:${first}&ca=${cert}&cert=${cert}&key=${key}&sentinel_password=${password}`;
    await exercise(box, url('shop', 'outer'));
    const program = `new (require('tsup-ervisor').Queue)(process.argv[1]).send('q', 1).then(console.log)`;
    const [sent] = await Promise.all([
      box.run([process.execPath, '-e', program, url('shop', 'outer')]),
      assert.rejects(box.newQueue({}, url('shop', 'wrong')).send('q', 1), /Check sentinel_password/),
      assert.rejects(box.newQueue({}, url('other', 'outer')).send('q', 1), /Check the master's name/),
    ]);
    assert.match(sent.stdout, /^[\w-]{36}\n$/, 'a program that only sends ends by itself');
  });

  it('a Cluster of three, through any node', async (t) => {
    const box = await setUp(t);
    const nodes = await startCluster(t, 3, 0);
    const answers = await Promise.all(nodes.map((node) => node.cli('exists', '{redis-queue}')));
    const [first, second] = nodes.filter((_, index) => answers[index].includes('MOVED'));
    await exercise(box, first.url);
    await box.newQueue({}, first.url).send('unread', 1);
    const { stdout } = await box.run([process.execPath, BIN, 'queue', 'stats', '--redis', second.url]);
    assert.match(stdout, /^unread +1 /m);

    const handler = box.handler('note(data);');
    const stranger = box.consumer(handler, { list: 'orders' }, first.url);
    assert.equal(await stranger.exited, 1);
    await until(() => stranger.output.includes('a plain list needs {redis-queue} in its name'));

    await first.cli('-c', 'rpush', '{redis-queue}orders', '7');
    await first.stop();
    box.consumer(handler, { list: '{redis-queue}orders' }, `${first.url}?addr=127.0.0.1:${second.port}`);
    await until(() => box.notes().includes('7'));
  });
});
