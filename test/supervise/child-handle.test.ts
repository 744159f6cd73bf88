import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { createProject } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';

/** A preload that makes this Node's private child handle differ, as a later Node's might. */
const withClose = (close) => `
  const handle = Object.getPrototypeOf(new (require('child_process').ChildProcess)()._handle);
  const original = handle.close;
  handle.close = ${close};`;
const preloading = (project) => ({ NODE_OPTIONS: `--require ${project.path('node.cjs')}` });

describe("Node's private child handle", { concurrency: 3 }, () => {
  test('a supervisor refuses to start without it, before any worker', async (t) => {
    const project = createProject(t, { workers: { a: { command: 'touch ran' } } }, { 'node.cjs': withClose('null') });
    const { stderr } = await project.expect(1, ['start'], { env: preloading(project) });
    assert.match(stderr, /Node v[\d.]+ has changed how it holds child processes/);
    assert.ok(!project.exists('ran'));
  });

  test('a consumer refuses to start without it', async (t) => {
    const project = createProject(t, null, { 'node.cjs': withClose('null') });
    const { url } = await startRedis(t);
    project.configure({
      redis: url,
      workers: { a: { command: 'cat', queue: 'q', restart: 'never', env: preloading(project) } },
    });
    await project.cli(['start', '-d']);
    const exit = await until(async () => (await project.exits('a'))[0]);
    assert.equal(exit.code, 1);
    assert.match(await project.log('a'), /has changed how it holds child processes/);
  });

  test('a child whose handle will not close still counts as started, and its exit code arrives', async (t) => {
    const refusing = `function () {
      if (this.pid && !new Error().stack.includes('onexit')) throw new Error('it is running');
      original.call(this);
    }`;
    const a = { command: 'echo $$ >> starts; until [ -e quit ]; do sleep 0.05; done; exit 7', restart: 'never' };
    const project = createProject(
      t,
      { workers: { a: { ...a, essential: true } } },
      { 'node.cjs': withClose(refusing) },
    );
    const supervisor = project.spawn(['start'], { env: preloading(project) });
    await until(async () => (await project.worker('a')).state === 'running');
    assert.deepEqual(project.lines('starts').map(Number), await project.pids());
    project.write('quit', '');
    assert.equal((await supervisor.done).code, 7);
  });
});
