import assert from 'node:assert/strict';
import { once } from 'node:events';
import { describe, it } from 'node:test';
import { DELAYED, envelope, FAILED, gate, lastingKeys, library, range, setUp, waitingKey } from '../queue/support.ts';
import { until } from '../support/until.ts';

const { Discard, NotYet, Queue } = library;

describe('Queue', { concurrency: 4 }, () => {
  it('delivers in order, and leaves nothing in Redis', async (t) => {
    const { queue, redis } = await setUp(t);
    await Promise.all(range(3000).map((n) => queue.send('q', n)));
    const seen = [];
    await queue.subscribe('q', (n) => seen.push(n));
    await until(() => seen.length === 3000);
    await queue.close();
    assert.deepEqual(seen, range(3000));
    await until(async () => (await lastingKeys(redis)).length === 0);
    await assert.rejects(queue.send('q', 1), /closed/);
  });

  it('takes queues in order of priority, and holds a delayed message until it is due', async (t) => {
    const { queue } = await setUp(t);
    const sentAt = Date.now();
    await queue.send('high', 'later', { delay: '700ms' });
    await queue.send('low', 'low');
    await queue.send('high', 'high');
    const seen = new Map();
    await queue.subscribe(['high', 'low'], (data) => seen.set(data, Date.now()));
    await until(() => seen.size === 3);
    assert.deepEqual(
      [...seen.keys()].filter((data) => data !== 'later'),
      ['high', 'low'],
    );
    assert.ok(seen.get('later') >= sentAt + 699);
  });

  it('runs as many at once as its concurrency, and leaves the rest of a slow queue to others', async (t) => {
    const { queue, push, waiting } = await setUp(t);
    const { opened, open } = gate();
    let started = 0;
    await push(range(10));
    await queue.subscribe('q', () => ++started && opened, { concurrency: 3 });
    await until(() => started === 3);
    assert.deepEqual(await waiting(), range(10).slice(3));
    open();
    await until(() => started === 10);
  });

  it('gives back in order what it claimed ahead when a message turns out slow', async (t) => {
    const { queue, push, waiting } = await setUp(t);
    const { opened, open } = gate();
    const seen = [];
    await push(range(2000));
    await queue.subscribe('q', (n) => seen.push(n) && n === 1000 && opened);
    await until(async () => seen.length === 1001 && (await waiting()).length === 999);
    const stopped = queue.unsubscribe('q');
    open();
    await stopped;
    assert.deepEqual([...seen, ...(await waiting())], range(2000));
  });

  it('retries equal messages apart, then fails them with their data byte for byte', async (t) => {
    const { queue, redis } = await setUp(t);
    const data = '{"order": 9007199254740993, "price":1.0,"s":"\\u00e9\\/"}';
    const raw = `{"id":7,"time":1,"delay":0,"attempts":0,"queue":"q","data":${data},"trace":1.50}`;
    await redis.lpush(waitingKey('q'), raw, raw);
    const runs = [];
    const handler = ({ order }, { attempts }) => {
      runs.push(`${order} ${attempts}`);
      throw new Error('declined');
    };
    await queue.subscribe('q', handler, { maxAttempts: 2, retryDelay: '20ms', concurrency: 2 });
    await until(async () => (await redis.llen(FAILED)) === 2);
    assert.deepEqual(
      runs.sort(),
      [0, 0, 1, 1, 2, 2].map((attempts) => `9007199254740993 ${attempts}`),
    );
    const expected = `{"id":7,"time":1,"delay":0,"attempts":3,"queue":"q","trace":1.50,"max_attempts":2,"error":"declined","data":${data}}`;
    const entries = (await redis.lrange(FAILED, 0, -1)).map((text) =>
      text.replace(/"failed_at":\d+,"stack":"[^"]+",/, ''),
    );
    assert.deepEqual(entries, [expected, expected]);
  });

  it('waits five seconds for each failure so far', async (t) => {
    const { queue, redis } = await setUp(t);
    const before = Date.now() / 1000;
    await redis.lpush(waitingKey('q'), envelope('q', 1, { attempts: 3 }));
    await queue.subscribe('q', () => Promise.reject('no'));
    const dueAt = Number(await until(async () => (await redis.zrange(DELAYED, 0, 0, 'WITHSCORES'))[1]));
    assert.ok(dueAt >= before + 20 && dueAt <= Date.now() / 1000 + 20.01);
  });

  it('does not count NotYet, does not retry Discard, and fails a message at its timeout', async (t) => {
    const { queue, finished, failed } = await setUp(t);
    let asked = 0;
    const handlers = {
      pending: ({ attempts }) => (++asked < 4 ? Promise.reject(new NotYet('pending', { delay: '10ms' })) : attempts),
      bad: () => Promise.reject(new Discard('no such order')),
      slow: ({ signal }) => once(signal, 'abort'),
    };
    await queue.subscribe('q', (kind, message) => handlers[kind](message), { maxAttempts: 0, timeout: '200ms' });
    const states = await Promise.all(
      Object.keys(handlers).map((kind) => queue.send('q', kind, { track: true }).then(finished)),
    );
    assert.deepEqual(states, [
      { state: 'done', result: 0, error: null },
      { state: 'failed', result: null, error: 'no such order' },
      { state: 'failed', result: null, error: 'timed out after 0.2s' },
    ]);
    assert.deepEqual(
      (await failed()).map(({ data }) => data),
      ['bad', 'slow'],
    );
  });

  it('refuses a unique key or a queue name that Redis could not read back', async (t) => {
    const { queue, redis } = await setUp(t);
    const cut = 'buyer-😀'.slice(0, -1);
    await assert.rejects(queue.send('q', 1, { unique: cut }), /unique must be/);
    await assert.rejects(queue.send(cut, 1, { delay: '1ms' }), /The queue name must be/);
    assert.equal(await redis.dbsize(), 0);
  });

  it('moves malformed messages to the failed list as they were, and goes on', async (t) => {
    const { queue, redis } = await setUp(t);
    const bytes = (text) => Buffer.from(text, 'latin1');
    const malformed = ['{"data": 1', '', '[1]', 'null', '{"id":1}', '{"data":"\xff"}'].map(bytes);
    await redis.lpush(waitingKey('q'), ...malformed, envelope('q', 'good'));
    await redis.zadd(DELAYED, 1, 'rubbish', 2, envelope('q', '\ud800'));
    const seen = [];
    await queue.subscribe('q', (data) => seen.push(data));
    await until(async () => seen.length === 2 && (await redis.llen(FAILED)) === 7);
    assert.deepEqual(seen, ['good', '\ud800']);
    const sorted = (buffers) => buffers.sort(Buffer.compare);
    assert.deepEqual(sorted(await redis.lrangeBuffer(FAILED, 0, -1)), sorted([...malformed, bytes('rubbish')]));
  });

  it('carries a message just under 16 MB and refuses one over it', async (t) => {
    const { queue, finished } = await setUp(t);
    await assert.rejects(queue.send('q', 'é'.repeat(8 * 2 ** 20)), /over the limit of 16MB/);
    await queue.subscribe('q', (text) => text.length);
    const length = 16 * 2 ** 20 - 200;
    assert.equal((await finished(await queue.send('q', 'x'.repeat(length), { track: true }))).result, length);
  });

  it('tracks a unique message through its states, and frees the key with the result', async (t) => {
    const { queue, finished } = await setUp(t);
    const send = (name = 'q') => queue.send(name, 2n ** 64n, { unique: 'buyer-1' });
    const [id, ...others] = await Promise.all(range(20).map(() => send()));
    assert.deepEqual(new Set(others), new Set([id]));
    assert.notEqual(await send('other'), id);
    assert.equal((await queue.result(id)).state, 'waiting');
    const { opened, open } = gate();
    await queue.subscribe('q', (big) => opened.then(() => ({ big })), { resultTtl: '3s' });
    await until(async () => (await queue.result(id)).state === 'running');
    assert.equal(await send(), id);
    open();
    assert.deepEqual((await finished(id)).result, { big: 2n ** 64n });
    assert.equal(await send(), id);
    await until(async () => (await send()) !== id);
    assert.equal(await queue.result(id), null);
  });

  it('does not run a message again because its result cannot be kept', async (t) => {
    const { queue, finished } = await setUp(t);
    await queue.subscribe('q', () => globalThis);
    const { state, error } = await finished(await queue.send('q', 1, { track: true }));
    assert.equal(state, 'done');
    assert.match(error, /result could not be kept/);
  });

  it('uses a prefix and the legacy keys', async (t) => {
    const { newQueue, redis } = await setUp(t);
    const queue = newQueue({ prefix: 'shop:', keys: 'legacy' });
    await queue.send('q', 1);
    await queue.send('q', 2, { delay: '1h' });
    assert.deepEqual(await lastingKeys(redis), ['shop:redis-queue-delayed', 'shop:redis-queue-waitingq']);
    await queue.subscribe('q', () => Promise.reject(new Discard()));
    await until(() => redis.llen('shop:redis-queue-failed'));
  });

  it('says once that Redis is down, fails sends meanwhile, and resumes', async (t) => {
    const { queue, server, log } = await setUp(t);
    const seen = [];
    await queue.subscribe('q', (data) => seen.push(data));
    await server.stop();
    await assert.rejects(queue.send('q', 'lost'), /unreachable.*The message was not queued/);
    await until(() => log.length > 0);
    await server.start();
    await queue.send('q', 'kept');
    await until(() => seen.length > 0);
    assert.deepEqual(seen, ['kept']);
    assert.match(log.join('\n'), /^Redis at .* is unreachable.*\nRedis is back\./);
    assert.equal(log.filter((line) => /unreachable/.test(line)).length, 1);
  });

  it('drains a Redis that is out of memory', async (t) => {
    const { queue, redis, push } = await setUp(t);
    await push(range(500));
    await redis.config('SET', 'maxmemory', '1');
    await assert.rejects(queue.send('q', 1), /OOM.*was not queued/);
    let handled = 0;
    await queue.subscribe('q', () => handled++);
    await until(() => handled === 500);
  });

  it('names what is wrong with its arguments', async (t) => {
    const { queue } = await setUp(t);
    assert.throws(() => new Queue('127.0.0.1'), /must begin with redis:/);
    await assert.rejects(queue.send('q', 1, { delay: 10 }), /delay must be a duration with a unit/);
    await assert.rejects(queue.send('q', 1, { dealy: '1s' }), /no option "dealy"/);
    await assert.rejects(queue.send('q', undefined), /must be a JSON value/);
    await assert.rejects(queue.send('', 1), /queue name/);
    await assert.rejects(queue.subscribe('q', String, { concurrency: 0 }), /concurrency must be/);
    await assert.rejects(queue.subscribe('q', String, { serial: true, concurrency: 2 }), /one at a time/);
    await queue.subscribe('q', String);
    await assert.rejects(queue.subscribe(['r', 'q'], String), /Already subscribed to "q"/);
  });
});
