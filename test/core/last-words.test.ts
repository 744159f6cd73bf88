import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { lastWords } from '../../src/core/last-words.ts';

const numbered = (count, line) => Array.from({ length: count }, (_, index) => line(index));

test('output that fits is kept as it is', () => {
  const lines = ['Error: no', '', ...numbered(9, (index) => `    at f${index}`)];
  assert.deepEqual(lastWords(`${lines.join('\n')}\n`), lines);
});

test('the error above a long trace is kept', () => {
  const python = numbered(15, (index) => `  File "app.py", line ${index}\n    call()`);
  for (const lines of [
    ['PHP Fatal error: CAUSE', 'Stack trace:', ...numbered(60, (index) => `#${index} /vendor/${'x'.repeat(150)}`)],
    ['TypeError: CAUSE', ...numbered(40, (index) => `    at f${index}`), '', 'Node.js v20'],
    ['Traceback:', ...python, 'ImportError: CAUSE', 'Traceback:', ...python, 'HaltServer: Worker failed to boot'],
    ['', '   QueryException', '', '  CAUSE', '', ...numbered(50, (index) => `  ${index}  vendor/file.php\n`)],
  ])
    assert.match(lastWords(lines.join('\n')).join('\n'), /CAUSE.*more lines/s, lines[0]);
});

test('any output gives at most 20 lines and 2,048 characters, and ends as it does', () => {
  const line = fc.tuple(fc.constantFrom('', ' ', '#1 '), fc.integer({ min: 1, max: 700 }));
  fc.assert(
    fc.property(fc.array(line, { minLength: 1, maxLength: 80, size: 'max' }), (parts) => {
      const lines = parts.map(([start, length]) => start + 'x'.repeat(length));
      const kept = lastWords(lines.join('\n'));
      assert.ok(kept.length <= 20 && kept.join('\n').length <= 2048);
      assert.equal(kept.at(-1), lines.at(-1));
    }),
    { seed: 1 },
  );
});
