import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import fc from 'fast-check';
import { parse } from 'yaml';
import { parseCommandLine } from '../../src/config/command-line.ts';
import { withExtraArguments } from '../../src/config/extra-arguments.ts';
import { insertEntry } from '../../src/config/insert-entry.ts';
import { loadConfig } from '../../src/config/load.ts';
import { parseTargets } from '../../src/config/targets.ts';
import { Colours } from '../../src/core/colours.ts';
import { namesMatching } from '../../src/core/name-pattern.ts';
import { entryOf } from '../../src/import/typed-command.ts';
import { compileGrep } from '../../src/logs/read/grep.ts';

const textOf = (...pieces: string[]) => fc.array(fc.constantFrom(...pieces)).map((chosen) => chosen.join(''));
const HOSTILE = textOf(...'a $\'"\\\n~#*;:-{}`é'.split(''), '${A}', '$HOME', '$(id)', '\x1b');

test('a pattern matches what the plain regular expression does', () => {
  const matchesAlike = (pattern: string, name: string): void => {
    const plain = new RegExp(`^${pattern.replaceAll('+', '\\+').replaceAll('?', '.').replaceAll('*', '.*')}$`);
    assert.deepEqual(namesMatching(pattern, [name]), plain.test(name) ? [name] : []);
  };
  const pattern = textOf('a', 'b', '+', '*', '?').filter((text) => /[*?]/.test(text));
  fc.assert(fc.property(pattern, textOf('a', 'b', '+'), matchesAlike), { seed: 1, numRuns: 2000 });
  assert.deepEqual(namesMatching(`${'*a'.repeat(50)}b`, ['a'.repeat(150)]), []);
});

test('all and patterns stand for names, but a name comes first', () => {
  const counts = new Map(Object.entries({ 'shop:mail': 2, 'shop:sms': 1, report: null }));
  const labelsOf = (...labels: string[]) =>
    parseTargets(labels, counts).map(({ name, instance }) => `${name}${instance === null ? '' : `.${instance}`}`);
  assert.deepEqual(labelsOf('all', 'report'), ['shop:mail', 'shop:sms', 'report']);
  assert.deepEqual(labelsOf('shop:*.1', 'shop:sms.*'), ['shop:mail.1', 'shop:sms']);
  assert.throws(() => labelsOf('report', 'mail*'), { exitCode: 2, message: /matches "mail\*"/ });
  counts.set('all', 1);
  assert.deepEqual(labelsOf('all'), ['all']);
});

test('a colour stays with its own text, and no other sequence gets through', () => {
  const colours = new Colours();
  assert.deepEqual(
    ['\x1b[1;31mred', 'still\x1b[22;38;5;1m\x1b[2Jdark', '\x1b[m\x1b[8mseen'].map((line) => colours.line(line)),
    ['\x1b[1;31mred\x1b[0m', '\x1b[1;31mstill\x1b[0m\x1b[38;5;1mdark\x1b[0m', 'seen'],
  );
  const isSafe = (line: string): void => {
    const [first = '', ...styled] = colours.line(line).split('\x1b');
    assert.doesNotMatch([first, ...styled].join(''), /\p{Cc}/u);
    for (const piece of styled) assert.match(piece, /^\[\d[\d;:]*m/);
    assert.match(styled.at(-1) ?? '[0m', /^\[0m/);
  };
  const line = textOf('\x1b', '\x1b[', '\x1b[31m', '\x1b]0;', '38', '5', ';', 'm', 'J', '\x07', '\x9b', '\r', 'x');
  fc.assert(fc.property(line, isSafe), { seed: 1, numRuns: 2000 });
});

test('--grep ends on any line, or refuses the pattern', () => {
  assert.equal(compileGrep('(a+)+$', false)(`${'a'.repeat(10_000)}!`), false);
  assert.ok(compileGrep('^ERROR \\S+', true)('\x1b[31mError\x1b[0m 7'));
  assert.ok(compileGrep('\\\\p\\x41\\u00e9', false)('\\pAé'));
  for (const pattern of ['(a)\\1', 'a(?=b)', '(', '[[:digit:]]', '\\p{L}', '\\Aa', '\\u{e9}'])
    assert.throws(() => compileGrep(pattern, false), { exitCode: 2 }, pattern);
});

test('the arguments of a run reach the program as text, or are refused', () => {
  const args = ['', ...fc.sample(HOSTILE, { seed: 1, numRuns: 30 })];
  for (const line of ["printf '%s|'", "cd / && X=$(echo 1) printf '%s|' 2>&1\n", 'true; printf "%s|" "$@" | cat']) {
    const [program = '', ...rest] = withExtraArguments(parseCommandLine(line) ?? [], args);
    assert.equal(execFileSync(program, rest, { encoding: 'utf8' }), `${args.join('|')}|`, line);
  }
  for (const line of ['a | b', 'a && b', "awk '{print $1}'; b", 'a > b # c', 'bash -c a > b', 'flock f -c a'])
    assert.throws(() => withExtraArguments(parseCommandLine(line) ?? [], ['x']), { exitCode: 2 }, line);
  assert.throws(() => withExtraArguments(parseCommandLine('cd . && sh -c "a"') ?? [], ['x']), /a second shell/);
});

const added = (words: string[], env: string[] = []) =>
  entryOf(
    { name: 'new', words, isJob: false, cwd: undefined, env, envFiles: [], keys: {} },
    { shell: '/', config: '/', hasDefault: false },
  );

test('what add writes loads as the words that were typed', () => {
  const loadsAlike = (start: string[], args: string[], value: string): void => {
    const words = [...start, ...args];
    const text = insertEntry('', '/f', added(words, [`V=${value}`]));
    const [spec] = loadConfig({ file: '/f', env: { A: 'a', HOME: '/h' }, stateDir: '/s', text }).config.specs;
    assert.deepEqual([spec?.argv, spec?.env], [words, { V: value }]);
  };
  const start = fc.constantFrom(['echo'], ['sh', '-c']);
  fc.assert(fc.property(start, fc.array(HOSTILE, { maxLength: 3 }), HOSTILE, loadsAlike), { seed: 1, numRuns: 200 });
});

test('add only inserts, in the manner of the file', () => {
  for (const marked of [
    '# mine\n<workers:\n  new:\n    command: w\n>',
    'workers:\r\n    a:\r\n        command: x # why\r\n        # off: 1\r\n<    new:\r\n        command: w\r\n>\r\n# Jobs\r\njobs:\r\n',
    'workers:\n  a: {command: x}<\n  new:\n    command: w\n>',
    'workers: # none yet\n<  new:\n    command: w\n>jobs:\n',
    '---\njobs:\n  a:\n    command: |\n      x\n<\nworkers:\n  new:\n    command: w\n>...\n',
    '{"workers": {"a": {"command": "x"}<, "new": { "command": "w" }>}}',
    'workers: {<"new": { "command": "w" }>}\n',
  ]) {
    const text = insertEntry(marked.replace(/<.*>/s, ''), '/f', added(['w']));
    assert.equal(text, marked.replace(/[<>]/g, ''));
    assert.equal(parse(text).workers.new.command, 'w');
  }
  assert.throws(() => insertEntry('jobs:\n  new: {}\n', '/f', added(['w'])), /already has "new"/);
  assert.throws(() => insertEntry('workers: &w\n  a: {}\nx-copy: *w\n', '/f', added(['w'])), /yourself/);
});
