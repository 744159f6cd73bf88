import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { environmentOf, kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { CURRENT, release, releasesOf } from '../support/releases.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const GOOD = '<?php sleep(1000);';
const php = (script, settings = {}) => ({
  command: `php ${script}`,
  ready: { after: '50ms' },
  min_uptime: '2s',
  ...settings,
});
const CONFIG = {
  workers: { a: php('a.php', { instances: 2 }), b: php('b.php') },
  jobs: { report: { command: 'basename "$PWD"' } },
};

async function deployed(t, config = CONFIG) {
  const project = createProject(t, null);
  release(project, 'r1', config, { 'a.php': GOOD, 'b.php': GOOD });
  await project.start(CURRENT);
  return project;
}

async function assertHeld(project) {
  await until(async () => `${await releasesOf(project)}` === 'a.0 r1,a.1 r1,b.0 r1');
  assert.equal((await project.ok(['run', 'report'], CURRENT)).stdout, 'r1\n');
  await until(async () => (await project.status(CURRENT)).deploy.state === 'rolled_back');
}

describe('whole or not at all', { concurrency: 4 }, () => {
  for (const [how, ending] of Object.entries({ crashes: 'exit(1);', 'exits 0': 'die("no database\\n");' })) {
    test(`a worker that ${how} after it was ready takes every worker and job back, and that holds`, async (t) => {
      const project = await deployed(t);
      release(project, 'r2', CONFIG, { 'a.php': GOOD, 'b.php': `<?php usleep(1200000); ${ending}` });
      const { ok, rolled_back, troubles } = await project.json(['reload'], CURRENT);
      assert.deepEqual([ok, rolled_back, troubles.map(({ label }) => label)], [false, true, ['b.0']]);
      assert.deepEqual(await releasesOf(project), ['a.0 r1', 'a.1 r1', 'b.0 r1']);
      for (const command of [['restart'], ['stop', 'b'], ['start', 'b'], ['restart', '--supervisor']])
        await project.ok(command, CURRENT);
      await project.killSupervisor(CURRENT);
      await project.start({ ...CURRENT, env: { FROM: 'another shell' } });
      await assertHeld(project);
    });
  }

  test('a one-instance rollout is rolled back by the supervisor after a killed one', async (t) => {
    const project = await deployed(t);
    release(project, 'r2', CONFIG, {
      'a.php': GOOD,
      'b.php': '<?php while (!file_exists("../../die")) usleep(9000); exit(1);',
    });
    project.spawn(['reload'], CURRENT);
    await until(async () => (await releasesOf(project)).includes('b.0 r2'));
    await project.killSupervisor(CURRENT);
    project.write('die', '');
    await until(async () => !(await releasesOf(project)).includes('b.0 r2'));
    await project.ok(['watchdog'], CURRENT);
    await assertHeld(project);
  });

  test('what the deploy added is stopped, what it removed comes back, and a one-off is not run again', async (t) => {
    const once = { command: 'echo $V >> runs', restart: 'never' };
    const project = createProject(t, { workers: { gone: sleeper(), once: { ...once, env: { V: 'old' } } } });
    await project.start();
    project.configure({
      workers: { added: sleeper(), broken: { command: 'sleep 0.5; exit 1' }, once: { ...once, env: { V: 'new' } } },
    });
    await project.expect(1, ['reload']);
    const { workers } = JSON.parse((await project.ok(['status', '--json'])).stdout);
    assert.deepEqual(
      workers.map(({ name, state }) => `${name} ${state}`),
      ['added stopped', 'broken stopped', 'once stopped', 'gone running'],
    );
    assert.deepEqual(project.lines('runs'), ['old', 'new']);
    assert.match((await project.expect(1, ['start', 'added'])).stderr, /was rolled back/);
  });

  test('the trial shows as progress, and a worker that recycles as before passes it', async (t) => {
    const config = (V) => ({
      workers: {
        a: sleeper({ env: { V }, min_uptime: '2s' }),
        recycles: sleeper({ command: 'sleep 0.3', env: { V }, min_uptime: '1m' }),
      },
    });
    const project = createProject(t, config('old'));
    await project.start();
    await until(async () => (await project.worker('recycles')).last_exit);
    project.configure(config('new'));
    assert.match((await project.ok(['reload'])).stdout, /waiting for a\.0 \(on trial for \S+ of 2s\)/);
    assert.ok((await project.worker('a')).uptime_ms >= 2000);
  });

  test('a replacement that fails its health check is rolled back, however rare the checks', async (t) => {
    const config = (V) => ({
      workers: { a: sleeper({ env: { V }, health: { command: 'test $V = old', every: '1h', failures: 1 } }) },
    });
    const project = createProject(t, config('old'));
    await project.start();
    project.configure(config('new'));
    assert.match((await project.expect(1, ['reload'])).stderr, /unhealthy/);
    assert.equal(environmentOf((await project.worker('a')).pid).V, 'old');
  });

  test('a worker that followed the symlink to a broken release before the reload is taken back too', async (t) => {
    const project = await deployed(t);
    release(project, 'r2', CONFIG, { 'a.php': GOOD, 'b.php': '<?php exit(1);' });
    kill((await project.pids(CURRENT))[2]);
    await until(async () => (await project.cli(['status'], CURRENT)).code === 1);
    await project.expect(1, ['reload'], CURRENT);
    await assertHeld(project);
  });

  for (const restart of ['always', 'on-failure']) {
    test(`with restart: ${restart}, a release that dies with exit 0 fails however often it is tried`, async (t) => {
      const config = { workers: { a: php('a.php', { restart, ready: { after: '600ms' } }) } };
      const project = await deployed(t, config);
      release(project, 'r2', config, { 'a.php': '<?php die("no database");' });
      for (const command of ['reload', 'apply', 'reload']) {
        assert.equal((await project.json([command], CURRENT)).rolled_back, true);
        assert.deepEqual(await releasesOf(project), ['a.0 r1']);
      }
    });
  }

  test('code that was broken in place fails each restart', async (t) => {
    const project = await deployed(t, { workers: { a: php('a.php') } });
    project.write('releases/r1/a.php', '<?php usleep(300000); die("no database");');
    for (const restarts of [3, 6]) {
      await project.expect(1, ['restart'], CURRENT);
      await until(async () => (await project.status(CURRENT)).workers[0].restarts >= restarts);
    }
  });

  test('a worker that has followed the symlink to a broken release does not vouch for it', async (t) => {
    const config = { workers: { a: php('a.php') } };
    const project = await deployed(t, config);
    release(project, 'r2', config, { 'a.php': '<?php usleep(300000); die("no database");' });
    kill((await project.pids(CURRENT))[0]);
    await until(async () => (await project.status(CURRENT)).workers[0].last_exit?.code === 0);
    assert.equal((await project.json(['reload'], CURRENT)).rolled_back, true);
    assert.deepEqual(await releasesOf(project), ['a.0 r1']);
  });
});
