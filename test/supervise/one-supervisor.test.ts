import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { createUser, NEEDS_ROOT } from '../support/accounts.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const COUNTED = { workers: { a: sleeper({ command: 'echo $$ >> starts; exec sleep 1000' }) } };
const isLocked = (path) => spawnSync('flock', ['-n', path, 'true']).status === 1;

describe('one supervisor', { concurrency: 2 }, () => {
  test('many starts at once, however the config is spelled, give one', async (t) => {
    const project = createProject(t, COUNTED);
    symlinkSync(project.dir, join(project.base, 'link'));
    const spellings = [
      'supervisor.yaml',
      project.path('supervisor.yaml'),
      '../link/supervisor.yaml',
      './../app/supervisor.yaml',
    ];
    const runs = await Promise.all(
      [...spellings, ...spellings, ...spellings].map((config) => project.ok(['start', '-d', '-c', config])),
    );
    assert.equal(runs.filter(({ stdout }) => stdout.includes('started the supervisor')).length, 1);
    const { pid } = await project.status();
    for (const { stdout } of runs) assert.ok(stdout.includes(`(pid ${pid})`), stdout);
    for (const config of spellings) assert.equal((await project.json(['status', '-c', config])).pid, pid);
    assert.equal(project.lines('starts').length, 1);
  });

  test('the PID file is under a real flock, and a stale one blocks nothing', async (t) => {
    const project = createProject(
      t,
      { ...COUNTED, pid_file: 'run/app.pid' },
      { 'run/app.pid': `${process.pid}00000\n` },
    );
    await project.start();
    const { pid } = await project.status();
    assert.equal(project.read('run/app.pid'), `${pid}\n`);
    assert.ok(isLocked(project.path('run/app.pid')));
    await project.killSupervisor();
    assert.ok(!isLocked(project.path('run/app.pid')), 'no worker holds it');
    await project.start();
    await project.ok(['stop']);
    assert.equal(project.read('run/app.pid'), '');
  });

  test('a deleted PID file, a replaced config or another state directory gives no second one', async (t) => {
    const project = createProject(t, COUNTED);
    await project.start();
    const { pid, pid_file } = await project.status();
    rmSync(pid_file);
    assert.equal((await project.ok(['start'])).stdout, `already running (pid ${pid})\n`);
    assert.ok(isLocked(pid_file));

    project.configure(COUNTED, 'edited');
    renameSync(project.path('edited'), project.path('supervisor.yaml'));
    await until(() => isLocked(project.path('supervisor.yaml')));
    assert.match(
      (await project.ok(['start', '--state-dir', 'elsewhere'])).stdout,
      /already running \(pid \d+, with another state directory\)/,
    );
    await project.expect(1, ['stop', '--state-dir', 'elsewhere']);
    assert.equal(project.lines('starts').length, 1);
  });

  test("a dead supervisor's workers are not started again under another state directory", async (t) => {
    const project = createProject(t, COUNTED);
    await project.start();
    await project.killSupervisor();
    assert.match((await project.expect(1, ['start', '-d', '--state-dir', 'elsewhere'])).stderr, /would run twice/);
    assert.equal(project.lines('starts').length, 1);
  });

  test('two configs cannot share a state directory or a PID file', async (t) => {
    const project = createProject(t, { ...COUNTED, pid_file: 'pid' });
    project.configure({ ...COUNTED, pid_file: 'pid' }, 'other.yaml');
    await project.ok(['start', '-d', '--state-dir', 'state']);
    assert.match(
      (await project.expect(2, ['stop', '-c', 'other.yaml', '--state-dir', 'state'])).stderr,
      /is in use for/,
    );
    assert.match(
      (await project.expect(1, ['start', '-d', '-c', 'other.yaml'])).stderr,
      /locked by the supervisor of another config/,
    );
    assert.equal(project.lines('starts').length, 1);
  });

  test('another user gets no second one, and can neither command it nor read its state', NEEDS_ROOT, async (t) => {
    const project = createProject(t, COUNTED);
    const user = createUser(t, project);
    const state = join(project.base, 'state');
    spawnSync('mkdir', ['-m', '755', state]);
    await project.ok(['start', '-d', '--state-dir', state]);
    assert.match((await project.ok(['start'], user.as)).stdout, /already running \(pid \d+, as another user/);
    assert.equal((await project.ok(['watchdog'], user.as)).stdout, '');
    await project.expect(1, ['status'], user.as);
    assert.match((await project.expect(1, ['stop', '--state-dir', state], user.as)).stderr, /belongs to another user/);
    for (const part of ['private', 'logs'])
      assert.notEqual(spawnSync('ls', [join(state, part)], { uid: user.uid, gid: user.gid }).status, 0);
    assert.equal(project.lines('starts').length, 1);
  });
});
