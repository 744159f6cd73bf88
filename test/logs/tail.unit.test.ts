import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { Tail } from '../../src/logs/tail.ts';

test('a tail is the end of what was added, and stays near its size', () => {
  fc.assert(
    fc.property(fc.array(fc.string({ maxLength: 30, size: 'max' }), { maxLength: 40, size: 'max' }), (chunks) => {
      const tail = new Tail(20);
      for (const chunk of chunks) tail.add(Buffer.from(chunk));
      const [all, kept] = [chunks.join(''), tail.bytes.toString()];
      assert.ok(all.endsWith(kept) && kept.length >= Math.min(20, all.length) && kept.length <= 25);
    }),
  );
});
