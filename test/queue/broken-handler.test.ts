import assert from 'node:assert/strict';
import { existsSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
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
      box.write('handler.php', '<?php require "library.php";');
      box.write('library.php', '<?php if (');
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

  it('gives up no more probes with four consumers than with one', async (t) => {
    const box = await setUp(t);
    box.write('handler.php', `<?php fgets(STDIN); usleep(200000); die('no database');`);
    for (const _ of range(4)) box.consumer(['php', 'handler.php'], { handler: 'process' });
    await box.consumersJoined(4);
    await box.push(range(150));
    await until(async () => (await box.redis.hget('{redis-queue}-probes:q', 'count')) === '2');
    await sleep(2000);
    // Probes take messages far from the front, where five fail, with those running or claimed ahead by then.
    const probes = (await box.failed()).filter(({ data }) => data >= 20).length;
    const paced = Number(await box.redis.hget('{redis-queue}-probes:q', 'count'));
    assert.ok(probes > 0 && probes < paced, `${probes} probes at step ${paced}`);
    fix(box);
    await until(async () => box.notes().length + (await box.redis.llen(FAILED)) === 150);
  });

  it('keeps the backlog of one queue while it gets another done', async (t) => {
    const box = await setUp(t);
    await box.push(range(20));
    let isDown = true;
    const done = { q: 0, other: 0 };
    const handler = (_, { queue }) => (queue === 'q' && isDown ? Promise.reject(new Error('down')) : done[queue]++);
    await box.queue.subscribe(['q', 'other'], handler, { retryDelay: '10ms' });
    for (const n of range(60)) {
      await box.queue.send('other', n);
      await until(() => done.other > n);
    }
    isDown = false;
    await until(async () => done.q + (await box.redis.llen(FAILED)) === 20);
    assert.deepEqual(await box.failed(), []);
  });

  it('soon gets to a second queue behind one that fails', async (t) => {
    const box = await setUp(t);
    await box.push(range(300));
    await box.queue.send('other', 1);
    const queues = [];
    await box.queue.subscribe(['q', 'other'], (_, { queue }) => {
      queues.push(queue);
      if (queue === 'q') throw new Error('down');
    });
    await until(() => queues.includes('other'));
    assert.ok(queues.indexOf('other') < 15);
  });

  it('is unproven while a serial queue waits for its own retry, but not for that of the one before', async (t) => {
    const box = await setUp(t);
    const standing = async () => JSON.parse((await box.redis.hvals('{redis-queue}-consumers'))[0] ?? '{}');
    const start = () => box.consumer(box.handler('throw new Error("down")'), { serial: true, retryDelayMs: 600_000 });
    await box.push([1]);
    const first = start();
    await until(() => /down/.test(first.output));
    await sleep(500);
    assert.equal((await standing()).unproven, true);
    await first.kill('SIGTERM');
    start();
    await until(async () => Object.keys(await standing()).join() === 'lanes,pidSpace,heedsPause');
  });

  it('is rid of a few bad messages once one good one has succeeded', async (t) => {
    const box = await setUp(t);
    await box.push(Array(6).fill('bad'));
    const handler = (data) => data === 'bad' && Promise.reject(new Error('bad'));
    await box.queue.subscribe('q', handler, { retryDelay: '50ms' });
    await until(async () => /bad/.test(await failing(box)));
    await box.queue.send('q', 'good');
    await until(async () => (await box.redis.llen(FAILED)) === 6);
    await until(async () => (await failing(box)).every((error) => error === undefined));
  });

  for (const [program, script, good, bad] of [
    ['php', 'handler.php', '<?php touch("notes");', '<?php if ('],
    ['python3', 'handler.py', 'open("notes", "w")', 'if ('],
    ['node', 'handler.mjs', '(await import("node:fs")).writeFileSync("notes", "")', 'if ('],
  ]) {
    it(`finds a syntax error with an empty queue, and runs nothing (${program})`, async (t) => {
      const box = await setUp(t);
      const [sound, broken] = [good, bad].map((text, n) =>
        box.consumer([program, box.write(n + script, text)], { handler: 'process' }),
      );
      assert.equal(await broken.exited, 1);
      await until(() => /Cannot start the handler .*(Parse error|SyntaxError)/s.test(broken.output));
      await sleep(1000);
      assert.deepEqual([sound.running, existsSync(join(box.dir, 'notes'))], [true, false]);
    });
  }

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
