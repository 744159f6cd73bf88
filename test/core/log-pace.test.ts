import assert from 'node:assert/strict';
import { test } from 'node:test';
import { waitsForBeat } from '../../src/core/log-pace.ts';

const PIPE = 2 ** 16;

test('a chatty pipe waits for the beat until it is quiet', () => {
  assert.equal(waitsForBeat(false, { reads: 2, bytes: 80 }, PIPE), false);
  assert.equal(waitsForBeat(false, { reads: 12, bytes: 480 }, PIPE), true);
  assert.equal(waitsForBeat(true, { reads: 1, bytes: 480 }, PIPE), true);
  assert.equal(waitsForBeat(true, { reads: 0, bytes: 0 }, PIPE), false);
});

test('a pipe that could fill does not wait', () => {
  for (const hasWaited of [false, true])
    assert.equal(waitsForBeat(hasWaited, { reads: 12, bytes: PIPE / 4 }, PIPE), false);
});
