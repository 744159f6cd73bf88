import assert from 'node:assert/strict';
import { once } from 'node:events';
import { describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { library, range, setUp } from '../queue/support.ts';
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
