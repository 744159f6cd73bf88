import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { compileSchedule } from '../../src/config/schedule.ts';
import { reach } from '../../src/core/schedule.ts';

const MINUTE = 60_000;
const minutes = (from, count) => Array.from({ length: count }, (_, index) => Date.parse(from) + index * MINUTE);

/** The slots that a job takes while the wall clock shows these times. */
function slotsTaken(schedule, timezone, times) {
  const nextSlot = compileSchedule(schedule, timezone);
  let cursor = times[0];
  return times.flatMap((now) => {
    const reached = reach(cursor, now, nextSlot);
    cursor = reached.cursor;
    return reached.slot ?? [];
  });
}

for (const [season, from] of Object.entries({ spring: '2027-03-13T05:00:00Z', autumn: '2027-11-06T04:00:00Z' })) {
  for (const [schedule, perDay] of [
    ['30 1 * * *', 1],
    ['30 2 * * *', 1],
    ['30 1,2 * * *', 2],
  ]) {
    test(`"${schedule}" in New York runs ${perDay} a day through the change in ${season}`, () => {
      const days = slotsTaken(schedule, 'America/New_York', minutes(from, 70 * 60)).map((slot) =>
        new Date(slot).toLocaleDateString('en', { timeZone: 'America/New_York' }),
      );
      assert.equal(new Set(days).size, 3);
      assert.equal(days.length, 3 * perDay);
    });
  }
}

test('a step back repeats nothing, and a step forward gives one slot', () => {
  const start = '2027-01-02T03:00:00Z';
  const times = [...minutes(start, 30), ...minutes(start, 32), ...minutes('2027-02-02T03:00:30Z', 2)];
  assert.deepEqual(slotsTaken('* * * * *', 'UTC', times), [
    ...minutes(start, 32).slice(1),
    ...minutes('2027-02-02T03:00:00Z', 2),
  ]);
});

test('under any movement of the clock, the slot is the latest that has come, and none comes twice', () => {
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(100_000)), fc.array(fc.nat(100_000)), (slots, times) => {
      slots.sort((a, b) => a - b);
      let cursor = 0;
      for (const now of times) {
        const reached = reach(cursor, now, (after) => slots.find((slot) => slot > after) ?? null);
        assert.equal(reached.slot, slots.findLast((slot) => slot > cursor && slot <= now) ?? null);
        assert.ok(reached.cursor >= Math.max(cursor, reached.slot ?? 0));
        cursor = reached.cursor;
      }
    }),
    { seed: 4, numRuns: 1000 },
  );
});
