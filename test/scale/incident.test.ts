import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { kill } from '../support/processes.ts';
import { BIN, createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { SHORT_TRIAL, sleeper } from '../support/workers.ts';

const WHEN_TOLD = 'until [ -e go ]; do sleep 0.02; done';
const statesOf = async (project) => (await project.status()).workers.map(({ name, state }) => `${name} ${state}`);

describe('scale', { concurrency: 3 }, () => {
  test('outlasts a reload, a killed supervisor and a stop, until auto', async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ command: 'echo up; exec sleep 1000' }) } });
    await project.start();
    await project.ok(['scale', 'a', '3']);
    assert.deepEqual(await statesOf(project), Array(3).fill('a running'));
    assert.match((await project.ok(['status'])).stdout, /set by hand/);
    assert.match((await project.ok(['logs', 'a.2'])).stdout, /up/);
    project.configure({ workers: { a: sleeper({ instances: 2 }) } });
    assert.match((await project.ok(['reload'])).stdout, /"scale a 3" still holds/);
    await project.killSupervisor();
    assert.equal((await project.json(['status', 'a.2'])).workers.length, 1);
    await project.ok(['stop']);
    await project.start();
    assert.equal((await project.pids()).length, 3);
    await project.ok(['scale', 'a', '0']);
    assert.deepEqual(await project.pids(), []);
    await project.ok(['scale', 'a', 'auto']);
    assert.deepEqual([(await project.pids()).length, (await project.status()).scaling], [2, []]);
  });

  test('wins over a backlog', async (t) => {
    const instances = { min: 1, max: 3, backlog: { command: 'echo >> readings; echo 9', every: '100ms' } };
    const project = createProject(t, { workers: { a: sleeper({ instances }) } });
    await project.start();
    await project.ok(['scale', 'a', '1']);
    const readings = project.lines('readings').length;
    await until(() => project.lines('readings').length > readings + 15);
    assert.equal((await project.pids()).length, 1);
    await project.ok(['scale', 'a', 'auto']);
    await until(async () => (await project.pids()).length === 3);
  });

  test('refuses what has no count, and fails for instances that do', async (t) => {
    const a = sleeper({ command: 'test "$WORKER_INSTANCE" = 0 && exec sleep 1000', ready: { after: '500ms' } });
    const project = createProject(t, { workers: { a }, jobs: { report: { command: 'true' } } });
    await project.start();
    for (const args of ['a many', 'a 1.5', 'a 10001', 'a.0 2', 'report 2', 'b 2'])
      await project.expect(2, ['scale', ...args.split(' ')]);
    assert.match((await project.expect(1, ['scale', 'a', '2'])).stderr, /a\.1: exit 1/);
  });
});

describe('pause', { concurrency: 3 }, () => {
  test('lets a job end unsignalled, holds through a killed supervisor, and resume brings back only what ran', async (t) => {
    const once = { command: 'echo >> once', restart: 'never' };
    const jobs = {
      long: {
        command: `touch begun; ${WHEN_TOLD}; echo >> runs`,
        schedule: '* * * * * *',
        stop_timeout: '200ms',
        depends_on: 'db',
      },
    };
    const project = createProject(t, {
      workers: { db: sleeper(), a: sleeper({ instances: 2 }), off: sleeper(), once },
      jobs,
    });
    await project.start();
    await project.ok(['stop', 'off', 'a.1']);
    await until(() => project.exists('begun'));
    const pause = project.spawn(['pause']);
    await until(() => pause.stdout.includes('waiting for long'));
    assert.equal((await project.worker('db')).state, 'running');
    project.write('go', '');
    assert.equal((await pause.done).code, 0);
    assert.equal((await project.job('long')).last_run.reason, 'exit');

    await project.killSupervisor();
    await project.ok(['watchdog']);
    assert.deepEqual(await statesOf(project), ['db paused', 'a paused', 'a stopped', 'off stopped', 'once stopped']);
    assert.match((await project.ok(['status'])).stdout, /Paused since/);
    assert.match((await project.ok(['metrics'])).stdout, /_paused 1/);
    for (const command of ['start', 'restart'])
      assert.match((await project.expect(1, [command, 'a'])).stderr, /resume/);
    assert.equal(project.lines('runs').length, 1);

    await project.ok(['resume']);
    assert.deepEqual(await statesOf(project), ['db running', 'a running', 'a stopped', 'off stopped', 'once stopped']);
    await until(() => project.lines('runs').length > 1);
    assert.equal(project.lines('once').length, 1);
  });

  test('a deploy in between migrates at once, and has its trial at resume', async (t) => {
    const config = (release, command = 'sleep 1000') => ({
      workers: {
        db: sleeper(),
        migrate: { command: `echo ${release} >> migrated`, restart: 'never', depends_on: 'db' },
        app: { command: `echo ${release} >> ran; ${command}`, depends_on: 'migrate', ...SHORT_TRIAL },
      },
    });
    const project = createProject(t, config(1));
    await project.start();
    await project.ok(['pause']);
    project.configure(config(2));
    assert.match((await project.ok(['apply'])).stdout, /trial at "tsup-ervisor resume"/);
    await until(async () => (await project.pids()).every((pid) => pid === null));
    assert.deepEqual([project.lines('migrated'), project.lines('ran')], [['1', '2'], ['1']]);
    await project.ok(['resume']);
    assert.deepEqual(
      [project.lines('migrated'), project.lines('ran'), (await project.status()).deploy],
      [['1', '2'], ['1', '2'], null],
    );

    await project.ok(['pause']);
    project.configure(config(3, 'exit 1'));
    await project.ok(['reload']);
    assert.equal((await project.json(['resume'])).rolled_back, true);
    assert.deepEqual([project.lines('migrated'), project.lines('ran').at(-1)], [['1', '2', '3'], '2']);
    await project.ok(['status']);
  });

  test('a job can pause all else around its work, and run works in a pause', async (t) => {
    const own = `${process.execPath} ${BIN}`;
    const jobs = {
      backup: { command: `${own} pause && ${own} status --json > seen && ${own} run inner && ${own} resume` },
      inner: { command: 'touch inner' },
    };
    const project = createProject(t, { workers: { a: sleeper() }, jobs });
    await project.start();
    await project.ok(['run', 'backup']);
    assert.deepEqual([JSON.parse(project.read('seen')).workers[0].state, project.exists('inner')], ['paused', true]);
    assert.deepEqual(await statesOf(project), ['a running']);
  });

  test('only a job with catch_up makes up for its slot, and only a stop ends the pause', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    await project.start();
    await project.ok(['pause']);
    const at = new Date(Date.now() + 3000);
    const job = (name, catch_up) => ({
      command: `touch ${name}`,
      schedule: `${at.getUTCSeconds()} ${at.getUTCMinutes()} * * * *`,
      timezone: 'UTC',
      catch_up,
    });
    project.configure({ workers: { a: sleeper() }, jobs: { owed: job('owed', true), plain: job('plain', false) } });
    await project.ok(['reload']);
    await until(() => Date.now() > at.getTime() + 200);
    assert.ok(!project.exists('owed'));
    await project.ok(['resume']);
    await until(() => project.exists('owed'));
    await project.ok(['status']);
    assert.ok(!project.exists('plain'));

    await project.ok(['pause']);
    kill((await project.status()).pid, 'SIGTERM');
    await until(() => project.processes().length === 0);
    assert.match((await project.start()).stderr, /paused until/);
    assert.deepEqual(await statesOf(project), ['a paused']);
    await project.ok(['stop']);
    await project.start();
    assert.deepEqual(await statesOf(project), ['a running']);
    assert.match((await project.expect(2, ['pause', 'a'])).stderr, /stop NAME/);
  });
});
