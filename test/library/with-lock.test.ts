import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { library, range, setUp, startProxy } from '../queue/support.ts';
import { ROOT } from '../support/project.ts';
import { until } from '../support/until.ts';

const { LockHeld, LockLost, withLock } = library;
const KEY = '{redis-queue}-lock:report';

describe('withLock', { concurrency: true }, () => {
  it('runs one at a time, returns the result, and releases after a throw too', async (t) => {
    const { server, redis } = await setUp(t);
    const options = { redis: server.url };
    await withLock('report', () => assert.rejects(withLock('report', assert.fail, options), LockHeld), options);
    await assert.rejects(
      withLock('report', () => Promise.reject(new Error('broken')), options),
      /broken/,
    );
    let count = 0;
    const add = async () => {
      const read = count;
      await sleep(5);
      count = read + 1;
      return count;
    };
    const results = await Promise.all(range(6).map(() => withLock('report', add, { ...options, wait: '1m' })));
    assert.deepEqual(results.sort(), [1, 2, 3, 4, 5, 6]);
    assert.equal(await redis.exists(KEY), 0);
  });

  it('connects only once for locks that follow each other', async (t) => {
    const { server, redis } = await setUp(t);
    const lock = () => library.withLock('report', String, { redis: server.url });
    await lock();
    await redis.config('RESETSTAT');
    for (let count = 0; count < 20; count++) await lock();
    assert.match(await redis.info('stats'), /total_connections_received:0\b/);
  });

  it('costs the same for each of many callers, who share connections and keep their order', async (t) => {
    const { server, redis } = await setUp(t);
    const options = { redis: server.url, wait: '5m' };
    await withLock('report', String, options);
    await redis.config('RESETSTAT');
    const order = [];
    await Promise.all(range(300).map((n) => withLock('report', () => sleep(1, order.push(n)), options)));
    assert.deepEqual(order, range(300));
    const scripts = Number(/cmdstat_evalsha:calls=(\d+)/.exec(await redis.info('commandstats'))[1]);
    assert.ok(scripts < 300 * 6, `${scripts} requests`);
    await Promise.all(range(300).map((n) => withLock(`order-${n}`, () => sleep(1), options)));
    assert.ok(Number(/total_connections_received:(\d+)/.exec(await redis.info('stats'))[1]) < 30);
  });

  it('lets another process in, though its own callers never run out', async (t) => {
    const { server, start, write } = await setUp(t);
    const program = `require('tsup-ervisor').withLock('report', String, { redis: '${server.url}', wait: '1m' })`;
    let other = null;
    const work = () => {
      other ??= start([process.execPath, write('other.cjs', program)]);
      return sleep(600);
    };
    const loop = async () => {
      while (other?.running !== false) await withLock('report', work, { redis: server.url, wait: '5m' });
    };
    await Promise.all([loop(), loop()]);
    assert.equal(await other.exited, 0);
  });

  it('ends the wait behind a caller of the same process at its limit, or when Redis is away', async (t) => {
    const { server } = await setUp(t);
    const wait = (limit) => withLock('report', assert.fail, { redis: server.url, wait: limit });
    await withLock('report', () => assert.rejects(wait('50ms'), LockHeld), { redis: server.url });
    await server.stop();
    await Promise.all(range(200).map(() => assert.rejects(wait('1h'), /unreachable/)));
  });

  it('says when Redis has too many clients', async (t) => {
    const { server, redis, queue } = await setUp(t);
    await redis.config('SET', 'maxclients', '1');
    const calls = [queue.send('q', 1), ...range(20).map((n) => withLock(`${n}`, assert.fail, { redis: server.url }))];
    await Promise.all(calls.map((call) => assert.rejects(call, /max number of clients reached/)));
  });

  it('is renewed while the event loop is blocked, and expires when its holder is killed', async (t) => {
    const { server, redis, start, write } = await setUp(t);
    const block = 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)';
    const program = `require('tsup-ervisor').withLock('report', () => ${block}, { redis: '${server.url}', ttl: '3s' })`;
    const holder = start([process.execPath, write('hold.cjs', program)]);
    await until(() => redis.exists(KEY));
    await assert.rejects(withLock('report', assert.fail, { redis: server.url, wait: '4s' }), LockHeld);
    await holder.kill('SIGKILL');
    assert.equal(await withLock('report', () => 'mine', { redis: server.url, wait: '1m' }), 'mine');
  });

  it('does not begin under a grant that ran out while other code blocked the event loop', async (t) => {
    const { server, redis, start, write } = await setUp(t);
    const program = `const { withLock } = require('tsup-ervisor');
      const options = { redis: '${server.url}', ttl: '2s' };
      const block = () => { console.log('blocking'); while (!require('node:fs').existsSync('gate')); };
      withLock('warm', String, options).then(() => {
        withLock('other', block, options).catch(String);
        withLock('report', () => 'ran', options).catch(({ name }) => name).then(console.log);
      })`;
    const holder = start([process.execPath, write('two.cjs', program)]);
    await until(() => holder.output.includes('blocking'));
    await until(() => redis.set(KEY, 'rival', 'NX'));
    write('gate');
    await holder.exited;
    await until(() => holder.output.endsWith('\n') && holder.output !== 'blocking\n');
    assert.equal(holder.output, 'blocking\nLockHeld\n');
  });

  it('keeps alive a process whose work only waits for the loss', async (t) => {
    const { server, redis, start, write } = await setUp(t);
    const work = "(lost) => { console.log('leading'); return require('node:events').once(lost, 'abort') }";
    const program = `require('tsup-ervisor').withLock('report', ${work}, { redis: '${server.url}', ttl: '3s' })
      .catch((error) => { console.error(error); process.exitCode = error.name === 'LockLost' ? 7 : 1 })`;
    const holder = start([process.execPath, write('lead.cjs', program)]);
    await until(() => holder.output.includes('leading'));
    await redis.set(KEY, 'other');
    assert.equal(await holder.exited, 7, holder.output);
  });

  it("aborts when another has the lock, and leaves that one's lock alone", async (t) => {
    const { server, redis } = await setUp(t);
    const work = (signal) => Promise.all([once(signal, 'abort'), redis.set(KEY, 'other')]);
    await assert.rejects(withLock('report', work, { redis: server.url, ttl: '1s' }), LockLost);
    assert.equal(await redis.get(KEY), 'other');
  });

  it('aborts when Redis stays away, and runs nothing without it', async (t) => {
    const { server } = await setUp(t);
    const work = (signal) => Promise.all([sleep(60_000, null, { signal }), server.stop()]);
    await assert.rejects(
      withLock('report', work, { redis: server.url, ttl: '1s' }),
      /was lost: it could not be renewed/,
    );
    await assert.rejects(withLock('report', assert.fail, { redis: server.url }), /unreachable/);
  });
});

describe('a lock connection that has died silently', () => {
  it('is replaced before the usual check for silence, which would take all of a short term', async (t) => {
    const { server } = await setUp(t);
    const proxy = await startProxy(t, server.port);
    const { usingLocks } = createRequire(import.meta.url)(join(ROOT, 'dist/queue-client.cjs'));
    const term = { name: 'report', token: 'mine', ttlMs: 60_000 };
    // That check now never runs.
    t.mock.timers.enable({ apis: ['setInterval'] });
    await withLock('report', String, { redis: proxy.url });
    proxy.drop();
    assert.equal(await withLock('report', () => 'ran', { redis: proxy.url }), 'ran');

    // As the renewal thread does it, with no patience.
    const renewing = (use) => usingLocks(proxy.url, use, 0);
    await renewing((locks) => locks.acquire(term));
    proxy.drop();
    assert.equal(await renewing((locks) => locks.renew(term)), true);
  });
});
