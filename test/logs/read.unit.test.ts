import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { LogFile } from '../../src/logs/log-file.ts';
import { LogSet } from '../../src/logs/read/log-set.ts';
import { merge } from '../../src/logs/read/merge.ts';
import { sourcesFor } from '../../src/logs/read/source.ts';

const EPOCH = Date.UTC(2020, 0, 1);
const stamped = (ms, label, text) => `${new Date(EPOCH + ms).toISOString()} ${label} ${text}`;
const writer = (name, file, timestamps = true) => ({ name, log: { file, stderrFile: null, timestamps } });
const unread = (logs) => [...logs.read()].map(({ bytes }) => bytes);
const descriptors = () => fs.readdirSync('/proc/self/fd').length;

function folderFor(t) {
  const folder = fs.mkdtempSync(join(tmpdir(), 'tsup-read-'));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  return folder;
}

function open(writers, labels = [], sinceMs = undefined, onTrouble = assert.fail) {
  const logs = new LogSet(onTrouble);
  logs.include(sourcesFor(writers, labels), sinceMs);
  return logs;
}

/** One log that is being followed. */
function followed(t, content, onTrouble = assert.fail) {
  const path = join(folderFor(t), 'a.log');
  for (const [suffix, text] of Object.entries(content)) fs.writeFileSync(path + suffix, text);
  const logs = open([writer('a', path)], [], undefined, onTrouble);
  t.after(() => logs.close());
  const news = () => {
    logs.refresh();
    return unread(logs);
  };
  return { path, logs, news };
}

const text = fc
  .tuple(fc.constantFrom('', 'x', ' ', '\r', '\0\xff'), fc.constantFrom(0, 1, 30, 990, 2100, 40_000))
  .map(([piece, times]) => piece.repeat(times));

test('merging is a stable sort', () => {
  const sorted = fc.array(fc.nat(9)).map((keys) => keys.toSorted());
  fc.assert(
    fc.property(fc.array(sorted, { maxLength: 20 }), (lists) => {
      const items = lists.map((keys, list) => keys.map((key, index) => ({ key, list, index })));
      const sequences = items.map((list) => list.values());
      assert.deepEqual(
        [...merge(sequences, ({ key }) => key)],
        items.flat().sort((a, b) => a.key - b.key),
      );
    }),
    { seed: 1 },
  );
});

test('names, a time and a count select what filtering all the lines would', (t) => {
  const root = folderFor(t);
  const entry = fc.record({
    gapMs: fc.constantFrom(0, 0, 1, 700),
    label: fc.constantFrom('a.0', 'a.1', 'b.0', 'c.0'),
    text,
  });
  const query = fc.record({
    labels: fc.subarray(['a', 'a.1', 'b', 'c.0']),
    since: fc.option(fc.nat(6000)),
    count: fc.option(fc.nat(25)),
  });
  const entries = fc.array(entry, { maxLength: 50, size: 'max' });
  fc.assert(
    fc.property(
      entries,
      fc.constantFrom(3000, 50_000, 1e9),
      query,
      (written, maxSizeBytes, { labels, since, count }) => {
        const folder = fs.mkdtempSync(join(root, 'case-'));
        const [shared, own] = ['shared.log', 'c.log'].map((name) => new LogFile(join(folder, name)));
        let ms = 0;
        const all = written.map(({ gapMs, label, text }) => {
          ms += gapMs;
          const line = stamped(ms, label, text);
          (label === 'c.0' ? own : shared).write(Buffer.from(`${line}\n`, 'latin1'), { maxSizeBytes, keep: 50 });
          return { ms, label, line, rank: Number(label === 'c.0') };
        });
        for (const file of [shared, own]) file.close();
        const matching = all
          .filter(({ label }) => labels.length === 0 || labels.includes(label) || labels.includes(label[0]))
          .filter((line) => line.ms >= (since ?? 0))
          .sort((a, b) => a.ms - b.ms || a.rank - b.rank)
          .map(({ line }) => line);

        const writers = [writer('a', shared.path), writer('b', shared.path), writer('c', own.path)];
        const logs = open(writers, labels, since === null ? undefined : EPOCH + since);
        if (count !== null) assert.equal(logs.skipAllButLines(count), matching.length > count);
        assert.deepEqual(unread(logs), matching.slice(Math.max(0, matching.length - (count ?? matching.length))));
        logs.close();
      },
    ),
    { seed: 2, numRuns: 80 },
  );
});

test('following loses and repeats nothing, however writes, rotations and reads interleave', (t) => {
  const root = folderFor(t);
  const before = descriptors();
  fc.assert(
    fc.property(fc.array(fc.array(text, { maxLength: 4 }), { maxLength: 12 }), (bursts) => {
      const file = new LogFile(join(fs.mkdtempSync(join(root, 'case-')), 'a.log'));
      const logs = open([writer('a', file.path)]);
      let serial = 0;
      for (const burst of bursts) {
        const lines = burst.map((text) => stamped(serial++, 'a.0', text));
        for (const line of lines) file.write(Buffer.from(`${line}\n`, 'latin1'), { maxSizeBytes: 2000, keep: 4 });
        logs.refresh();
        assert.deepEqual(unread(logs), lines);
        assert.ok(descriptors() <= before + 2, 'files that were read to their end are closed');
      }
      file.close();
      logs.close();
    }),
    { seed: 3, numRuns: 60 },
  );
});

test('rotated files are let go, though none of their lines is wanted', (t) => {
  const file = new LogFile(join(folderFor(t), 'a.log'));
  const before = descriptors();
  const logs = open([writer('a', file.path)], ['a.1']);
  const look = (label) => {
    file.write(Buffer.from(`${stamped(0, label, 'x')}\n`, 'latin1'), { maxSizeBytes: 40, keep: 1 });
    logs.refresh();
    logs.skipAllButLines(5);
    return unread(logs);
  };
  for (let round = 0; round < 20; round++) assert.deepEqual(look('a.0'), []);
  assert.ok(descriptors() <= before + 3);
  assert.deepEqual(look('a.1'), [stamped(0, 'a.1', 'x')]);
  file.close();
  logs.close();
});

test('a half-written line waits for its end, and does not count', (t) => {
  for (const count of [0, 1]) {
    const { path, logs, news } = followed(t, { '': 'one\ntwo\nthr' });
    logs.skipAllButLines(count);
    assert.deepEqual(news(), ['two'].slice(0, count));
    fs.appendFileSync(path, 'ee\n');
    assert.deepEqual(news(), ['three']);
  }
});

test('a rotated file may end without a newline, and one number may be missing', (t) => {
  assert.deepEqual(followed(t, { '.3': 'one\ntw', '.1': '', '': 'three\n' }).news(), ['one', 'tw', 'three']);
});

test('a file that is truncated is read from its start', (t) => {
  const { path, news } = followed(t, { '': 'a long line\n' });
  news();
  fs.copyFileSync(path, `${path}.1`);
  fs.writeFileSync(path, 'new\n');
  assert.deepEqual(news(), ['new']);
});

test('a file that was moved away is read until its successor has a line', (t) => {
  const { path, news } = followed(t, { '': '' });
  fs.renameSync(path, `${path}-20200101`);
  fs.writeFileSync(path, '');
  assert.deepEqual(news(), []);
  fs.appendFileSync(`${path}-20200101`, 'late\n');
  fs.appendFileSync(path, 'new\n');
  assert.deepEqual(news(), ['late', 'new']);
});

test('removing the current file does not repeat the rotated ones', (t) => {
  const { path, news } = followed(t, { '.1': 'old\n', '': 'current\n' });
  assert.deepEqual(news(), ['old', 'current']);
  fs.rmSync(path);
  assert.deepEqual(news(), []);
  fs.writeFileSync(path, 'new\n');
  assert.deepEqual(news(), ['new']);
});

test('a reader that rotation has outrun says so, and goes on', (t) => {
  const troubles = [];
  const { path, news } = followed(t, { '': 'one\n' }, (message) => troubles.push(message));
  const ours = fs.openSync(path);
  const file = new LogFile(path);
  file.write(Buffer.from('two\nsix\nten\n'), { maxSizeBytes: 4, keep: 1 });
  file.close();
  // All within one tick of the file system's clock.
  fs.futimesSync(ours, 1, 1);
  fs.closeSync(ours);
  fs.utimesSync(`${path}.1`, 1, 1);
  assert.deepEqual(news(), ['one', 'six', 'ten']);
  assert.match(troubles.join(), /lines may be missing/);
});

test("another program's endless line is cut, and nothing of it is lost", (t) => {
  const long = 'x'.repeat(9 * 2 ** 20);
  const lines = followed(t, { '': `first\n${long}\nlast\n` }).news();
  assert.equal(lines.length, 5);
  assert.ok(lines.join('') === `first${long}last`);
  const { logs, news } = followed(t, { '': `first\n${long}\nlast\n` });
  logs.skipAllButLines(1);
  assert.deepEqual(news(), ['last']);
});

test('a limit in bytes starts at a whole line', (t) => {
  const { logs, news } = followed(t, { '.2': 'one\n', '.1': 'two\nthree\n', '': 'four\n' });
  logs.skipAllButBytes(13);
  assert.deepEqual(news(), ['three', 'four']);
});

test("a worker's own timestamps are not taken for a stamp", (t) => {
  const path = join(folderFor(t), 'shared.log');
  const lines = [stamped(0, 'a.0', 'stamped'), stamped(1, '10.0.0.1', 'GET /'), 'bare'];
  fs.writeFileSync(path, `${lines.join('\n')}\n`);
  for (const [name, expected] of Object.entries({ a: lines.slice(0, 1), b: lines.slice(1) })) {
    const logs = open([writer('a', path), writer('b', path, false)], [name]);
    assert.deepEqual(unread(logs), expected);
    logs.close();
  }
});

test('the last lines and a recent time read a small part of a large log', (t) => {
  const path = join(folderFor(t), 'a.log');
  const lines = Array.from({ length: 20_000 }, (_, ms) => stamped(ms, 'a.0', 'x'.repeat(500)));
  fs.writeFileSync(path, `${lines.join('\n')}\n`);
  const bytesRead = () => Number(/rchar: (\d+)/.exec(fs.readFileSync('/proc/thread-self/io', 'utf8'))[1]);
  const before = bytesRead();
  const [last, recent] = [open([writer('a', path)]), open([writer('a', path)], [], EPOCH + 19_950)];
  last.skipAllButLines(50);
  for (const logs of [last, recent]) {
    assert.deepEqual(unread(logs), lines.slice(-50));
    logs.close();
  }
  assert.ok(bytesRead() - before < 300_000);
});
