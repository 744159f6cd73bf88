import assert from 'node:assert/strict';
import { appendFileSync, readFileSync, utimesSync } from 'node:fs';
import { describe, test } from 'node:test';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';

const idle = (log = {}, rest = {}) => ({ command: 'sleep 1000', log, ...rest });
const at = (second, label, text) => `2020-01-01T00:00:0${second}.000Z ${label} ${text}\n`;
const texts = (output) =>
  output
    .split('\n')
    .slice(0, -1)
    .map((line) => line.split(' ').slice(2).join(' '));
const through = (script) => ({ wrap: ['bash', '-c', `set -o pipefail; "$@" ${script}`, 'bash'] });
const ON_TERMINAL = {
  wrap: ['python3', '-c', 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))'],
  env: { TERM: 'xterm', TZ: 'Asia/Tokyo' },
};

function withLogs(t, workers = {}, files = {}) {
  return createProject(
    t,
    {
      log_dir: 'logs',
      workers: { orders: idle({ stderr_file: 'errors.log' }, { instances: 2 }), 邮件: idle(), ...workers },
    },
    {
      'logs/orders.log.1': at(1, 'orders.0', 'one'),
      'logs/orders.log': at(3, 'orders.1', 'three') + at(6, 'orders.0', 'six'),
      'errors.log': at(5, 'orders.1', 'five'),
      'logs/邮件.log': at(2, '邮件.0', 'two'),
      'logs/tsup-ervisor.log': at(4, 'tsup-ervisor', 'four'),
      ...files,
    },
  );
}

describe('logs', { concurrency: 3 }, () => {
  test('merges by time, and selects by name, count and time', async (t) => {
    const project = withLogs(t);
    for (const [args, expected] of [
      ['', 'one two three four five six'],
      ['orders', 'one three five six'],
      ['orders.1 邮件', 'two three five'],
      ['tsup-ervisor', 'four'],
      ['-n 3', 'four five six'],
      ['-n 0', ''],
      ['--since 2020-01-01T00:00:05Z', 'five six'],
      ['--since 2020-01-01T00:00:02Z -n all orders.0', 'six'],
      ['--since 10m', ''],
    ]) {
      const { stdout, stderr } = await project.ok(['logs', ...args.split(' ').filter(Boolean)]);
      assert.deepEqual([texts(stdout).join(' '), stderr], [expected, ''], args);
    }
  });

  test('names the cause of bad usage', async (t) => {
    const project = withLogs(t);
    for (const [args, message] of [
      [['ordres'], /Did you mean "orders"/],
      [['orders.2'], /orders has 2/],
      [['-n', 'ten'], /whole number/],
      [['--since', '10'], /not a duration or a time/],
      [['-c', 'none.yaml'], /there is no .*none\.yaml/],
    ])
      assert.match((await project.expect(2, ['logs', ...args])).stderr, message);
  });

  test('a log that cannot be read is an error, and the others are shown', async (t) => {
    const project = withLogs(t, { lost: idle({ file: 'errors.log/lost.log' }) });
    const { stdout, stderr } = await project.expect(1, ['logs']);
    assert.equal(texts(stdout).length, 6);
    assert.match(stderr, /^error: cannot read .*lost\.log: a part of the path is not a folder\n$/);
  });

  test('logs without timestamps, and /dev/null', async (t) => {
    const project = withLogs(
      t,
      { api: idle({ timestamps: false }, { instances: 2 }), mute: idle({ file: '/dev/null' }) },
      { 'logs/api.log.1': '{"n":1}\n', 'logs/api.log': '{"n":2}\n' },
    );
    utimesSync(project.path('logs/api.log.1'), 1, 1);
    assert.equal((await project.ok(['logs', 'api'])).stdout, '{"n":1}\n{"n":2}\n');
    assert.equal((await project.ok(['logs', '-n', '2'])).stdout, `${at(6, 'orders.0', 'six')}api {"n":2}\n`);
    const recent = await project.ok(['logs', 'api.1', '--since', '1h']);
    assert.equal(recent.stdout, '{"n":2}\n');
    assert.match(recent.stderr, /all instances are shown\n.*--since goes by/);
    assert.match((await project.ok(['logs', 'mute'])).stderr, /mute: the log is \/dev\/null/);
  });

  test('a pipe gets the stored bytes, and a terminal only text', async (t) => {
    const line = Buffer.from(at(7, 'orders.0', '\x1b[2J\x1b]0;title\x07caf\xc3\xa9\xff\x00'), 'latin1');
    const project = withLogs(t, {}, { 'errors.log': line });
    await project.ok(['logs', '-n', '1'], through('> copy'));
    assert.deepEqual(readFileSync(project.path('copy')), line);
    const plain = await project.ok(['logs'], { ...ON_TERMINAL, env: { ...ON_TERMINAL.env, NO_COLOR: '1' } });
    assert.ok(plain.stdout.includes('2020-01-01 09:00:02 邮件.0       | two\r\n'), plain.stdout);
    assert.ok(plain.stdout.endsWith('2020-01-01 09:00:07 orders.0     | café\ufffd\ufffd\r\n'), plain.stdout);
    assert.ok(!plain.stdout.includes('\x1b'));
    assert.ok((await project.ok(['logs', 'orders'], ON_TERMINAL)).stdout.includes('orders.0\x1b[39m | one'));
  });

  test('a long log is cut on a terminal, ends quietly in head, and fails on a full disk', async (t) => {
    const project = withLogs(t, {}, { 'errors.log': at(7, 'orders.0', 'again').repeat(50_000) });
    const { stdout } = await project.ok(['logs'], ON_TERMINAL);
    assert.equal(stdout.match(/again/g).length, 200);
    assert.match(stdout, /these are the last 200 lines/);
    for (const follow of [[], ['-f', '-n', 'all']]) {
      const head = await project.ok(['logs', ...follow], through('| head -1'));
      assert.deepEqual([texts(head.stdout), head.stderr], [['one'], '']);
    }
    const full = await project.expect(1, ['logs'], through('> /dev/full'));
    assert.match(full.stderr, /^error: cannot write the output: ENOSPC[^\n]*\n$/);
  });

  test('-f begins with the last ten lines', async (t) => {
    const project = withLogs(t, {}, { 'errors.log': at(7, 'orders.0', 'old').repeat(30) });
    const run = project.spawn(['logs', '-f']);
    await until(() => run.stdout);
    appendFileSync(project.path('logs/邮件.log'), at(8, '邮件.0', 'new'));
    await until(() => run.stdout.includes('new'));
    assert.deepEqual(texts(run.stdout), [...Array(10).fill('old'), 'new']);
  });

  test('-f loses and repeats nothing across rotation, and takes in a later start and reload', async (t) => {
    const counter = {
      command:
        'i=0; while [ $i -lt 3000 ]; do echo "é $i"; i=$((i+1)); [ $((i % 100)) = 0 ] && sleep 0.02; done; exec sleep 1000',
      instances: 2,
      ready: { after: '1ms' },
      log: { max_size: '4KB', keep: 100 },
    };
    const project = createProject(t, { workers: { counter } });
    const run = project.spawn(['logs', '-f', '-n', 'all']);
    await project.start();
    await until(() => run.stdout.match(/é 2999\n/g)?.length === 2);
    const expected = Array.from({ length: 3000 }, (_, index) => `é ${index}`);
    const linesOf = (output, label) => texts(`${output.match(new RegExp(`^\\S+ ${label} .*`, 'gm')).join('\n')}\n`);
    for (const label of ['counter.0', 'counter.1']) assert.deepEqual(linesOf(run.stdout, label), expected);

    const late = { command: 'echo hello; exec sleep 1000', ready: { after: '1ms' }, log: { file: 'new/late.log' } };
    project.configure({ workers: { counter, late } });
    await project.ok(['reload']);
    await until(() => run.stdout.includes(' late.0 hello\n'));
    assert.equal(run.stderr, '');

    await project.ok(['stop']);
    project.configure('workers: [broken');
    assert.deepEqual(linesOf((await project.ok(['logs'])).stdout, 'counter.1'), expected);
  });
});
