import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import fc from 'fast-check';
import { cronCommand, withCronLine } from '../../src/core/cron-line.ts';
import { findCycle } from '../../src/core/dependencies.ts';
import { NO_INCIDENTS, raise } from '../../src/core/incidents.ts';
import { addSample, newTrace, trendOf } from '../../src/core/memory-trend.ts';
import { mayBeReused } from '../../src/core/pid-reuse.ts';
import { hidePasswords } from '../../src/core/secrets.ts';
import { plainText } from '../../src/core/text.ts';

const holds = (...args) => fc.assert(fc.property(...args), { seed: 3, numRuns: 300 });

test('every pid that was handed out between two readings counts as possibly reused', () => {
  const RING = 32_768;
  holds(fc.integer({ min: 1, max: RING }), fc.nat(70_000), fc.nat(), (lastPid, forks, choice) => {
    const pidAfter = (count) => ((lastPid + count - 1) % RING) + 1;
    const [before, after] = [
      { lastPid, inUse: 100, forks: 0 },
      { lastPid: pidAfter(forks), inUse: 100, forks },
    ];
    if (forks > 0) assert.ok(mayBeReused(pidAfter((choice % forks) + 1), before, after, RING));
    if (forks < 1000) assert.ok(!mayBeReused(lastPid, before, after, RING));
  });
});

test('a cycle is found exactly when there is one', () => {
  holds(fc.array(fc.tuple(fc.nat(6), fc.nat(6)), { maxLength: 10 }), (edges) => {
    const dependenciesOf = (name) => edges.filter(([from]) => `${from}` === name).map(([, to]) => `${to}`);
    const names = [...'0123456'];
    let reached = names;
    for (const _ of names) reached = [...new Set(reached.flatMap(dependenciesOf))];
    const cycle = findCycle(names, dependenciesOf);
    assert.equal(cycle !== null, reached.length > 0);
    for (const [index, name] of (cycle ?? []).slice(1).entries())
      assert.ok(dependenciesOf(cycle[index]).includes(name));
    assert.equal(cycle?.at(0), cycle?.at(-1));
  });
});

test('alerts alternate between one incident and one recovery', () => {
  holds(fc.array(fc.constantFrom('crash_loop', 'unhealthy', 'recovered')), (events) => {
    let incidents = NO_INCIDENTS;
    const sent = events.filter((event) => {
      const next = raise(incidents, event, 0);
      incidents = next ?? incidents;
      return next;
    });
    for (const [index, event] of sent.entries()) assert.equal(event === 'recovered', index % 2 === 1);
    assert.equal(
      sent.length > 0,
      events.some((event) => event !== 'recovered'),
    );
  });
});

test('a run of any length tells a leak from a spike, in constant space', () => {
  holds(fc.integer({ min: 4, max: 5000 }), (count) => {
    const trendFor = (bytesAt) => {
      const trace = newTrace();
      for (let index = 0; index < count; index += 1) addSample(trace, bytesAt(index));
      assert.ok(trace.latest.length <= 4);
      return trendOf(trace);
    };
    assert.equal(
      trendFor((index) => 20 + (100 * index) / count),
      'leak',
    );
    assert.equal(
      trendFor((index) => (index < count - 1 ? 20 : 120)),
      'spike',
    );
    assert.equal(
      trendFor(() => 120),
      null,
    );
  });
});

test('repeated samples may be added at once', () => {
  holds(fc.array(fc.tuple(fc.nat(200), fc.integer({ min: 1, max: 9 }))), (stretches) => {
    const [atOnce, oneByOne] = [newTrace(), newTrace()];
    for (const [bytes, times] of stretches) {
      addSample(atOnce, bytes, times);
      for (let time = 0; time < times; time += 1) addSample(oneByOne, bytes);
    }
    assert.deepEqual(atOnce, oneByOne);
  });
});

test('any words come through cron and the shell as they were', () => {
  const words = fc.sample(fc.string({ unit: fc.constantFrom(...' %\\\'"$`a;#é*') }), { seed: 3, numRuns: 300 });
  // Cron drops a backslash before % or another backslash, and ends the command at a bare %.
  const [command] = cronCommand(['printf', '%s\\n', ...words])
    .replace(/\\(.)|%/g, (all, next) => (!next ? '\n' : '%\\'.includes(next) ? next : all))
    .split('\n');
  assert.deepEqual(execFileSync('sh', ['-c', command], { encoding: 'utf8' }).split('\n').slice(0, -1), words);
});

test('setting and removing a crontab line leaves the others as they were', () => {
  const others = fc.array(
    fc.constantFrom('', '# x watchdog -c /a', 'A=b', '* * * * * x watchdog -c /a.yaml', '@daily y  '),
  );
  holds(others, (lines) => {
    const crontab = lines.map((line) => `${line}\n`).join('');
    const set = (text, line) => withCronLine(text, 'watchdog -c /a', line);
    const twice = set(set(crontab, '* * * * * old watchdog -c /a --state-dir /s'), '* * * * * new watchdog -c /a');
    assert.equal(twice, `${crontab}* * * * * new watchdog -c /a\n`);
    assert.equal(set(twice, null), crontab);
  });
});

test('plain text has no control characters, and URLs no passwords', () => {
  holds(fc.string({ unit: fc.constantFrom(...'\x1b[]0;m\x07\x9b\r\n\ta\\') }), (text) =>
    assert.doesNotMatch(plainText(text), /(?![\n\t])\p{Cc}/u),
  );
  assert.equal(plainText('\x1b[31mred\x1b[0m\r\n'), 'red\n');
  assert.equal(
    hidePasswords('redis://:p@ss@host/0 and http://u:p@h:80/a@b'),
    'redis://:***@host/0 and http://u:***@h:80/a@b',
  );
});
