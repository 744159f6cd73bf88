import assert from 'node:assert/strict';
import { renameSync, rmSync, symlinkSync } from 'node:fs';
import { describe, test } from 'node:test';
import { copyPackage } from '../support/accounts.ts';
import { kill, readProc } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';

const CURRENT = { cwd: 'current' };
const WORKER = '<?php cli_set_process_title("worker " . basename(__DIR__)); echo "up\n"; sleep(1000);';
const READY = { instances: 4, ready: { log: '^up$' }, min_uptime: '100ms' };

function deploy(project, release, code = WORKER) {
  project.write(`releases/${release}/worker.php`, code);
  project.configure({ workers: { a: { script: 'worker.php', ...READY } } }, `releases/${release}/supervisor.yaml`);
  symlinkSync(`releases/${release}`, project.path('next'));
  renameSync(project.path('next'), project.path('current'));
}

const titles = (project, pattern) =>
  project
    .processes()
    .map((pid) => pattern.exec(readProc(pid, 'cmdline'))?.[1])
    .filter(Boolean);
const releasesRunning = (project) =>
  titles(project, /^worker (\w+)/)
    .sort()
    .join(' ');

describe('releases behind a symlink', { concurrency: 3 }, () => {
  test('swap, delete the old release with our package in it, tick, reload: one supervisor, only new code', async (t) => {
    const project = createProject(t, null);
    const options = { ...CURRENT, bin: project.path('current/package/bin/tsup-ervisor.cjs') };
    deploy(project, 'r1');
    copyPackage(project.path('releases/r1/package'));
    await project.start(options);
    const { pid } = await project.status(options);

    deploy(project, 'r2');
    copyPackage(project.path('releases/r2/package'));
    rmSync(project.path('releases/r1'), { recursive: true });
    assert.equal((await project.ok(['watchdog'], options)).stdout, '');
    assert.equal((await project.status(options)).config_changed, true);
    assert.match((await project.ok(['reload'], options)).stdout, /changed +a: release → \S+releases\/r2/);
    assert.equal(releasesRunning(project), 'r2 r2 r2 r2');
    assert.equal(titles(project, /^(tsup-ervisor) /).length, 1);
    const status = await project.status({ cwd: 'releases/r2' });
    assert.deepEqual([status.pid, status.workers[0].release], [pid, project.path('releases/r2')]);
  });

  test('a shell that stood in current through a deploy still finds the supervisor', async (t) => {
    const project = createProject(t, null);
    deploy(project, 'r1');
    await project.start(CURRENT);
    deploy(project, 'r2');
    const stale = { cwd: 'releases/r1', env: { PWD: project.path('current') } };
    await project.ok(['reload'], stale);
    for (const options of [stale, { cwd: 'releases/r1' }])
      assert.match((await project.start(options)).stdout, /^already running \(pid \d+\)/);
    await project.ok(['stop'], stale);
    await project.start(stale);
    assert.equal(releasesRunning(project), 'r2 r2 r2 r2');
  });

  for (const history of ['never', 'once']) {
    test(`a supervisor started in a release, ${history} through current, refuses a deploy and is not doubled`, async (t) => {
      const project = createProject(t, null);
      deploy(project, 'r1');
      if (history === 'once') await project.start(CURRENT).then(() => project.ok(['stop'], CURRENT));
      await project.start({ cwd: 'releases/r1' });
      await project.ok(['reload', '-c', 'current']);
      deploy(project, 'r2');
      for (const command of ['apply', 'reload', 'restart'])
        assert.match((await project.expect(1, [command, '-c', 'current'])).stderr, /does not follow \S+current/);
      assert.equal(releasesRunning(project), 'r1 r1 r1 r1');
      await project.ok(['stop', '-c', 'current']);
      await project.ok(['apply', '-c', 'current']);
      assert.equal(releasesRunning(project), 'r2 r2 r2 r2');
    });
  }

  test('the path of another release neither doubles the supervisor nor passes for a deploy', async (t) => {
    const project = createProject(t, null);
    deploy(project, 'r2');
    deploy(project, 'r1');
    await project.start(CURRENT);
    assert.match((await project.expect(1, ['apply', '-c', 'releases/r2'])).stderr, /another release of this project/);
    await project.ok(['check', '-c', 'releases/r2']);
    deploy(project, 'r2');
    await project.ok(['apply', '-c', 'releases/r2']);
    assert.match((await project.expect(1, ['apply', '-c', 'releases/r1'])).stderr, /does not follow \S+r1/);
    assert.equal(releasesRunning(project), 'r2 r2 r2 r2');
  });

  test('ten quick reloads leave only the last release running', async (t) => {
    const project = createProject(t, null);
    deploy(project, 'r0');
    await project.start(CURRENT);
    const reloads = [];
    for (let release = 1; release <= 10; release += 1) {
      deploy(project, `r${release}`, WORKER.replace('echo', 'usleep(300000); echo'));
      const reload = project.spawn(['reload', '-c', project.path('current/supervisor.yaml')]);
      reloads.push(reload.done);
      await until(() => reload.stdout);
    }
    for (const { code, stderr } of await Promise.all(reloads)) assert.equal(code, 0, stderr);
    assert.equal(releasesRunning(project), 'r10 r10 r10 r10');
  });

  test('a syntax error: the untouched half keeps its pids, and all stay on the old release until a good one', async (t) => {
    const project = createProject(t, null);
    deploy(project, 'r1');
    await project.start(CURRENT);
    const before = await project.pids(CURRENT);
    deploy(project, 'r2', '<?php this is not PHP');
    assert.match((await project.expect(1, ['reload'], CURRENT)).stderr, /exit 255.*\n.*syntax error/);
    assert.deepEqual((await project.pids(CURRENT)).slice(2), before.slice(2));
    assert.equal(releasesRunning(project), 'r1 r1 r1 r1');

    await project.killSupervisor(CURRENT);
    await project.ok(['watchdog'], CURRENT);
    kill(before[3]);
    await until(
      async () =>
        ![null, before[3]].includes((await project.pids(CURRENT))[3]) && releasesRunning(project) === 'r1 r1 r1 r1',
    );
    assert.match((await project.cli(['status'], CURRENT)).stdout, /Rolled back/);

    deploy(project, 'r1');
    assert.match((await project.ok(['reload'], CURRENT)).stdout, /no longer rolled back \(no restart\)/);
    assert.doesNotMatch((await project.cli(['status'], CURRENT)).stdout, /Rolled back/);
    deploy(project, 'r3');
    await project.ok(['reload'], CURRENT);
    assert.equal(releasesRunning(project), 'r3 r3 r3 r3');
  });

  test('with the config outside the release, a path in a command is followed anew at each spawn', async (t) => {
    const project = createProject(t, null);
    project.configure({
      workers: { a: { command: `php ${project.path('current/worker.php')}`, ...READY, instances: 2 } },
    });
    deploy(project, 'r1');
    await project.start();
    deploy(project, 'r2');
    kill((await project.pids())[0], 'SIGTERM');
    await until(() => releasesRunning(project) === 'r1 r2');
    const [recycled] = await project.pids();
    await project.ok(['reload']);
    assert.deepEqual([releasesRunning(project), (await project.pids())[0]], ['r2 r2', recycled]);
  });

  test("without its state file, the next supervisor still knows each worker's release", async (t) => {
    const project = createProject(t, null);
    deploy(project, 'r1');
    await project.start(CURRENT);
    const { state_dir } = await project.status(CURRENT);
    await project.killSupervisor(CURRENT);
    rmSync(`${state_dir}/private/state.json`);
    deploy(project, 'r2');
    await project.ok(['watchdog'], CURRENT);
    await project.ok(['reload'], CURRENT);
    assert.equal(releasesRunning(project), 'r2 r2 r2 r2');
  });
});
