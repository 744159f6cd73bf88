import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { isolationMs, suspectWeights } from '../../src/queue/consumer/crashes.ts';
import { HoldBack, STREAK } from '../../src/queue/consumer/hold-back.ts';
import { range } from './support.ts';

const SEEDED = { seed: 7, numRuns: 300 };
const run = (key, more) => ({
  key: String(key),
  queue: 'q',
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
        holdBack.succeeded('q', false);
        failed.clear();
      } else {
        assert.equal(holdBack.failed(run(key), nowMs), failed.add(key).size < STREAK.parallel);
      }
      assert.equal(holdBack.holding, failed.size >= STREAK.parallel);
    }
  });
  fc.assert(holds, SEEDED);
});

test('probes come ever more slowly, but stay brisk while they find untried messages', () => {
  const longestGaps = [false, true].map((isFirstRun) => {
    const holdBack = newHoldBack();
    for (const key of range(5)) holdBack.failed(run(key), 0);
    const isDue = (ms) => ['newest', 'any'].includes(holdBack.probeAt(ms));
    const gaps = range(9600)
      .map((tick) => tick * 10)
      .filter((ms) => isDue(ms) && !holdBack.failed(run(ms, { isFirstRun, isProbe: true }), ms))
      .map((ms, index, all) => ms - (all[index - 1] ?? 0));
    assert.deepEqual(
      gaps,
      gaps.toSorted((a, b) => a - b),
    );
    return gaps.at(-1);
  });
  assert.deepEqual(longestGaps, [10_000, 250]);
});

test('a hold that a new message ends allows a longer streak, but never into the failed list', () => {
  const holdBack = newHoldBack();
  const failUntilHeld = (more, nowMs = 0) => range(999).findIndex((key) => !holdBack.failed(run(key, more), nowMs)) + 1;
  const streaks = [[true], [true], [true, { isLastAttempt: true }], [false], [true, {}, 60_000]].map(
    ([isFirstRun, ...next]) => {
      if (!holdBack.holding) failUntilHeld();
      holdBack.succeeded('q', isFirstRun);
      return failUntilHeld(...next);
    },
  );
  assert.deepEqual(streaks, [20, 80, 5, 5, 5]);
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
