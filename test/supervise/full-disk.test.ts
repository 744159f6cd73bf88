import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { writeStateFile } from '../../src/store/file.ts';
import { loadSetup } from '../../src/store/setup.ts';
import { NEEDS_ROOT } from '../support/accounts.ts';
import { freePort } from '../support/ports.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const RECORD = { command: 'cat >> events' };
/** It ends, with more output than a block holds, once there is a file called `go`. */
const MIGRATION = { command: 'echo >> runs; until test -e go; do sleep 0.05; done; seq 3000', ready: 'exit' };

/** Puts the home folder, and so the state and logs, on a small disk of its own. */
async function onSmallDisk(project) {
  const host = project.spawn([], { wrap: ['unshare', '--mount', 'sh', '-c', 'echo ok; exec sleep 1000'] });
  await until(() => host.stdout);
  const wrap = ['nsenter', `--target=${host.pid}`, '--mount', `--wd=${project.dir}`];
  const shell = (command) => execFileSync(wrap[0], [...wrap.slice(1), 'sh', '-ec', command]);
  shell(`mount -t tmpfs -o size=2m none ${project.home}`);
  return {
    inside: { wrap },
    fill: () => shell(`cat /dev/zero >> ${project.home}/filler 2>/dev/null || true`),
    free: () => shell(`rm ${project.home}/filler`),
  };
}

describe('a full disk', { concurrency: 3 }, () => {
  test('gives one alert, and recovers though the worker never writes again', NEEDS_ROOT, async (t) => {
    const project = createProject(t, { on_event: [RECORD], workers: { migrate: MIGRATION, a: sleeper() } });
    const { inside, fill, free } = await onSmallDisk(project);
    const lines = () => (project.exists('events') ? project.read('events').split('\n').slice(0, -1) : []);
    const events = () => lines().map((line) => JSON.parse(line));
    project.spawn(['start', '-d'], inside);
    await until(() => project.exists('runs'));
    fill();
    project.write('go', '');
    await until(() => events().length > 0);
    assert.match(events()[0].text, new RegExp(`cannot write ${project.home}\\S+: .*(disk is full|no space)`));
    const status = async () => (await project.ok(['status'], inside)).stdout;
    await until(async () => /Output is being dropped/.test(await status()));

    free();
    await until(() => events().length > 1);
    assert.deepEqual(
      events().map(({ event }) => event),
      ['disk_failing', 'recovered'],
    );
    assert.doesNotMatch(await status(), /dropped|cannot be saved/);
    assert.deepEqual(
      (await project.status(inside)).workers.map(({ succeeded }) => succeeded),
      [true, false],
    );
  });

  for (const isStartSaved of [true, false]) {
    test(
      `a migration's success outlives the supervisor, with its start ${isStartSaved ? 'saved' : 'unsaved'}`,
      NEEDS_ROOT,
      async (t) => {
        const project = createProject(t, { workers: { migrate: MIGRATION, a: sleeper({ depends_on: ['migrate'] }) } });
        const { inside, fill } = await onSmallDisk(project);
        project.spawn(['start', '-d'], inside);
        await until(() => project.exists('runs'));
        await until(async () => (await project.status(inside)).workers[0].uptime_ms > 500);
        if (isStartSaved) fill();
        project.write('go', '');
        await until(async () => (await project.status(inside)).workers[1].state === 'running');
        if (!isStartSaved) {
          fill();
          await project.ok(['restart', 'migrate'], inside);
        }
        const runs = project.read('runs');
        await project.killSupervisor(inside);
        await project.ok(['watchdog'], inside);
        await until(async () => (await project.status(inside)).workers[1].state === 'running');
        const [{ succeeded, last_exit }] = (await project.status(inside)).workers;
        assert.deepEqual([succeeded, last_exit.code, project.read('runs')], [true, 0, runs]);
        assert.equal(runs.length, isStartSaved ? 1 : 2);
      },
    );
  }

  test('a deploy and the result of a job outlive the supervisor', NEEDS_ROOT, async (t) => {
    const config = (V) => ({
      workers: { a: sleeper({ env: { V } }) },
      jobs: { pay: { command: 'echo $V; exit 3', env: { V }, schedule: '0 0 1 1 *' } },
    });
    const project = createProject(t, config('old'));
    const { inside, fill } = await onSmallDisk(project);
    await project.start(inside);
    fill();
    project.configure(config('new'));
    await project.ok(['reload'], inside);
    await project.expect(3, ['run', 'pay'], inside);
    fill();
    await project.ok(['stop', 'a'], inside);
    await project.killSupervisor(inside);
    await project.ok(['watchdog'], inside);
    const { config_changed, workers, jobs } = await project.status(inside);
    assert.deepEqual([config_changed, workers[0].state, jobs[0].last_run.code], [false, 'stopped', 3]);
    assert.equal((await project.expect(3, ['run', 'pay'], inside)).stdout, 'new\n');
  });

  test("a config that outgrows its room does not cost a job's result", NEEDS_ROOT, async (t) => {
    const jobs = { pay: { command: 'exit 3' } };
    const project = createProject(t, { jobs });
    const { inside, fill } = await onSmallDisk(project);
    await project.start(inside);
    fill();
    project.configure({
      jobs: { ...jobs, large: { command: 'true', env: { A: 'a'.repeat(1e5), B: 'b'.repeat(1e5) } } },
    });
    assert.match((await project.expect(1, ['reload'], inside)).stderr, /could not be recorded/);
    assert.match((await project.ok(['status'], inside)).stdout, /state cannot be saved/);
    await project.expect(3, ['run', 'pay'], inside);
    await project.expect(1, ['stop', 'large'], inside);
    await project.killSupervisor(inside);
    assert.equal((await project.status(inside)).jobs[0].last_run.code, 3);
  });

  test('web serves with the token that it has, and otherwise names the file', NEEDS_ROOT, async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    const { inside, fill } = await onSmallDisk(project);
    await project.start(inside);
    const port = await freePort();
    const args = ['web', '--listen', String(port)];
    const serve = async () => {
      const run = project.spawn(args, inside);
      await until(() => run.stdout || run.code !== undefined);
      const [, token] = (await project.ok(['web', '--link'], inside)).stdout.trim().split('#token=');
      const headers = { authorization: `Bearer ${token}`, connection: 'close' };
      assert.equal((await fetch(`http://127.0.0.1:${port}/api/summary`, { headers })).status, 200);
      process.kill(run.pid);
      await until(() => run.code !== undefined);
      return token;
    };
    const token = await serve();
    fill();
    assert.equal(await serve(), token);
    const { stderr } = await project.expect(1, [...args, '--read-only'], inside);
    assert.match(stderr, /cannot write \S+\/web\/\d+-read-only\.json: .*no space/);
  });

  test('a stored hook that had every event gets the later ones, and no other does', async (t) => {
    const project = createProject(t, {
      on_event: [RECORD, { ...RECORD, events: ['killed'] }],
      workers: { a: sleeper() },
    });
    await project.start();
    const { state_dir } = await project.status();
    await project.ok(['stop']);
    const path = `${state_dir}/private/setup.json`;
    const { knownEvents, ...setup } = JSON.parse(readFileSync(path, 'utf8')).data;
    const alerted = (stored) => {
      writeStateFile(path, stored, { durable: false });
      return loadSetup(state_dir).config.onEvent.map(({ events }) => events.includes('disk_failing'));
    };
    setup.config.onEvent[0].events = knownEvents.filter((event) => event !== 'disk_failing');
    assert.deepEqual(alerted(setup), [true, false]);
    assert.deepEqual(alerted({ ...setup, knownEvents }), [false, false]);
  });
});
