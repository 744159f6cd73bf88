import assert from 'node:assert/strict';
import { createHmac } from 'node:crypto';
import { test } from 'node:test';
import { remarksOn, splitByName } from '../../src/client/why.ts';
import { isAuthorized, whyForeign } from '../../src/web/guards.ts';
import { healthOf, totalsOf } from '../../src/web/health.ts';
import { Marks } from '../../src/web/marks.ts';
import { parseAction } from '../../src/web/requests.ts';
import { excerptOf, pageOf, workerRow } from '../../src/web/rows.ts';
import { perMinute, Samples } from '../../src/web/samples.ts';

const worker = (changes = {}) => ({
  ...{ name: 'a', instance: 0, state: 'running', failing: false, pid: 1, problem: null, waiting_for: [] },
  ...{ stopping_ms: null, last_exit: null, memory_bytes: 10, memory_limit_bytes: 100, ...changes },
});
const status = (changes = {}) => ({
  ...{ running: true, deploy: null, workers: [worker()], jobs: [], queues: [], totals: { a: {} } },
  ...changes,
});

test('only a host name of ours passes, on any port, and only from its own origin', () => {
  for (const host of ['localhost:1', '127.0.0.1:9413', '[::1]:80', 'LOCALHOST', 'dash.test:443'])
    assert.equal(whyForeign({ host, origin: `http://${host}` }, ['dash.test']), null, host);
  for (const host of [undefined, '', 'other.test', 'localhost.other.test', '127.0.0.1.other.test:1', 'a@localhost'])
    assert.match(whyForeign({ host }, ['dash.test']), /host name/, host);
  for (const origin of ['null', 'http://localhost:2', 'http://other.test'])
    assert.match(whyForeign({ host: 'localhost:1', origin }, []), /other sites/, origin);
});

test('a signature holds only for the challenge that it signed', () => {
  const signed = `Bearer ${createHmac('sha256', 'token').update('first').digest('hex')}`;
  assert.ok(isAuthorized(signed, 'token', 'first') && isAuthorized('Bearer token', 'token', 'first'));
  for (const header of [signed, undefined, 'Bearer ', 'token', 'Bearer tokén'])
    assert.ok(!isAuthorized(header, 'token', 'second'), header);
});

test('a missing or misspelled name never means all', () => {
  for (const body of [{ action: 'delete_all' }, { action: 'delete_all', name: '' }, { action: 'stop', names: ['a'] }])
    assert.throws(() => parseAction(JSON.stringify(body)), /name.* is not valid/);
});

test('the verdict is green only when there is nothing else to say', () => {
  const verdict = (changes) => healthOf(status(changes), splitByName(status(changes)), () => []);
  assert.equal(verdict({}).tone, 'ok');
  for (const [changes, headline] of [
    [{ running: false }, /not running/],
    [{ workers: [{ name: 'a', instance: 0, state: 'held' }] }, /holds an instance/],
    [{ paused_since: '2027-01-01T00:00:00Z' }, /paused/],
    [{ deploy: { state: 'rolled_back', cause: 'a.0: exit 1' } }, /deploy failed/],
    [{ deploy: { state: 'rolling', cause: null } }, /in progress/],
    [{ workers: [worker({ state: 'stopped' })] }, /1 stopped/],
    [{ workers: [worker({ state: 'backoff' })] }, /crashed/],
    [{ workers: [], scaling: [{ worker: 'a', problem: 'cannot read its backlog' }] }, /1 worker is failing/],
    [{ queues: [{ worker: 'a', queue: 'q', error: 'Redis does not answer' }] }, /1 queue is failing/],
    [{ queues: [{ worker: 'a', queue: 'q', paused_queues: ['q'] }] }, /queue is paused/],
  ]) {
    assert.match(verdict(changes).headline, headline);
    assert.notEqual(verdict(changes).tone, 'ok');
  }
});

test('a one-off that has succeeded is healthy, and not missing', () => {
  const done = worker({ name: 'migrate', state: 'stopped', pid: null, succeeded: true });
  const all = status({ workers: [done, worker()], totals: { migrate: {}, a: {} } });
  const rows = [...splitByName(all)].map(([name, part]) => workerRow(name, part));
  assert.equal(healthOf(all, splitByName(all), () => []).headline, 'Everything is fine');
  assert.deepEqual([rows[0].tone, rows[0].state], ['ok', 'succeeded']);
  assert.deepEqual([totalsOf(all, rows).running, totalsOf(all, rows).instances], [1, 1]);
});

test('a worker shows its worst instance and its largest, and is not well without a supervisor', () => {
  const row = workerRow('a', status({ workers: [worker({ memory_bytes: 95 }), worker({ failing: true })] }));
  assert.deepEqual([row.state, row.memory_bytes, row.near_limit], ['failing', 95, true]);
  assert.equal(workerRow('a', status({ running: false })).state, 'unsupervised');
  assert.equal(workerRow('a', status({ workers: [] })).state, 'no instances');
  assert.equal(workerRow('a', status({ workers: [worker({ state: 'waiting', runs_on: 'b' })] })).note, 'runs on b');
  assert.deepEqual(pageOf([1, 2, 3], 9, 2), { rows: [3], page: 2, has_more: false });
});

test('the excerpt of a crash has its error, not the end of its stack', () => {
  const node = ['x', 'TypeError: no', '    at a', '    at Error.b', '    at c', '', 'Node.js v20'];
  assert.deepEqual(excerptOf(node), ['TypeError: no', '    at a', '    at Error.b']);
  assert.deepEqual(excerptOf(['a', 'b', 'c', 'd']), ['b', 'c', 'd']);
});

test('samples are bounded, and keep peaks and gaps', () => {
  const samples = new Samples(1);
  for (let second = 0; second < 200_000; second += 1) samples.add(second, [second === 150_001 ? 99 : 1]);
  samples.add(200_002, []);
  const [fine, coarse] = [samples.read('10m'), samples.read('24h')];
  assert.ok(fine.times.length <= 301 && coarse.times.length <= 289);
  assert.equal(fine.columns[0].at(-1), null);
  assert.equal(Math.max(...coarse.columns[0]), 99);
  assert.deepEqual(perMinute([0, 2, 4, 6], [10, 12, 0, null]), [null, 60, null, null]);
});

test('a rollback is marked only on what its own deploy changed', () => {
  const marks = new Marks();
  marks.take(0, 'reload: a changed: command');
  marks.take(9000, 'reload: b changed: env');
  marks.take(9500, 'the deploy has failed, and goes back');
  const kindsOf = (name) => marks.of(name).map(({ kind }) => kind);
  assert.deepEqual([kindsOf('a'), kindsOf('b')], [['deploy'], ['rollback', 'deploy']]);
});

test('the trend of memory is told only where memory may be the cause', () => {
  const remark = (reason, failed) => remarksOn({ reason, failed, memory_bytes: 2 ** 20, memory_trend: 'leak' })[0];
  for (const reason of ['replaced', 'stopped', 'max_uptime', 'exit'])
    assert.equal(remark(reason, false), 'memory was 1MB');
  for (const [reason, failed] of [
    ['memory_limit', false],
    ['exit', true],
    ['signal', true],
  ])
    assert.match(remark(reason, failed), /as a leak does/);
});
