import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { until } from '../support/until.ts';
import { DELAYED, envelope, gate, range, setUp, waitingKey } from './support.ts';

/** What Redis's scripts call, from now on. */
async function watchCalls(t, redis) {
  const monitor = await redis.monitor();
  t.after(() => monitor.disconnect());
  const calls = [];
  monitor.on('monitor', (_time, args, source) => source === 'lua' && calls.push(args));
  return calls;
}

const PHP_LINES = `<?php
  $answers = fopen('php://fd/3', 'w');
  while ($message = json_decode(fgets(STDIN), true)) {
    file_put_contents('notes', "$message[data]\\n", FILE_APPEND);
    fwrite($answers, json_encode(['ref' => $message['ref']]) . "\\n");
  }`;

describe('a rate', { concurrency: 3 }, () => {
  it('holds in every window, across consumers of all kinds, and every message runs once', async (t) => {
    const box = await setUp(t);
    const calls = await watchCalls(t, box.redis);
    const rate = { count: 20, periodMs: 300 };
    box.consumer(box.handler('note(data);'), { rate, concurrency: 7 });
    box.consumer(['php', box.write('lines.php', PHP_LINES)], { rate, handler: 'lines', concurrency: 2 });
    box.consumer(['sh', '-c', 'cat >> notes'], { rate, handler: 'process', concurrency: 3 });
    await box.consumersJoined(3);
    await box.push(range(150));
    await until(() => box.notes().length === 150);
    assert.deepEqual(
      box
        .notes()
        .map(Number)
        .sort((a, b) => a - b),
      range(150),
    );
    const starts = () =>
      calls.flatMap(([name, key, ...times]) => (name === 'LPUSH' && key.endsWith('starts:q') ? times : []));
    // One that was claimed and given back has used a start too.
    await until(() => starts().length >= 150);
    const times = starts().map(Number);
    for (const [index, time] of times.slice(rate.count).entries()) assert.ok(time - times[index] > rate.periodMs);
  });

  it('claims nothing ahead, and asks Redis no more until the next may start', async (t) => {
    const { queue, redis, push } = await setUp(t);
    await push(range(400));
    const [seen, last] = [[], gate()];
    t.after(last.open);
    await queue.subscribe('q', (n) => seen.push(n) === 300 && last.opened, { rate: '305/1h' });
    await until(() => seen.length === 300);
    assert.equal(await redis.llen(waitingKey('q')), 100);
    last.open();
    await until(() => redis.exists('{redis-queue}-limited:q'));
    const calls = await watchCalls(t, redis);
    const count = (name, ending) => calls.filter((call) => call[0] === name && call[1].endsWith(ending)).length;
    const leaseEnd = async () => Number((await redis.zrange('{redis-queue}-leases', 0, 0, 'WITHSCORES'))[1]);
    const firstEnd = await leaseEnd();
    await until(async () => (await leaseEnd()) > firstEnd + 1000);
    assert.ok(count('LRANGE', 'starts:q') <= 1);
    assert.deepEqual([seen.length, await redis.llen(waitingKey('q'))], [305, 95]);
  });

  it('outlasts its consumers, and covers retries and all queues of one consumer', async (t) => {
    const { queue, redis, push } = await setUp(t);
    await push([1]);
    await redis.lpush(waitingKey('low'), ...range(9).map((n) => envelope('low', n)));
    let runs = 0;
    const subscribe = () =>
      queue.subscribe(['q', 'low'], () => assert.ok(runs++ > 0), { rate: '4/1h', retryDelay: 0, serial: true });
    for (const _ of range(2)) {
      await redis.del('{redis-queue}-limited:low');
      await subscribe();
      await until(() => redis.exists('{redis-queue}-limited:low'));
      await queue.unsubscribe('q');
    }
    assert.deepEqual([runs, await redis.llen(waitingKey('low'))], [4, 7]);
  });

  it('holds for a plain list under legacy keys', async (t) => {
    const box = await setUp(t);
    await box.redis.rpush('orders', ...range(5));
    box.consumer(box.handler('note(data);'), { list: 'orders', keys: 'legacy', rate: { count: 3, periodMs: 3.6e6 } });
    await until(() => box.redis.exists('redis-queue-limited:list:orders'));
    assert.deepEqual(
      [box.notes(), await box.redis.lrange('orders', 0, -1)],
      [
        ['0', '1', '2'],
        ['3', '4'],
      ],
    );
  });
});

describe('a retry delay with a range', () => {
  it('spreads the messages that failed together', async (t) => {
    const { queue, redis } = await setUp(t);
    await redis.lpush(waitingKey('q'), ...range(20).map((id) => envelope('q', id, { id, attempts: 2 })));
    const now = Date.now() / 1000;
    await queue.subscribe('q', () => assert.fail(), { retryDelay: { min: '1h', max: '1d' } });
    await until(async () => (await redis.zcard(DELAYED)) === 20);
    const hours = (await redis.zrange(DELAYED, 0, -1, 'WITHSCORES')).flatMap((due, at) =>
      at % 2 ? (due - now) / 3600 : [],
    );
    assert.ok(hours[0] >= 4 && hours[19] <= 8.1 && hours[19] - hours[0] > 0.5, String(hours));
  });

  it('is refused when it is wrong, as are the other settings', async (t) => {
    const { queue } = await setUp(t);
    for (const [options, cause] of [
      [{ retryDelay: { min: '2s', max: '1s' } }, /min is no higher than its max/],
      [{ retryDelay: { min: 5 } }, /retryDelay.min must be a duration/],
      [{ retryDelay: { most: '1s' } }, /no option "most"/],
      [{ rate: 100 }, /such as 100\/1m, not 100/],
      [{ maxWait: '0s' }, /maxWait must be longer than 0/],
      [{ freeUnique: true }, /done, failed/],
    ]) {
      await assert.rejects(queue.subscribe('q', String, options), cause);
    }
  });
});
