import assert from 'node:assert/strict';
import { describe, it, test } from 'node:test';
import fc from 'fast-check';
import { isolationMs, suspectWeights } from '../../src/queue/consumer/crashes.ts';
import { HoldBack, STREAK } from '../../src/queue/consumer/hold-back.ts';
import { until } from '../support/until.ts';
import { DELAYED, FAILED, range, setUp } from './support.ts';

const SEEDED = { seed: 7, numRuns: 300 };
const run = (key, more) => ({
  key: String(key),
  error: 'down',
  isFirstRun: false,
  isProbe: false,
  isFinal: false,
  ...more,
});
const newHoldBack = (serial = false) => new HoldBack({ serial, retryDelayMs: 5000 });

test('an attempt counts exactly while few different messages have failed since a success', () => {
  const holds = fc.property(fc.array(fc.option(fc.nat(8), { freq: 12 }), { size: 'medium' }), (events) => {
    const holdBack = newHoldBack();
    const failed = new Set();
    for (const [nowMs, key] of events.entries()) {
      if (key === null) {
        holdBack.succeeded();
        failed.clear();
      } else {
        assert.equal(holdBack.failed(run(key), nowMs), failed.add(key).size < STREAK.parallel);
      }
      assert.equal(holdBack.holding, failed.size >= STREAK.parallel);
    }
  });
  fc.assert(holds, SEEDED);
});

test('probes come ever more slowly, and far more so when each costs a message', () => {
  const probeTimes = (isFinal) => {
    const holdBack = newHoldBack();
    for (const key of range(5)) holdBack.failed(run(key, { isFinal, isFirstRun: true }), 0);
    return range(8500)
      .map((tick) => tick * 10)
      .filter(
        (ms) => holdBack.probeAt(ms) && !holdBack.failed(run(ms, { isFinal, isFirstRun: true, isProbe: true }), ms),
      );
  };
  const gaps = probeTimes(false).map((ms, index, all) => ms - (all[index - 1] ?? 0));
  assert.deepEqual([gaps, gaps.at(-1), gaps.length], [gaps.toSorted((a, b) => a - b), 10_000, 25]);
  assert.deepEqual(probeTimes(true), [0, 3000, 12_000, 39_000]);
});

test("another consumer's failures count once this one has failed too, and its success only when there is no work", () => {
  const holdBack = newHoldBack();
  holdBack.heard(5, false, 0);
  assert.equal(holdBack.holding, false);
  assert.equal(holdBack.failed(run(1), 0), false);
  holdBack.heard(0, false, 9000);
  assert.equal(holdBack.holding, true);
  holdBack.heard(0, true, 9000);
  assert.equal(holdBack.holding, false);
});

test('each head of a serial queue is tried for free twice as long as the one before', () => {
  const holdBack = newHoldBack(true);
  let nowMs = 0;
  const freeMs = range(4).map((key) => {
    const startMs = nowMs;
    while (!holdBack.failed(run(key), nowMs)) nowMs += 1000;
    return nowMs - startMs;
  });
  assert.deepEqual(freeMs, [0, 10_000, 20_000, 40_000]);
});

test('suspects end up running one at a time, and are isolated only then', () => {
  const holds = fc.property(
    fc.integer({ min: 1, max: 10_000 }),
    fc.nat(9),
    fc.nat(20),
    (concurrency, attempts, deaths) => {
      const weights = suspectWeights(concurrency);
      assert.deepEqual([weights, weights.at(-1)], [weights.toSorted((a, b) => a - b), concurrency]);
      assert.equal(isolationMs({ deaths }, weights, attempts) > 0, deaths >= weights.length && deaths >= attempts);
    },
  );
  fc.assert(holds, SEEDED);
});

describe('a consumer whose handler is broken', { concurrency: 3 }, () => {
  const failing = async ({ redis }) =>
    (await redis.hvals('{redis-queue}-consumers')).map((json) => JSON.parse(json).failing);
  const WORKS = `<?php file_put_contents('notes', fgets(STDIN), FILE_APPEND);`;

  for (const [kind, spec] of [
    ['a queue', {}],
    ['a plain list', { list: 'orders' }],
    ['a serial queue', { serial: true, retryDelayMs: 1000, maxAttempts: 0 }],
  ]) {
    it(`keeps the backlog of ${kind}, reports the error, and finishes after the fix`, async (t) => {
      const box = await setUp(t);
      await (spec.list ? box.redis.rpush('orders', range(60)) : box.push(range(60)));
      const settings = { handler: 'process', retryDelayMs: 10, ...spec };
      const consumers = range(2).map(() => box.consumer(['php', box.write('handler.php', '<?php if (')], settings));
      await until(() => consumers.some(({ output }) => /Holding back the queue.*Parse error/.test(output)));
      await until(async () => /Parse error/.test(await failing(box)));
      box.write('handler.php', WORKS);
      await until(async () => box.notes().length + (await box.redis.llen(FAILED)) === 60);
      assert.ok((await box.redis.llen(FAILED)) <= (spec.serial ? 2 : 0));
      if (spec.serial) assert.deepEqual(box.notes().map(Number), range(60).slice(-box.notes().length));
      await until(async () => (await failing(box)).every((error) => error === undefined));
    });
  }

  it('gives up few messages when it exits 0 with an error', async (t) => {
    const box = await setUp(t);
    await box.push(range(50));
    box.consumer(['php', box.write('handler.php', `<?php fgets(STDIN); die('no database');`)], { handler: 'process' });
    await until(async () => /no database/.test(await failing(box)));
    box.write('handler.php', WORKS);
    await until(async () => box.notes().length + (await box.redis.llen(FAILED)) === 50);
    assert.ok(box.notes().length >= 42);
  });

  it('gets to the good messages behind, among and after a run of bad ones', async (t) => {
    const box = await setUp(t);
    await box.push([...range(300).map(() => 'bad'), ...range(100), 'bad', 'bad']);
    const done = [];
    await box.queue.subscribe('q', (data) => (data === 'bad' ? Promise.reject(new Error('bad')) : done.push(data)));
    await until(() => done.length === 100);
    await until(async () => (await failing(box))[0] === 'bad');
    await box.queue.send('q', 100);
    await until(() => done.length === 101);
    const kept = (await box.waiting()).length + (await box.redis.zcard(DELAYED));
    assert.ok(kept >= 301, 'one may be running');
  });
});
