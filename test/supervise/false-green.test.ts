import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../support/ports.ts';
import { kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const ON_EVENT = { on_event: { command: 'cat >> events' } };
const EVERY_SECOND = '* * * * * *';
const eventsOf = (project) => project.lines('events').map((line) => JSON.parse(line).event);

/** `status` exits 1 and names the cause, as does `why`, and there is one alert however long it goes on. */
async function assertRed(project, name, cause, event) {
  await until(async () => {
    const { code, stdout } = await project.cli(['status']);
    return code === 1 && cause.test(stdout);
  });
  await until(() => eventsOf(project).length > 0);
  for (const end = Date.now() + 2500; Date.now() < end; await sleep(300)) await project.expect(1, ['status']);
  assert.match((await project.ok(['why', name])).stdout.split('\n')[0], cause);
  assert.deepEqual(eventsOf(project), [event]);
}

describe('never green while nothing works', { concurrency: 4 }, () => {
  for (const [how, command] of Object.entries({
    'dies with exit 0': ['php', '-r', 'die("no database");'],
    'exits 0 once it is ready': 'sleep 1.1',
  })) {
    test(`a worker that ${how}`, async (t) => {
      const project = createProject(t, { ...ON_EVENT, workers: { a: { command } } });
      await project.cli(['start', '-d']);
      await assertRed(project, 'a', /exit 0 after \S+ \(before its min_uptime of 10s\)/, 'crash_loop');
      project.configure({ ...ON_EVENT, workers: { a: { command, min_uptime: '0s' } } });
      await project.ok(['reload']);
      await until(async () => (await project.cli(['status'])).code === 0 && eventsOf(project).includes('recovered'));
    });
  }

  for (const restart of ['always', 'on-failure']) {
    test(`a worker that daemonizes, with restart: ${restart}`, async (t) => {
      const command = `redis-server --bind 127.0.0.1 --port ${await freePort()} --save '' --daemonize yes`;
      const project = createProject(t, { ...ON_EVENT, workers: { a: { command, restart } } });
      assert.match((await project.expect(1, ['start', '-d'])).stderr, /it daemonizes/);
      await assertRed(project, 'a', /it daemonizes/, 'crash_loop');
    });
  }

  test('a worker that crashes each time after its min_uptime', async (t) => {
    const project = createProject(t, { ...ON_EVENT, workers: { a: sleeper({ command: 'sleep 1.3; exit 7' }) } });
    await project.start();
    await assertRed(project, 'a', /exit 7/, 'crash_loop');
  });

  for (const overlap of ['skip', 'queue']) {
    test(`a job that hangs, with overlap: ${overlap}`, async (t) => {
      const jobs = { a: { command: 'until [ -e finish ]; do sleep 0.05; done', schedule: EVERY_SECOND, overlap } };
      const project = createProject(t, { ...ON_EVENT, jobs });
      await project.start();
      await assertRed(project, 'a', /still in progress \(\d+ slots in a row\)/, 'job_skipped');
      project.write('finish', '');
      await until(async () => (await project.cli(['status'])).code === 0);
    });
  }

  test('a job that is blocked on a dependency', async (t) => {
    const jobs = { a: { command: 'true', schedule: EVERY_SECOND, depends_on: 'db' } };
    const project = createProject(t, { ...ON_EVENT, workers: { db: sleeper() }, jobs });
    await project.start();
    await project.ok(['stop', 'db']);
    await assertRed(project, 'a', /waits for db, which is not running/, 'job_skipped');
    await project.ok(['start', 'db']);
    await until(async () => (await project.cli(['status'])).code === 0);
  });

  for (const command of ['run', 'start'])
    test(`a job that missed its slot, until a ${command} names it`, async (t) => {
      const soon = Math.floor(Date.now() / 1000) + 6;
      const project = createProject(t, {
        ...ON_EVENT,
        jobs: { a: { command: 'true', schedule: `${soon % 60} * * * * *` } },
      });
      await project.start();
      await project.ok(['stop']);
      await sleep(soon * 1000 + 100 - Date.now());
      await project.start();
      await assertRed(project, 'a', /missed its run/, 'job_skipped');
      await project.ok([command, 'a']);
      await project.ok(['status']);
    });

  test('but after a crash of everything, a start is not red for the runs that died', async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ instances: 2, ready: { after: '500ms' } }) } });
    await project.start();
    await project.killSupervisor();
    await until(() => project.processes().map((pid) => kill(pid)).length === 0);
    await project.start();
    await project.ok(['status']);
  });
});
