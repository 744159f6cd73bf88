import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { describe, test } from 'node:test';
import { BIN, createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { eventsOf, holder, sleeper } from '../support/workers.ts';

const CLI = `'${process.execPath}' '${BIN}'`;
const configOf = (V) => ({
  defaults: { env: { V } },
  workers: {
    db: holder(),
    migrate: { command: 'true', restart: 'never', depends_on: 'db' },
    app: holder({ depends_on: 'migrate' }),
  },
});

describe('order', { concurrency: 4 }, () => {
  for (const command of ['restart', 'reload', 'stop']) {
    test(`${command} stops a database only after its dependent's job, also with a migration between them`, async (t) => {
      const project = createProject(t, configOf('old'));
      await project.start();
      project.configure(configOf('new'));
      const run = project.spawn([command]);
      await until(() => run.stdout.includes('waiting for app.0 (finishing'));
      assert.deepEqual(eventsOf(project, 'db.0'), ['began']);
      project.write('finish', '');
      assert.equal((await run.done).code, 0);
      const stopping = ['app.0 SIGTERM', 'app.0 finished', 'db.0 SIGTERM', 'db.0 finished'];
      assert.deepEqual(
        project.lines('ledger').slice(2),
        command === 'stop' ? stopping : [...stopping, 'db.0 began', 'app.0 began'],
      );
    });
  }

  test('a worker waits for the run of a job that depends on it', async (t) => {
    const jobs = { report: { command: 'touch began; until [ -e done ]; do sleep 0.05; done', depends_on: 'db' } };
    const project = createProject(t, { workers: { db: holder() }, jobs }, { finish: '' });
    await project.start();
    const run = project.spawn(['run', 'report']);
    await until(() => project.exists('began'));
    const restart = project.spawn(['restart', 'db']);
    await until(() => restart.stdout.includes('waiting for report'));
    assert.deepEqual(eventsOf(project, 'db.0'), ['began']);
    project.write('done', '');
    assert.deepEqual([(await run.done).code, (await restart.done).code], [0, 0]);
  });

  test('a healthy worker that could not be started again is not stopped', async (t) => {
    const config = (V) => ({
      workers: {
        db: sleeper(),
        app: sleeper({ depends_on: 'db', env: { V } }),
        own: sleeper({ script: 'own.sh', command: undefined }),
      },
    });
    const project = createProject(t, config('old'), { 'own.sh': 'exec sleep 1000' });
    await project.start();
    await project.ok(['stop', 'db']);
    const [, app] = await project.pids();
    assert.match((await project.expect(1, ['restart'])).stderr, /app\.0: waits for db/);
    project.configure(config('new'));
    assert.match((await project.expect(1, ['reload'])).stderr, /app\.0: waits for db/);
    const [, , own] = await project.pids();
    rmSync(project.path('own.sh'));
    assert.match((await project.expect(1, ['restart', 'own'])).stderr, /nothing was restarted.*own\.sh does not exist/);
    assert.deepEqual(await project.pids(), [null, app, own]);
  });

  for (const command of ['restart', 'stop a', 'stop', 'reload', 'run deploy']) {
    test(`"${command}" does not wait for the worker that gave it, and the worker's job is not cut`, async (t) => {
      const script = `trap 'stopping=1' TERM; echo up
        until [ "$stopping" ]; do test -e go && rm go && { ${CLI} ${command} 2> note; echo $? > code; }; sleep 0.05; done`;
      const config = (V) => ({
        workers: { a: holder({ script: 'a.sh', env: { V }, stop_timeout: 'never' }) },
        jobs: { deploy: { command: `${CLI} reload` } },
      });
      const project = createProject(t, config('old'), { 'a.sh': script });
      await project.start();
      const [pid] = await project.pids();
      project.configure(config('new'));
      project.write('go', '');
      assert.equal(await until(() => project.read('code')), '0\n');
      assert.match(project.read('note'), /goes on in the background: it has to wait for a\.0/);
      await until(async () => !(await project.pids()).includes(pid));
    });
  }

  test('a job that deploys gets the true result, and a migration that starts its dependent is not kept waiting', async (t) => {
    const config = (command) => ({
      workers: {
        migrate: { command: `${CLI} start a`, restart: 'never' },
        a: sleeper({ command, depends_on: 'migrate' }),
      },
      jobs: { deploy: { command: `${CLI} reload` } },
    });
    const project = createProject(t, config('sleep 1000'));
    await project.start();
    project.configure(config('false'));
    await project.expect(1, ['run', 'deploy']);
  });
});
