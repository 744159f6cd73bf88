import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { call } from '../../src/control/call.ts';
import { kill } from '../support/processes.ts';
import { createProject, ROOT } from '../support/project.ts';
import { CURRENT, release, releasesOf } from '../support/releases.ts';
import { until } from '../support/until.ts';
import { SHORT_TRIAL } from '../support/workers.ts';

const RECORD =
  'function record($what) { file_put_contents("../../ledger", basename(__DIR__) . " $what\\n", FILE_APPEND); }';
const FILES = {
  'migrate.php': `<?php ${RECORD} record("migrating"); while (file_exists("../../slow")) usleep(20000);
    if (file_exists("bad")) { echo "no such column\\n"; exit(1); } record("migrated"); echo "done\\n";`,
  'app.php': `<?php ${RECORD} record("app"); echo "up\\n"; sleep(1000);`,
  'job.php': '<?php echo basename(__DIR__);',
};
const configWith = (migrate = {}) => ({
  workers: {
    migrate: { command: 'php migrate.php', restart: 'never', ...migrate },
    app: { command: 'php app.php', depends_on: 'migrate', ready: { log: '^up$' }, ...SHORT_TRIAL },
  },
  jobs: { report: { command: 'php job.php' } },
});
const jobRelease = async (project) => (await project.ok(['run', 'report'], CURRENT)).stdout.trim();
const appPid = async (project) => (await project.pids(CURRENT))[1];

async function recycleApp(project) {
  const before = project.lines('ledger').length;
  kill(await appPid(project), 'SIGTERM');
  await until(() => project.lines('ledger').length > before);
  return project.lines('ledger').at(-1);
}

describe('migrations', { concurrency: 3 }, () => {
  for (const [kind, migrate] of Object.entries({
    'by default': {},
    'with ready: {log}': { ready: { log: '^done$' } },
  })) {
    test(`${kind}, dependents move only after it has succeeded, and nothing follows the symlink before`, async (t) => {
      const project = createProject(t, null, { slow: '' });
      release(project, 'r1', configWith(migrate), FILES);
      const start = project.spawn(['start', '-d'], CURRENT);
      await until(async () => (await project.status(CURRENT)).workers[0].uptime_ms > 1500);
      assert.deepEqual(project.lines('ledger'), ['r1 migrating']);
      rmSync(project.path('slow'));
      assert.equal((await start.done).code, 0);

      release(project, 'r2', configWith(migrate), FILES);
      assert.deepEqual([await recycleApp(project), await jobRelease(project)], ['r1 app', 'r1']);
      project.write('slow', '');
      const reload = project.spawn(['reload'], CURRENT);
      await until(() => project.lines('ledger').includes('r2 migrating'));
      assert.deepEqual([await recycleApp(project), await jobRelease(project)], ['r1 app', 'r1']);
      assert.equal((await project.status(CURRENT)).deploy.state, 'migrating');
      rmSync(project.path('slow'));
      assert.equal((await reload.done).code, 0, reload.stderr);
      assert.deepEqual(
        [...project.lines('ledger').slice(-2), await jobRelease(project)],
        ['r2 migrated', 'r2 app', 'r2'],
      );

      const before = project.read('ledger');
      await project.ok(['reload'], CURRENT);
      assert.equal(project.read('ledger'), before, 'with nothing changed it does not run');
    });
  }

  test('a failure changes nothing else, the old migration is not run again, and a retry fails again', async (t) => {
    const project = createProject(t, null);
    release(project, 'r1', configWith(), FILES);
    await project.start(CURRENT);
    const pid = await appPid(project);
    const { workers, jobs } = configWith();
    const more = { ...workers, app: { ...workers.app, instances: 2 }, added: { command: 'touch ../../added' } };
    release(project, 'r2', { workers: more, jobs }, { ...FILES, bad: '' });
    for (const command of ['reload', 'apply'])
      assert.match(
        (await project.expect(1, [command], CURRENT)).stderr,
        /migrate\.0: exit 1 .*\n {2}\| no such column/,
      );
    assert.deepEqual(project.lines('ledger').slice(3), ['r2 migrating', 'r2 migrating']);
    assert.deepEqual([await project.pids(CURRENT), project.exists('added')], [[null, pid], false]);
    assert.match(
      (await project.ok(['status'], CURRENT)).stdout,
      /Rolled back.*\nThe deploy failed at migrate\.0: exit 1/,
    );
    assert.deepEqual([await recycleApp(project), await jobRelease(project)], ['r1 app', 'r1']);
  });

  test('a rollback after it has succeeded does not run the old one, not even after a reboot', async (t) => {
    const project = createProject(t, null);
    release(project, 'r1', configWith(), FILES);
    await project.start(CURRENT);
    release(project, 'r2', configWith(), { ...FILES, 'app.php': '<?php exit(1);' });
    await project.expect(1, ['reload'], CURRENT);
    kill((await project.status(CURRENT)).pid, 'SIGTERM');
    await until(() => project.processes().length === 0);
    await project.ok(['watchdog'], CURRENT);
    await until(() => project.lines('ledger').length === 7);
    assert.deepEqual(project.lines('ledger').slice(3), ['r2 migrating', 'r2 migrated', 'r1 app', 'r1 app']);
  });

  test('restart migrates a release that was never reloaded, and a second reload does not interrupt a migration', async (t) => {
    const project = createProject(t, null);
    release(project, 'r1', configWith(), FILES);
    await project.start(CURRENT);
    release(project, 'r2', configWith(), FILES);
    project.write('slow', '');
    const restart = project.spawn(['restart'], CURRENT);
    await until(() => project.lines('ledger').includes('r2 migrating'));
    release(project, 'r3', configWith(), FILES);
    const reload = project.spawn(['reload'], CURRENT);
    await until(() => reload.stdout.includes('waiting for migrate.0'));
    rmSync(project.path('slow'));
    assert.deepEqual([(await restart.done).code, (await reload.done).code], [0, 0]);
    assert.deepEqual(project.lines('ledger').slice(3), [
      'r2 migrating',
      'r2 migrated',
      'r3 migrating',
      'r3 migrated',
      'r3 app',
    ]);
  });

  test('one that failed at the start holds its dependents back, and apply tries it again', async (t) => {
    const project = createProject(t, null);
    release(project, 'r1', configWith(), { ...FILES, bad: '' });
    assert.match((await project.expect(1, ['apply'], CURRENT)).stderr, /app\.0: waits for migrate/);
    // As for an apply whose request comes only after the failure.
    const socket = join((await project.status(CURRENT)).state_dir, 'private/control.sock');
    const request = { env: project.env, umask: process.umask(), programDir: join(ROOT, 'dist'), hasStarted: true };
    assert.equal((await call(socket, 'apply', request)).troubles.length, 2);
    assert.deepEqual(project.lines('ledger'), ['r1 migrating']);
    rmSync(project.path('releases/r1/bad'));
    assert.equal((await project.json(['apply'], CURRENT)).changed, true);
    assert.deepEqual(await releasesOf(project), ['app.0 r1']);
  });

  test('with the old release deleted, a worker does not get into one that was never migrated', async (t) => {
    const project = createProject(t, null);
    release(project, 'r1', configWith(), FILES);
    await project.start(CURRENT);
    release(project, 'r2', configWith(), FILES);
    rmSync(project.path('releases/r1'), { recursive: true });
    kill(await appPid(project));
    await until(async () => /has not been migrated/.test((await project.cli(['status'], CURRENT)).stdout));
    await project.ok(['reload'], CURRENT);
    assert.deepEqual(project.lines('ledger').slice(3), ['r2 migrating', 'r2 migrated', 'r2 app']);
  });

  async function whileMigrating(t) {
    const project = createProject(t, null);
    release(project, 'r1', configWith(), FILES);
    await project.start(CURRENT);
    project.write('slow', '');
    release(project, 'r2', configWith(), FILES);
    const reload = project.spawn(['reload'], CURRENT);
    await until(() => project.lines('ledger').includes('r2 migrating'));
    return { project, reload, finish: () => rmSync(project.path('slow')) };
  }

  test('one that is renamed in mid-run finishes, and its successor waits for it', async (t) => {
    const { project, finish } = await whileMigrating(t);
    const { migrate, app } = configWith({ stop_timeout: '200ms' }).workers;
    release(project, 'r3', { workers: { schema: migrate, app: { ...app, depends_on: 'schema' } } }, FILES);
    const reload = project.spawn(['reload'], CURRENT);
    await until(() => /waiting for migrate\.0 to exit/.test(reload.stdout));
    finish();
    assert.equal((await reload.done).code, 0, reload.stderr);
    assert.deepEqual(project.lines('ledger').slice(4), ['r2 migrated', 'r3 migrating', 'r3 migrated', 'r3 app']);
  });

  test('a second apply of the same release, from another login, does not run it twice', async (t) => {
    const { project, reload, finish } = await whileMigrating(t);
    const apply = project.spawn(['apply'], { ...CURRENT, env: { SSH_CLIENT: 'other' } });
    await until(() => /migrate/.test(apply.stdout));
    finish();
    assert.deepEqual([(await reload.done).code, (await apply.done).code], [0, 0]);
    assert.deepEqual(project.lines('ledger').slice(3), ['r2 migrating', 'r2 migrated', 'r2 app']);
  });

  test('after one is stopped by name, its dependents still restart, and the next deploy runs it', async (t) => {
    const { project, reload, finish } = await whileMigrating(t);
    await project.ok(['stop', 'migrate'], CURRENT);
    assert.equal((await reload.done).code, 1);
    assert.equal(await recycleApp(project), 'r1 app');
    finish();
    await project.ok(['reload'], CURRENT);
    assert.deepEqual(project.lines('ledger').slice(-3), ['r2 migrating', 'r2 migrated', 'r2 app']);
  });

  test('a release that came while no supervisor was there is not entered before it has succeeded', async (t) => {
    const project = createProject(t, null);
    release(project, 'r1', configWith(), FILES);
    await project.start(CURRENT);
    kill((await project.status(CURRENT)).pid, 'SIGTERM');
    await until(() => project.processes().length === 0);
    release(project, 'r2', configWith(), { ...FILES, bad: '' });
    assert.equal(await jobRelease(project), 'r1');
    await project.ok(['watchdog'], CURRENT);
    await until(async () => (await project.status(CURRENT)).deploy?.state === 'rolled_back');
    await until(async () => (await releasesOf(project)).includes('app.0 r1'));
    assert.equal(await jobRelease(project), 'r1');
    assert.deepEqual(
      project
        .lines('ledger')
        .filter((line) => /migrat/.test(line))
        .slice(2),
      ['r2 migrating'],
    );
  });

  test('max_uptime does not recycle one, and a dry run tells that a failed one would be retried', async (t) => {
    const project = createProject(t, null, { slow: '' });
    release(project, 'r1', configWith({ max_uptime: '1s' }), { ...FILES, bad: '' });
    const start = project.spawn(['start', '-d'], CURRENT);
    await until(async () => (await project.status(CURRENT)).workers[0].uptime_ms > 1500);
    rmSync(project.path('slow'));
    assert.equal((await start.done).code, 1);
    assert.equal((await project.status(CURRENT)).config_changed, false);
    assert.match((await project.ok(['reload', '--dry-run'], CURRENT)).stdout, /^retried +migrate$/m);
    assert.deepEqual(project.lines('ledger'), ['r1 migrating']);
  });

  for (const [kind, settings] of Object.entries({
    'restart: never': { restart: 'never' },
    'ready: exit': { ready: 'exit' },
  })) {
    test(`a one-off with ${kind} that does not autostart runs only when it is named`, async (t) => {
      const project = createProject(t, null);
      const { app } = configWith().workers;
      const refund = { command: 'php migrate.php', autostart: false, ...settings };
      const config = { workers: { refund, app: { ...app, depends_on: [] } } };
      const runs = () => project.lines('ledger').filter((line) => /migrated/.test(line));
      release(project, 'r1', config, FILES);
      await project.start(CURRENT);
      await project.ok(['start', 'refund'], CURRENT);
      await until(() => runs().length === 1);
      release(project, 'r2', config, FILES);
      await project.ok(['reload'], CURRENT);
      kill((await project.status(CURRENT)).pid, 'SIGTERM');
      await until(() => project.processes().length === 0);
      await project.ok(['watchdog'], CURRENT);
      await project.ok(['apply'], CURRENT);
      assert.deepEqual(runs(), ['r1 migrated']);
      await project.ok(['start', 'refund'], CURRENT);
      await until(() => runs().includes('r2 migrated'));
      project.write('releases/r2/bad', '');
      await project.expect(1, ['start', 'refund'], CURRENT);
      await project.expect(1, ['status'], CURRENT);
      await project.ok(['stop', 'refund'], CURRENT);
      await project.ok(['status'], CURRENT);
    });
  }
});
