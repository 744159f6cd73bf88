import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { widthOf } from '../../src/cli/render/table.ts';
import { clip, oneLine } from '../../src/cli/top/clip.ts';
import { sparkline } from '../../src/cli/top/history.ts';
import { Selection } from '../../src/cli/top/rows.ts';
import { projectName } from '../../src/core/paths.ts';

test('a clipped line fits, wastes at most a column, and keeps its colour codes', () => {
  const pieces = fc.array(fc.constantFrom('a', ' ', '\t', '宽', 'e\u0301', '😀', '\x1b[31m', '\x1b[39m'), {
    size: 'medium',
  });
  fc.assert(
    fc.property(pieces, fc.nat(40), (chosen, width) => {
      const line = oneLine(chosen.join(''));
      const clipped = clip(line, width);
      if (widthOf(line) <= width) assert.equal(clipped, line);
      else assert.ok([0, 1].includes(width - widthOf(clipped)));
      assert.equal(clipped.split('\x1b').length, line.split('\x1b').length);
    }),
    { seed: 5, numRuns: 500 },
  );
});

test('the title names the project, not its release link', () => {
  const files = ['/srv/shop/current/supervisor.yaml', '/srv/shop/supervisor.yaml', '/current/a.yaml', '/a.yaml'];
  assert.deepEqual(files.map(projectName), ['shop', 'shop', '/current/a.yaml', '/a.yaml']);
});

test('a sparkline is drawn against its limit', () => {
  assert.equal(sparkline([0, 50, null, 99, 400], 100, 7), '  ▁▅ ██');
  assert.equal(sparkline([0, 50, 100], 100, 2), '▅█');
  assert.equal(sparkline([50], 100, 0), '');
});

test('the selection stays with its row, and in sight', () => {
  const labels = fc.uniqueArray(fc.nat(20), { minLength: 1, size: 'medium' });
  fc.assert(
    fc.property(fc.array(fc.tuple(labels, fc.nat(25), fc.integer({ min: 1, max: 8 }))), (steps) => {
      const selection = new Selection();
      for (const [next, index, count] of steps) {
        const before = selection.row?.label;
        selection.update(next.map((label) => ({ label })));
        if (next.includes(before)) assert.equal(selection.row.label, before);
        selection.moveTo(index);
        assert.ok(selection.window(count).includes(selection.row));
        assert.equal(selection.window(count).length, Math.min(count, next.length));
      }
    }),
    { seed: 6 },
  );
});
