import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { parseRate } from '../../src/core/queue-spec.ts';
import { describeOverdue, figuresOf, withinRate } from '../../src/core/queue-state.ts';
import { delayAfter, retryDelayOf } from '../../src/core/retry-delay.ts';
import { Standing } from '../../src/queue/consumer/standing.ts';

const SEEDED = { seed: 11, numRuns: 500 };
const chance = fc.double({ min: 0, max: 1, noNaN: true });
const state = (more) => ({ name: 'q', isPaused: false, isRateLimited: false, waitMs: 0, resumedAgoMs: null, ...more });

test('a retry delay with a range stays in it, doubles until max, and always has jitter', () => {
  const holds = fc.property(
    fc.integer({ min: 1, max: 1e6 }),
    fc.integer({ min: 1, max: 1e8 }),
    fc.integer({ min: 1, max: 2000 }),
    chance,
    (min, span, failures, drawn) => {
      const max = min + span;
      const range = retryDelayOf({ min, max });
      const delayMs = delayAfter(failures, range, drawn);
      assert.ok(delayMs >= min && delayMs <= max);
      assert.ok(delayAfter(failures + 1, range, drawn) >= delayMs);
      if (span > 2) assert.ok(delayAfter(failures, range, 0) < delayAfter(failures, range, 1));
      if (min * 2 ** failures <= max) assert.equal(delayAfter(failures, range, 0), min * 2 ** (failures - 1));
    },
  );
  fc.assert(holds, SEEDED);
});

test('one retry delay is multiplied, and a range gets the end that it lacks', () => {
  assert.deepEqual(
    [1, 2, 3].map((failures) => delayAfter(failures, retryDelayOf(), 0.7)),
    [5000, 10_000, 15_000],
  );
  const ends = (range) => Object.values(retryDelayOf(range) ?? {});
  assert.deepEqual([{}, { max: 100 }, { min: 9e6 }, { min: 2, max: 1 }].map(ends), [
    [5000, 3.6e6],
    [100, 100],
    [9e6, 9e6],
    [],
  ]);
});

test('a rate is a count and a duration', () => {
  for (const text of ['100/1m', '100/m', '100 / 60s'])
    assert.deepEqual(parseRate(text), { count: 100, periodMs: 60_000 });
  for (const text of ['100', '0/1m', '100/0s', '100/60', '1.5/1s', '-1/1s', '/1m', '100/week', '1000001/1d'])
    assert.equal(parseRate(text), undefined, text);
});

test('a rate that is used up asks for no instance beyond those at work, but leaves no backlog without one', () => {
  const holds = fc.property(
    fc.nat(500),
    fc.nat(5),
    fc.integer({ min: 1, max: 200 }),
    fc.boolean(),
    (waiting, running, count, isRateLimited) => {
      const seen = withinRate({ waiting, running }, { count, periodMs: 1000 }, [state({ isRateLimited })]);
      assert.ok(seen.waiting <= Math.min(waiting, count));
      assert.equal(seen.waiting + seen.running > 0, waiting + running > 0);
      if (isRateLimited) assert.ok(seen.waiting + seen.running <= Math.max(1, running));
      else assert.equal(seen.waiting, Math.min(waiting, count));
    },
  );
  fc.assert(holds, SEEDED);
});

test('a queue is overdue unless it is paused, or is catching up after a pause', () => {
  const overdue = (more, was = false) =>
    describeOverdue([state({ name: 'other' }), state({ waitMs: 90_000, ...more })], 60_000, was);
  assert.equal(overdue({}), 'a message of q has waited 1m30s, over the max_wait of 1m');
  assert.match(overdue({ isRateLimited: true }), /its rate is used up$/);
  for (const more of [{ isPaused: true }, { waitMs: 60_000 }, { waitMs: null }, { resumedAgoMs: 59_000 }])
    assert.equal(overdue(more), null);
  assert.ok(overdue({ resumedAgoMs: 61_000 }) && overdue({ resumedAgoMs: 0 }, true));
  assert.deepEqual(
    [
      [0, 0],
      [0, null],
      [5, null],
    ].map(
      (waits) =>
        figuresOf(
          waits.map((waitMs) => state({ waitMs })),
          { rate: null },
        ).oldest_wait_ms,
    ),
    [0, null, 5],
  );
});

test('a new consumer stays unproven for a rate by the minute, and after a failure, but not for a pause alone', () => {
  const after = (reply, run, isChecking = false) => {
    const standing = new Standing([]);
    if (run !== undefined) standing.answered(run);
    standing.heard({ waitMs: 0, standsBy: false, paused: [], rateWaitMs: 0, ...reply }, true, 500);
    standing.update(false, undefined, isChecking);
    const { unproven = false, rateWaitMs } = JSON.parse(standing.registration.json);
    return rateWaitMs ?? unproven;
  };
  assert.deepEqual([after({}), after({}, undefined, true)], [false, true]);
  const [paused, failure] = [{ paused: [{}] }, { isFirstRun: true }];
  assert.deepEqual([after(paused), after(paused, failure)], [false, true]);
  assert.deepEqual([after({ rateWaitMs: 60_000 }), after({ rateWaitMs: 60_000 }, null)], [60_500, false]);
  assert.deepEqual([after({ rateWaitMs: 3e6 }), after({ rateWaitMs: 3e6 }, failure)], [false, true]);
});
