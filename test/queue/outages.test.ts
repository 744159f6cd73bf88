import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, it } from 'node:test';
import { openLink } from '../../src/entries/queue-link.ts';
import { until } from '../support/until.ts';
import { gate, library, range, setUp, startProxy } from './support.ts';

/** A way to Redis that can break a connection and keep its last request, as a network does that delivers it late. */
async function delayingProxy(t, port) {
  const proxy = { toDelay: 0, delayed: [], url: '' };
  const sockets = [];
  const server = createServer((client) => {
    const upstream = connect(port, '127.0.0.1');
    sockets.push(client.on('error', String), upstream.on('error', String));
    upstream.on('data', (chunk) => client.writable && client.write(chunk));
    client.on('data', (chunk) => {
      if (proxy.toDelay === 0 || !chunk.includes('"firstTicket"')) return upstream.write(chunk);
      proxy.toDelay--;
      proxy.delayed.push(() => upstream.write(chunk) && once(upstream, 'data'));
      client.destroy();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  proxy.url = `redis://127.0.0.1:${server.address().port}`;
  return proxy;
}

describe('around an outage', { concurrency: true }, () => {
  it('a request that arrives late neither takes back nor claims a message', async (t) => {
    const box = await setUp(t);
    const proxy = await delayingProxy(t, box.server.port);
    const { opened, open } = gate();
    const runs = [];
    await box.newQueue({}, proxy.url).subscribe('q', (n) => runs.push(n) && opened, { serial: true });
    proxy.toDelay = 2;
    await box.push(range(3));
    await until(() => runs.length === 1);
    for (const deliver of proxy.delayed.reverse()) await deliver();
    const waiting = await box.waiting();
    open();
    await until(() => runs.includes(2));
    assert.deepEqual([proxy.delayed.length, waiting, runs], [2, [1, 2], [0, 1, 2]]);
  });

  for (const lost of ['all', 'replies']) {
    it(`a send and a lock get through, once, when a connection silently drops ${lost}`, async (t) => {
      const box = await setUp(t);
      const proxy = await startProxy(t, box.server.port);
      const [queue, link] = [box.newQueue({}, proxy.url), openLink(proxy.url)];
      t.after(() => link.close());
      await Promise.all([queue.send('q', 0), link.acquire({ name: 'other', token: 'a', ttlMs: 9000 })]);
      proxy.drop(lost);
      const acquired = link.acquire({ name: 'report', token: 'a', ttlMs: 9000, slot: 1 });
      await Promise.all([1, 2, 3].map((n) => queue.send('q', n)));
      assert.deepEqual([await box.waiting(), await acquired], [range(4), 'acquired']);
    });
  }

  it('a send waits for a Redis that is restarting', async (t) => {
    const { queue, server, waiting } = await setUp(t);
    await queue.send('q', 0);
    await server.stop();
    await Promise.all([queue.send('q', 1), server.start()]);
    assert.deepEqual(await waiting(), [1]);
  });

  it("a consumer aborts its handlers' signals when it is taken for dead, or cut off", async (t) => {
    const box = await setUp(t);
    const proxies = await Promise.all(range(2).map(() => startProxy(t, box.server.port)));
    const reasons = [];
    let started = 0;
    const handler = async (_data, { signal, attempts }) => {
      if (++started > 2) return attempts;
      await once(signal, 'abort');
      reasons.push(signal.reason.message);
      throw signal.reason;
    };
    for (const { url } of proxies) await box.newQueue({}, url).subscribe('q', handler);
    const ids = await Promise.all(range(2).map((n) => box.queue.send('q', n, { track: true })));
    await until(() => started === 2);
    for (const proxy of proxies) proxy.cut();
    await box.queue.subscribe('q', handler);
    for (const id of ids) assert.equal((await box.finished(id)).result, 0);
    proxies[0].isCut = false;
    await until(() => reasons.length === 2);
    proxies[1].isCut = false;
    assert.match(reasons.sort().join(), /lost its lease: it is cut off.*lost its lease: it was taken for dead/);
  });

  it('a lock that Redis forgets stays with its holder', async (t) => {
    const { server, redis } = await setUp(t);
    const options = { redis: server.url };
    const intrude = () => assert.rejects(library.withLock('report', assert.fail, options), library.LockHeld);
    const work = async (signal) => {
      await server.stop();
      await server.start();
      await intrude();
      await redis.flushall();
      await intrude();
      return signal.aborted;
    };
    assert.equal(await library.withLock('report', work, options), false);
  });

  it('a lock outlives the abort of a holder that is cut off, and is taken again while that one winds up', async (t) => {
    const { server, redis } = await setUp(t);
    const proxy = await startProxy(t, server.port);
    const key = '{redis-queue}-lock:report';
    const work = async (signal) => {
      proxy.cut();
      await once(signal, 'abort');
      assert.ok((await redis.pttl(key)) > 1000);
      await redis.del(key);
      proxy.isCut = false;
      await until(() => redis.exists(key));
    };
    await assert.rejects(library.withLock('report', work, { redis: proxy.url, ttl: '6s' }), library.LockLost);
    assert.equal(await redis.exists(key), 0);
  });

  it('send fails in time though more keeps being sent to a frozen Redis', async (t) => {
    const { queue, server } = await setUp(t);
    await queue.send('q', 0);
    server.signal('SIGSTOP');
    let failure = null;
    const send = (data) => queue.send('q', data).catch((error) => (failure ??= error));
    void send(1);
    const producer = setInterval(send, 20, 'x'.repeat(100_000));
    await until(() => failure, 8000).finally(() => {
      clearInterval(producer);
      server.signal('SIGCONT');
    });
    assert.match(failure.message, /does not answer/);
  });

  it('a subscription says so and keeps trying when Redis comes back and refuses it', async (t) => {
    const box = await setUp(t);
    await box.server.stop();
    const seen = [];
    const url = `redis://shop:secret@127.0.0.1:${box.server.port}`;
    await box.newQueue({}, url).subscribe('q', (n) => seen.push(n));
    await box.server.start();
    await until(() => box.log.some((line) => line.includes('WRONGPASS')), 10_000);
    await box.redis.acl('SETUSER', 'shop', 'on', '>secret', '~*', '+@all');
    await box.push([7]);
    await until(() => seen.length === 1);
    assert.equal(box.log.length, 3, box.log.join('\n'));
  });
});
