import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { plainText } from '../../src/core/text.ts';
import { imported } from './support.ts';

const PIECES = [
  'a',
  ' ',
  '\n',
  '\r',
  '\t',
  '$',
  '${X}',
  '$$',
  '{',
  '#',
  ': ',
  '- ',
  '"',
  "'",
  '\\',
  '*',
  '&',
  '~',
  '<<',
  ',',
  ']',
  'null',
  '007',
  'x-',
  '.1',
  '=',
  '\x1b[2J',
  '\x7f',
  '\x85',
  '\u2028',
  '\u202e',
  '\xa0',
  'é',
  '😀',
];
const text = fc.string({ unit: fc.constantFrom(...PIECES), maxLength: 5 });

test('any name, argument or value reads back as it was, and none reaches the terminal raw', (t) => {
  const app = fc.record({
    name: text,
    script: fc.constantFrom('php', 'a.js'),
    args: fc.array(text, { maxLength: 3 }),
    value: text,
    key: text,
  });
  fc.assert(
    fc.property(fc.array(app, { minLength: 1, maxLength: 3 }), (apps) => {
      const config = apps.map(({ value, key, ...rest }, index) => ({
        ...rest,
        env: { V: value, INDEX: index },
        [`odd${key}`]: 1,
      }));
      const { yaml, notes, load } = imported(t, { 'a.json': JSON.stringify(config) });
      const specs = Object.values(load());
      assert.equal(specs.length, apps.length);
      for (const { argv, env } of specs) {
        const { args, value } = apps[Number(env.INDEX)];
        assert.deepEqual([argv.slice(1), env.V], [args, value]);
      }
      assert.equal(plainText(yaml), yaml);
      for (const note of notes) assert.equal(plainText(note).replace('\n', ''), note);
    }),
    { seed: 9, numRuns: 300 },
  );
});

test('a line separator in a JSON string is read without a warning', (t) => {
  const warn = t.mock.method(console, 'warn', () => {});
  const { a } = imported(t, { 'a.json': '{"script": "a.js", "env": {"V": "x\u2028y\u2029z"}}' }).load();
  assert.deepEqual([a.env.V, warn.mock.callCount(), console.warn], ['x\u2028y\u2029z', 0, warn]);
});

test('what all entries share is said once', (t) => {
  const program = (name) =>
    `[program:${name}]\ncommand=${name}\ndirectory=/srv\nstartretries=1\nenvironment=A=1,B=${name}\n`;
  const { yaml, load } = imported(t, { 'a.conf': program('one') + program('two') });
  for (const shared of ['cwd: /srv', 'A: 1', 'startretries']) assert.equal(yaml.split(shared).length, 2, shared);
  assert.deepEqual([load().two.cwd, load().two.env], ['/srv', { A: '1', B: 'two' }]);
});

test('names that the loader would refuse or pass over are changed, and valid ones keep theirs', (t) => {
  const names = ['my app', 'my-app', 'x-ray', 'v1.2', 'tsup-ervisor', 'x', 'x', '注文'];
  const { load } = imported(t, { 'a.json': JSON.stringify(names.map((name) => ({ name, script: 'a.js' }))) });
  assert.deepEqual(Object.keys(load()), ['my-app-2', 'my-app', 'x_ray', 'v1-2', 'tsup-ervisor-2', 'x', 'x_2', '注文']);
});
