import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { describe, test } from 'node:test';
import { environmentOf } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

async function resultOf(project, code, args, env = {}) {
  return JSON.parse((await project.expect(code, [...args, '--json'], { env })).stdout);
}

describe('apply, and what commands say', { concurrency: 4 }, () => {
  test('starts, then changes only what names a variable that differs', async (t) => {
    const workers = {
      value: sleeper({ env: { SHA: '${GIT_SHA}' } }),
      shell: sleeper({ command: 'echo $GIT_SHA > seen; exec sleep 1000' }),
      other: sleeper(),
    };
    const project = createProject(t, { workers });
    assert.equal((await resultOf(project, 0, ['apply'], { GIT_SHA: 'a' })).changed, true);
    const before = await project.pids();
    assert.equal((await resultOf(project, 0, ['apply'], { GIT_SHA: 'a', SSH_CLIENT: 'other' })).changed, false);
    assert.deepEqual(await project.pids(), before);

    const { changed, affected } = await resultOf(project, 0, ['apply'], { GIT_SHA: 'b' });
    const [value, , other] = await project.pids();
    assert.deepEqual(
      [changed, affected, environmentOf(value).SHA, project.read('seen'), other],
      [true, ['value', 'shell'], 'b', 'b\n', before[2]],
    );
    await project.killSupervisor();
    await project.ok(['watchdog']);
    assert.equal((await resultOf(project, 0, ['reload'], { GIT_SHA: 'c' })).changed, false);
    assert.match((await resultOf(project, 2, ['apply'])).error, /GIT_SHA/);
  });

  test('a rollback restores the whole environment, and a retry fails again', async (t) => {
    const project = createProject(
      t,
      { workers: { a: sleeper({ script: 'a.sh', command: undefined, env: { SHA: '${SHA}' } }) } },
      { 'a.sh': 'test "$DB" = good && exec sleep 1000' },
    );
    await project.ok(['apply'], { env: { SHA: 'a', DB: 'good' } });
    for (const _ of ['try', 'retry'])
      assert.equal((await resultOf(project, 1, ['apply'], { SHA: 'b', DB: 'bad' })).rolled_back, true);
    await project.ok(['restart', '--supervisor']);
    await project.ok(['restart']);
    assert.equal(environmentOf((await project.worker('a')).pid).DB, 'good');
  });

  test('a worker that fails after it was ready keeps apply and an idle reload red, and start says so', async (t) => {
    const worker = sleeper({
      command: 'test -e broken || exec sleep 1000; sleep 0.4; exit 1',
      min_uptime: '1s',
      backoff: { max: '100ms' },
    });
    const project = createProject(t, { workers: { a: worker } }, { broken: '' });
    await project.expect(1, ['apply']);
    await until(async () => (await project.worker('a')).failures > 1);
    for (const command of ['apply', 'reload']) assert.equal((await resultOf(project, 1, [command])).changed, false);
    project.configure({ workers: { a: { ...worker, max_uptime: '1d' } } });
    assert.match(
      (await project.ok(['start'])).stdout,
      /^already running.*\nFailing: a\..*\nThe config or release differs/,
    );
    rmSync(project.path('broken'));
    await until(async () => (await project.cli(['status'])).code === 0);
    await project.ok(['apply']);
  });

  test('apply is red while the last run of a scheduled job has failed', async (t) => {
    const project = createProject(t, { jobs: { a: { command: 'test -e fixed', schedule: '@yearly' } } });
    await project.ok(['apply']);
    await project.expect(1, ['run', 'a']);
    assert.match((await project.expect(1, ['apply'])).stderr, /a: its last run failed/);
  });

  test('restart says what it restarted, also if that is nothing', async (t) => {
    const project = createProject(t, { workers: { a: sleeper(), b: sleeper() } });
    await project.start();
    await project.ok(['stop', 'b']);
    assert.match((await project.ok(['restart'])).stdout, /^restarted a$/m);
    await project.ok(['stop', 'a']);
    assert.match((await project.ok(['restart'])).stdout, /^nothing was restarted/);
    assert.equal((await resultOf(project, 0, ['restart'])).changed, false);
  });
});
