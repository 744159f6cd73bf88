import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { fromHex, receiversOf, toHex } from '../../src/core/address.ts';
import { loosened, requiredTexts } from '../../src/core/pattern.ts';

const PIECES = String.raw`a b ab . \. \x61 \w \b [ab] [^a] [(|] ( (?: (?= (?! (?<= (?<! ) ) | * + ? {2} {0,1} { } ^ $ \1`;

test('a text that matches a pattern holds a required text, and matches the loosened pattern', () => {
  const patterns = fc.array(fc.constantFrom(...PIECES.split(' ')), { maxLength: 7 }).map((pieces) => pieces.join(''));
  const texts = fc.array(fc.string({ unit: fc.constantFrom(...'aab.{'), maxLength: 6 }), { minLength: 10 });
  const compiles = (pattern) => {
    try {
      return Boolean(new RegExp(pattern));
    } catch {
      return false;
    }
  };
  fc.assert(
    fc.property(patterns.filter(compiles), texts, (pattern, candidates) => {
      for (const text of candidates.filter((candidate) => new RegExp(pattern).test(candidate))) {
        assert.ok(requiredTexts(pattern).some((part) => text.includes(part)));
        assert.match(text, new RegExp(loosened(pattern)));
      }
    }),
    { numRuns: 5000 },
  );
  assert.deepEqual(requiredTexts(String.raw`^(\w+ ?)+ready\.$|up`), ['ready.', 'up']);
  assert.equal(loosened(String.raw`(?!no(t))(\w){1,40}\1`), String.raw`(?:)(\w)*(?:[^]*)`);
});

test('a connection goes to the most specific listeners', () => {
  const receivers = (ip, ...bound) =>
    receiversOf(
      bound.map((address) => ({ address: toHex(address) })),
      toHex(ip),
    ).map(({ address }) => fromHex(address));
  assert.deepEqual(receivers('127.0.0.1', '::', '0.0.0.0', '127.0.0.1'), ['127.0.0.1']);
  assert.deepEqual(receivers('::ffff:127.0.0.1', '::', '0.0.0.0', '0.0.0.0'), ['0.0.0.0', '0.0.0.0']);
  assert.deepEqual(receivers('::1', '0.0.0.0', 'fd00::1'), []);
  assert.deepEqual(receivers('fd00::1:2', 'fd00:0::1:2', '::'), ['fd00:0000:0000:0000:0000:0000:0001:0002']);
});
