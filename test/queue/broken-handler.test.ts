import assert from 'node:assert/strict';
import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { until } from '../support/until.ts';
import { DELAYED, FAILED, range, setUp } from './support.ts';

describe('a consumer whose handler is broken', { concurrency: 3 }, () => {
  const failing = async ({ redis }) =>
    (await redis.hvals('{redis-queue}-consumers')).map((json) => JSON.parse(json).failing);
  const WORKS = `<?php file_put_contents('notes', fgets(STDIN), FILE_APPEND);`;
  // In one step: half a file would be a handler that exits 0 without reading.
  const fix = ({ write, dir }) => renameSync(write('fixed.php', WORKS), join(dir, 'handler.php'));

  for (const [kind, spec] of [
    ['a queue', {}],
    ['a plain list', { list: 'orders' }],
    ['a serial queue', { serial: true, retryDelayMs: 1000, maxAttempts: 0 }],
  ]) {
    it(`keeps the backlog of ${kind}, reports the error, and finishes after the fix`, async (t) => {
      const box = await setUp(t);
      await (spec.list ? box.redis.rpush('orders', range(60)) : box.push(range(60)));
      box.write('handler.php', '<?php if (');
      const settings = { handler: 'process', retryDelayMs: 10, ...spec };
      const consumers = range(2).map(() => box.consumer(['php', 'handler.php'], settings));
      await until(() => consumers.some(({ output }) => /Holding back the queue.*Parse error/.test(output)));
      await until(async () => /Parse error/.test(await failing(box)));
      fix(box);
      await until(async () => box.notes().length + (await box.redis.llen(FAILED)) === 60);
      assert.deepEqual((await box.failed()).slice(spec.serial ? 2 : 0), []);
      if (spec.serial) assert.deepEqual(box.notes().map(Number), range(60).slice(-box.notes().length));
      await until(async () => (await failing(box)).every((error) => error === undefined));
    });
  }

  it('gives up few messages when it exits 0 with an error', async (t) => {
    const box = await setUp(t);
    await box.push(range(50));
    box.consumer(['php', box.write('handler.php', `<?php fgets(STDIN); die('no database');`)], { handler: 'process' });
    await until(async () => /no database/.test(await failing(box)));
    fix(box);
    await until(async () => box.notes().length + (await box.redis.llen(FAILED)) === 50);
    assert.ok(box.notes().length >= 42);
  });

  it('gets to a few good messages between two runs of bad ones', async (t) => {
    const box = await setUp(t);
    const bad = Array(50).fill('bad');
    await box.push([...bad, ...range(10), ...bad]);
    const done = [];
    await box.queue.subscribe('q', (data) => (data === 'bad' ? Promise.reject(new Error('bad')) : done.push(data)));
    await until(() => done.length === 10, 60_000);
    assert.deepEqual([done.toSorted(), await box.failed()], [range(10), []]);
  });

  it('gets to the good messages behind, among and after a run of bad ones', async (t) => {
    const box = await setUp(t);
    await box.push([...range(300).map(() => 'bad'), ...range(100), 'bad', 'bad']);
    const done = [];
    await box.queue.subscribe('q', (data) => (data === 'bad' ? Promise.reject(new Error('bad')) : done.push(data)));
    await until(() => done.length === 100);
    await box.queue.send('q', 100);
    await until(() => done.length === 101);
    await box.queue.close();
    assert.equal((await box.waiting()).length + (await box.redis.zcard(DELAYED)) + (await box.redis.llen(FAILED)), 302);
  });
});
