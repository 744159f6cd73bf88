import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { environmentOf, isAlive, kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

describe('reload', { concurrency: 3 }, () => {
  test('a file that the worker has made since its start is no new release', async (t) => {
    const worker = sleeper({ command: ['sh', '-c', 'touch "$0"; exec sleep 1000', 'run/a.pid'] });
    const project = createProject(t, { workers: { a: worker } }, { 'run/keep': '' });
    await project.start();
    await until(() => project.exists('run/a.pid'));
    const before = await project.pids();
    project.configure({ workers: { a: { ...worker, stop_timeout: '1m' } } });
    await project.ok(['reload']);
    assert.deepEqual(await project.pids(), before);
  });

  test('touches only what differs, and --dry-run nothing', async (t) => {
    const before = { same: sleeper(), more: sleeper(), env: sleeper({ env_file: '.env' }), gone: sleeper() };
    const project = createProject(
      t,
      { workers: before },
      { '.env': 'KEPT=1\nREMOVED=old-secret\nCHANGED=old-secret\n' },
    );
    await project.start();
    const [same, more, env, gone] = await project.pids();
    assert.equal((await project.status()).config_changed, false);

    project.configure({
      workers: { ...before, more: sleeper({ instances: 2, memory_limit: '1GB' }), gone: undefined, added: sleeper() },
    });
    project.write('.env', 'KEPT=1\nCHANGED=new-secret\n');
    assert.match((await project.ok(['status'])).stdout, /differs from what is running/);
    assert.equal(
      (await project.ok(['reload', '--dry-run'])).stdout,
      [
        'updated    more: memory_limit, instances 1 → 2 (no restart)',
        'changed    env: env (REMOVED removed, CHANGED)',
        'added      added',
        'removed    gone',
        'untouched  same',
        'dry run: nothing was changed\n',
      ].join('\n'),
    );
    assert.deepEqual(await project.pids(), [same, more, env, gone]);

    await project.ok(['reload']);
    const { workers, config_changed } = await project.status();
    assert.deepEqual(
      workers.map(({ name, state }) => `${name} ${state}`),
      ['same', 'more', 'more', 'env', 'added'].map((name) => `${name} running`),
    );
    assert.deepEqual(
      [workers[0].pid, workers[1].pid, isAlive(env), isAlive(gone), config_changed],
      [same, more, false, false, false],
    );
    assert.equal(workers[1].memory_limit_bytes, 2 ** 30);
    const { REMOVED, CHANGED } = environmentOf(workers[3].pid);
    assert.deepEqual([REMOVED, CHANGED], [undefined, 'new-secret']);
    assert.doesNotMatch(await project.log('tsup-ervisor'), /secret/);
  });

  test('an invalid or empty file, or a missing program, changes nothing and exits 2', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    await project.start();
    const before = await project.status();
    for (const text of ['', 'workers:\n', 'workers: [', 'workers:\n  a:\n    command: no-such-program\n']) {
      project.configure(text);
      assert.match((await project.expect(2, ['reload'])).stderr, /supervisor\.yaml:\d+: /);
    }
    kill(before.pid, 'SIGHUP');
    await until(async () => (await project.log('tsup-ervisor')).match(/reload failed/g).length === 5);
    assert.deepEqual(await project.pids(), [before.workers[0].pid]);
  });

  test('HUP reloads, and so does each save with watch_config', async (t) => {
    const config = (instances, watch_config) => ({
      watch_config,
      workers: { a: sleeper({ instances, env_file: '.env' }) },
    });
    const project = createProject(t, config(1, false), { '.env': 'A=1' });
    await project.start();
    project.configure(config(2, true));
    kill((await project.status()).pid, 'SIGHUP');
    await until(async () => (await project.pids()).length === 2);
    project.configure(config(1, true));
    await until(async () => (await project.pids()).length === 1);
    project.write('.env', 'A=2');
    await until(async () => environmentOf((await project.worker('a')).pid).A === '2');
  });

  test('a stopped worker stays stopped, and starts with the new definition', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    await project.start();
    await project.ok(['stop', 'a']);
    project.configure({ workers: { a: sleeper({ instances: 2, env: { NEW: 'yes' } }) } });
    await project.ok(['reload']);
    assert.deepEqual(await project.pids(), [null, null]);
    await project.ok(['start', 'a']);
    assert.equal(environmentOf((await project.worker('a')).pid).NEW, 'yes');
  });

  test('a worker can become a job and back', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    await project.start();
    const [pid] = await project.pids();
    project.configure({ jobs: { a: { command: 'echo ran' } } });
    await project.ok(['reload']);
    assert.ok(!isAlive(pid));
    assert.equal((await project.ok(['run', 'a'])).stdout, 'ran\n');
    project.configure({ workers: { a: sleeper() } });
    await project.ok(['reload']);
    assert.equal((await project.worker('a')).state, 'running');
  });

  for (const how of ['stop', 'SIGTERM', 'a power cut']) {
    test(`after ${how} and an edit, the old definition never runs again`, async (t) => {
      const config = (command) => ({ workers: { a: sleeper({ instances: 4, command, ready: { log: 'up' } }) } });
      const project = createProject(t, config('echo >> old; echo up; exec sleep 1000'));
      await project.start();
      if (how === 'stop') await project.ok(['stop']);
      if (how === 'SIGTERM') kill((await project.status()).pid, 'SIGTERM');
      if (how === 'a power cut') await project.killSupervisor();
      await until(() => project.processes().map((pid) => how === 'a power cut' && kill(pid)).length === 0);
      project.configure(config('exit 1'));
      await project.expect(1, ['start', '-d']);
      await project.expect(1, ['status']);
      assert.equal(project.lines('old').length, 4);
    });
  }

  test("a job's run in progress keeps its settings, and a job's missing script is refused", async (t) => {
    const job = { command: 'touch began; until [ -e finish ]; do sleep 0.05; done' };
    const project = createProject(t, { jobs: { a: job } });
    await project.start();
    const run = project.spawn(['run', 'a']);
    await until(() => project.exists('began'));
    project.configure({ jobs: { a: { ...job, timeout: '1ms' } } });
    await project.ok(['reload']);
    project.configure({ jobs: { a: { script: 'gone.php' } } });
    await project.expect(2, ['reload']);
    project.write('finish', '');
    assert.equal((await run.done).code, 0);
  });
});
