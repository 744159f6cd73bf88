import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { holder, sleeper } from '../support/workers.ts';

/** Catches no signal, like an ordinary cron script. */
const script = (settings = {}) => ({
  command: [
    'php',
    '-r',
    'file_put_contents("runs", "began\\n", FILE_APPEND); while (!file_exists("finish")) usleep(9000); echo "done";',
  ],
  ...settings,
});

async function midRun(t, settings) {
  const project = createProject(t, { jobs: { a: script(settings) } });
  await project.start();
  const run = project.spawn(['run', 'a']);
  await until(() => project.exists('runs'));
  return { project, run };
}

describe("stopping a job's run", { concurrency: 4 }, () => {
  for (const how of ['stop', 'SIGTERM', 'a reload that renames it', 'its memory limit']) {
    test(`${how} lets it finish, and it counts as a success`, async (t) => {
      const { project, run } = await midRun(t, how === 'its memory limit' ? { memory_limit: '1MB' } : {});
      if (how === 'SIGTERM') kill((await project.status()).pid, 'SIGTERM');
      project.configure({ jobs: { b: script() } });
      const command = /^(stop|a reload)/.test(how) && project.spawn([how === 'stop' ? 'stop' : 'reload']);
      await until(async () => (await project.job('a')).state === 'stopping');
      if (how.includes('renames'))
        assert.match((await project.expect(75, ['run', 'b'])).stderr, /under its earlier name/);
      project.write('finish', '');
      assert.deepEqual([(await run.done).code, run.stdout.trim()], [0, 'done']);
      if (command) assert.equal((await command.done).code, 0);
    });
  }

  test('the next supervisor lets it finish too', async (t) => {
    const { project } = await midRun(t);
    const stop = project.spawn(['stop']);
    await until(() => stop.stdout.includes('waiting for'));
    await project.killSupervisor();
    // Without a supervisor the job shows as stopping too, but nobody would keep its last line.
    await until(async () => (await project.status()).running);
    assert.equal((await project.job('a')).state, 'stopping');
    project.write('finish', '');
    assert.equal((await stop.done).code, 0);
    assert.match(await project.log('a'), /done/);
  });

  test('after half of stop_timeout it is signalled, and stop and why say that it died of it', async (t) => {
    const { project } = await midRun(t, { stop_timeout: '3s' });
    assert.match((await project.ok(['stop'])).stdout, /a\.0 died of SIGTERM instead of handling it/);
    assert.ok((await project.exits('a'))[0].uptime_ms >= 1500);
    assert.match((await project.ok(['why', 'a'])).stdout, /it died of SIGTERM instead of handling it/);
  });

  test('the same is said of a worker whose shell turns its death into an exit code', async (t) => {
    const project = createProject(t, { workers: { b: { command: 'cd . && sleep 1000' } } });
    await project.start();
    assert.match((await project.ok(['stop', 'b'])).stdout, /b\.0 died of SIGTERM instead of handling it/);
  });

  test('stop NAME, a timeout and a stop_signal of its own signal it at once', async (t) => {
    const named = await midRun(t);
    await named.project.ok(['stop', 'a']);
    const explicit = await midRun(t, { stop_signal: 'TERM' });
    await explicit.project.ok(['stop']);
    const timed = await midRun(t, { timeout: '1s' });
    assert.deepEqual(
      await Promise.all([named, explicit, timed].map(async ({ run }) => (await run.done).code)),
      [143, 143, 124],
    );
  });

  test('so does Ctrl-C on the supervisor', async (t) => {
    const project = createProject(t, { jobs: { a: script({ schedule: '* * * * * *' }) } });
    const supervisor = project.spawn(['start']);
    await until(() => project.exists('runs'));
    kill(supervisor.pid, 'SIGINT');
    assert.equal((await supervisor.done).code, 0);
  });

  test('a migration is let finish like a job, and a worker that handles its signal is not said to have died', async (t) => {
    const project = createProject(t, {
      workers: { migrate: script({ ready: 'exit' }), good: holder(), careless: sleeper() },
    });
    project.spawn(['start', '-d']);
    await until(async () => project.exists('runs') && (await project.worker('good')).state === 'running');
    const stop = project.spawn(['stop']);
    await until(() => stop.stdout.includes('waiting for migrate'));
    project.write('finish', '');
    assert.match((await stop.done).stdout, /^careless\.0 died of SIGTERM/m);
    assert.equal((await project.exits('migrate'))[0].code, 0);
  });
});
