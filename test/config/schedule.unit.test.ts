import assert from 'node:assert/strict';
import { test } from 'node:test';
import { compileSchedule } from '../../src/config/schedule.ts';

// In January 2027 the Mondays are the 4th, 11th, 18th and 25th.
for (const [schedule, expected] of [
  ['0 0 */2 * 1', [11, 25]],
  ['0 0 0 */2 * mon', [11, 25]],
  ['0 0 */2 * +1', [11, 25]],
  ['0 0 1-7 * */3', [2, 3, 6]],
  ['0 0 * * 1', [4, 11, 18, 25]],
  ['0 0 9 * *', [9]],
  ['0 0 9 * 1', [4, 9, 11, 18, 25]],
  ['0 0 1-31/10 * 1', [1, 4, 11, 18, 21, 25, 31]],
  ['@weekly', [3, 10, 17, 24, 31]],
]) {
  test(`${schedule} runs on the days that cron runs it`, () => {
    const next = compileSchedule(schedule, 'UTC');
    const days = [];
    for (let at = next(Date.UTC(2027, 0, 1) - 1); at < Date.UTC(2027, 1, 1); at = next(at))
      days.push(new Date(at).getUTCDate());
    assert.deepEqual(days, expected);
  });
}
