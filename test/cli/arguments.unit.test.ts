import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import fc from 'fast-check';
import { wordsOf } from '../../src/cli/completion/typed-line.ts';
import { parseSince } from '../../src/cli/logs/since.ts';

test('--since takes durations, times of day and dates', () => {
  const now = new Date(2027, 0, 2, 3, 4, 5);
  for (const [text, expected] of [
    ['1h30m', new Date(2027, 0, 2, 1, 34, 5)],
    ['3:02', new Date(2027, 0, 2, 3, 2)],
    ['23:59:30', new Date(2027, 0, 1, 23, 59, 30)],
    ['2026-12-31', new Date(2026, 11, 31)],
    ['2026-12-31 08:00', new Date(2026, 11, 31, 8)],
    ['2027-01-02T03:04:05.678Z', new Date('2027-01-02T03:04:05.678Z')],
    ['2027-01-02T03:04+02:00', new Date('2027-01-02T01:04Z')],
  ])
    assert.equal(parseSince(text, now), expected.getTime(), text);
  for (const text of ['', '10', '-5m', '24:00', '2027-02-30', '2027-13-01', '2027-01-02T', 'soon'])
    assert.throws(() => parseSince(text, now), { exitCode: 2 }, text);
});

test('a line is split into the words that bash would pass', () => {
  const pieces = ['a', 'é', ' ', '\\ ', "\\'", "'x \"$V\\'", '"y \'$V/\\$\\a\\""', '${V}', "''", ' ~/'];
  const env = { HOME: '/home/me', V: 'value' };
  const line = fc.array(fc.constantFrom(...pieces)).map((chosen) => `x${chosen.join('')}z`);
  const lines = fc.sample(line, { seed: 4, numRuns: 200 });
  const script = lines.map((text) => `printf '%s|' ${text}; echo`).join('\n');
  assert.deepEqual(
    lines.map((text) => `${wordsOf(text, env).join('|')}|`),
    execFileSync('bash', ['--norc', '-c', script], { env, encoding: 'utf8' }).split('\n').slice(0, -1),
  );
});
