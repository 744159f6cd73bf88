import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { createProject } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const scaled = (backlog, range = {}) =>
  sleeper({ instances: { min: 0, max: 4, backlog: { every: '100ms', ...backlog }, ...range } });
const scalingOf = async (project) => (await project.status()).scaling[0];
const hasCount = (project, count) => until(async () => (await scalingOf(project)).instances === count);

describe('a backlog that we do not consume', { concurrency: 4 }, () => {
  test('several lists are only read, by a user who may do nothing else', async (t) => {
    const redis = await startRedis(t);
    await redis.cli('acl', 'setuser', 'reader', 'on', '>secret', '~*', '+@read', '+@connection');
    const backlog = { list: ['a', 'b'], redis: redis.url.replace('//', '//reader:secret@') };
    const project = createProject(t, { workers: { orders: scaled(backlog, { per_instance: 2 }) } });
    await project.start();
    await redis.cli('rpush', 'a', 1, 2, 3);
    await redis.cli('rpush', 'b\x06\x163', 1, 2);
    await hasCount(project, 3);
    assert.deepEqual(await scalingOf(project), {
      worker: 'orders',
      instances: 3,
      min: 0,
      max: 4,
      override: null,
      backlog: 5,
      problem: null,
    });
    assert.match((await project.ok(['status'])).stdout, /orders +3 +0-4 +5/);
    assert.match((await project.ok(['metrics'])).stdout, /_backlog\{name="orders"\} 5/);
    assert.doesNotMatch((await project.ok(['check', '--json'])).stdout, /secret/);
    assert.deepEqual([await redis.cli('dbsize'), await redis.cli('llen', 'a')], ['2', '3']);

    await redis.cli('set', 'b', 'text');
    await until(async () => /b is not a list/.test((await scalingOf(project)).problem));
    await redis.stop();
    await until(async () => /unreachable/.test((await scalingOf(project)).problem));
    assert.equal((await scalingOf(project)).instances, 3);
  });

  test('when a command fails, the count stays, the worker fails and alerts, and then recovers', async (t) => {
    const on_event = { command: 'cat >> events; echo >> events' };
    const worker = { ...scaled({ command: 'cat "$FILE"' }), env: { FILE: 'count' } };
    const project = createProject(t, { on_event, workers: { mail: worker } }, { count: 'COUNT(*)\r\n 2\r\n(1 row)\n' });
    await project.start();
    await hasCount(project, 2);
    project.write('count', 'Access denied');
    await until(() => project.read('events').includes('queue_failing'));
    const { workers, scaling } = await project.status();
    assert.deepEqual([workers.map(({ failing }) => failing), scaling[0].backlog], [[true, true], null]);
    assert.match((await project.ok(['why', 'mail'])).stdout, /must print one number, but printed "Access denied"/);
    project.write('count', '2');
    await until(() => project.read('events').includes('recovered'));
    await project.ok(['status']);
  });

  test('a worker without instances is not green while its reading fails', async (t) => {
    const project = createProject(t, {
      workers: { mail: scaled({ command: 'DB_PASSWORD=hunter22; echo no database $DB_PASSWORD >&2; exit 3' }) },
    });
    for (const args of [['start', '-d'], ['apply'], ['reload']])
      assert.match((await project.expect(1, args)).stderr, /cannot read its backlog: exit 3: no database \*\*\*/);
    assert.match((await project.expect(1, ['status'])).stdout, /Failing: mail/);
    assert.match((await project.ok(['metrics'])).stdout, /backlog_up\{name="mail"\} 0/);
  });

  test('a command that hangs is timed out, and left behind by no stop', async (t) => {
    const project = createProject(t, { workers: { mail: scaled({ command: 'sleep 1000', timeout: '300ms' }) } });
    assert.match((await project.expect(1, ['start', '-d'])).stderr, /timed out/);
    await project.ok(['stop']);
    assert.deepEqual(project.processes(), []);
  });

  test('a broken release of a worker that has scaled to nothing is rolled back', async (t) => {
    const worker = scaled({ command: 'echo 0' });
    const project = createProject(t, { workers: { mail: worker } });
    await project.start();
    project.configure({ workers: { mail: { ...worker, command: 'exit 1' } } });
    assert.equal((await project.json(['reload'])).rolled_back, true);
  });

  test('new work does not wait behind an instance that is finishing a long job', async (t) => {
    const worker = { ...scaled({ command: 'cat count' }), command: 'trap "" TERM; exec sleep 1000' };
    const project = createProject(t, { workers: { mail: worker } }, { count: '1' });
    await project.start();
    await until(async () => (await project.status()).workers[0]?.state === 'running');
    project.spawn(['scale', 'mail', '0']);
    await hasCount(project, 0);
    project.spawn(['scale', 'mail', 'auto']);
    await until(async () =>
      (await project.status()).workers.some(({ instance, state }) => instance === 1 && state === 'running'),
    );
  });

  test('a range alone points to backlog', async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ instances: { min: 1, max: 2 } }) } });
    const { stderr } = await project.expect(2, ['check']);
    assert.match(stderr, /backlog: \{list/);
    assert.doesNotMatch(stderr, /queue/);
  });
});
