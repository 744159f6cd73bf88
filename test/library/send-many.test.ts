import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { DELAYED, range, setUp, startProxy, waitingKey } from '../queue/support.ts';

const plain = (values) => values.map((data) => ({ data }));

describe('sendMany', { concurrency: true }, () => {
  it('queues up to its limit in one request, in order with other sends, and gives the ids in order', async (t) => {
    const { queue, redis, waiting } = await setUp(t);
    assert.deepEqual(await queue.sendMany('q', []), []);
    const ids = await Promise.all([
      queue.send('q', 'a'),
      queue.sendMany('q', plain(range(10_000))),
      queue.send('q', 'z'),
    ]);
    assert.deepEqual(await waiting(), ['a', ...range(10_000), 'z']);
    assert.deepEqual(
      (await redis.lrange(waitingKey('q'), 0, -1)).reverse().map((raw) => JSON.parse(raw).id),
      ids.flat(),
    );
    assert.match(await redis.info('commandstats'), /cmdstat_evalsha:calls=2,/);
  });

  it('gives each message its own options', async (t) => {
    const { queue, redis, waiting } = await setUp(t);
    const earlier = await queue.send('q', 0, { unique: 'old' });
    const ids = await queue.sendMany('q', [
      { data: 1 },
      { data: 2, delay: '1h' },
      { data: 3, unique: 'new' },
      { data: 4, unique: 'old' },
      { data: 5 },
      { data: 6, unique: 'new' },
      { data: null, track: true },
    ]);
    assert.deepEqual([await waiting(), await redis.zcard(DELAYED)], [[0, 1, 3, 5, null], 1]);
    assert.deepEqual([ids[3], ids[5], new Set(ids).size], [earlier, ids[2], 6]);
    assert.deepEqual([await queue.result(ids[0]), (await queue.result(ids[6])).state], [null, 'waiting']);
  });

  it('applies defaults to the messages that have no such option', async (t) => {
    const { queue, redis, waiting } = await setUp(t);
    const messages = [{ data: 1 }, { data: 2, delay: 0, track: false }, { data: 3, delay: undefined }];
    const ids = await queue.sendMany('q', messages, { delay: '1h', track: true });
    assert.deepEqual([await waiting(), await redis.zcard(DELAYED)], [[2], 2]);
    assert.deepEqual([(await queue.result(ids[0])).state, await queue.result(ids[1])], ['waiting', null]);
    await assert.rejects(queue.sendMany('q', messages, { unique: 'k' }), /no option "unique"/);
    await assert.rejects(queue.sendMany('q', [], { delay: 5 }), /delay must be a duration/);
  });

  it('names the index of a bad message, or the limit, and sends nothing', async (t) => {
    const { queue, redis } = await setUp(t);
    for (const [bad, cause] of [
      [7, /must be an object with "data"/],
      [{ order: 7 }, /must be an object with "data"/],
      [{ data: undefined }, /must be a JSON value/],
      [{ data: Number.NaN }, /cannot hold NaN/],
      [{ data: 1, delay: 5 }, /delay must be a duration/],
      [{ data: 1, dely: '5s' }, /no option "dely"/],
      [{ data: 'x'.repeat(2 ** 24) }, /over the limit of 16MB/],
    ]) {
      const error = await queue.sendMany('q', [...plain([0, 1]), bad]).then(assert.fail, (thrown) => thrown);
      assert.match(error.message, /^The message at index 2: .*\. Nothing was sent\.$/);
      assert.match(error.message, cause);
      assert.equal(error.index, 2);
    }
    await assert.rejects(queue.sendMany('q', { data: 1 }), /must be an array/);
    await assert.rejects(queue.sendMany('q', plain(range(10_001))), /over the limit of 10000 for one call/);
    await assert.rejects(queue.sendMany('q', plain(range(17).map(() => 'x'.repeat(2 ** 20)))), /first 16 .* 16MB/);
    assert.equal(await redis.dbsize(), 0);
  });

  it('queues none if Redis refuses one, and does not fail the calls beside it', async (t) => {
    const { queue, redis, waiting } = await setUp(t);
    await redis.set(waitingKey('bad'), 'no list');
    const messages = [{ data: 1, delay: '1h', unique: 'k' }, { data: 2 }];
    const [, bad] = await Promise.allSettled([queue.send('q', 0), queue.sendMany('bad', messages), queue.send('q', 1)]);
    assert.match(bad.reason.message, /WRONGTYPE.* None of the 2 messages were queued/);
    assert.deepEqual([await waiting(), await redis.exists(DELAYED), await redis.keys('*unique*')], [[0, 1], 0, []]);
    await redis.config('SET', 'maxmemory', '1');
    await assert.rejects(queue.sendMany('q', messages), /OOM.* None of the 2/);
  });

  it('queues them once, with the same ids, when the reply is lost', async (t) => {
    const { newQueue, server, waiting } = await setUp(t);
    const proxy = await startProxy(t, server.port);
    const queue = newQueue({}, proxy.url);
    const earlier = await queue.send('q', 0, { unique: 'k' });
    proxy.drop('replies');
    const ids = await queue.sendMany('q', [{ data: 1 }, { data: 0, unique: 'k' }, { data: 2 }]);
    assert.deepEqual([await waiting(), ids[1]], [[0, 1, 2], earlier]);
  });
});
