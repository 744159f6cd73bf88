import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { NEEDS_ROOT } from '../support/accounts.ts';
import { isAlive, kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const CONFIG = { workers: { a: sleeper(), b: sleeper() } };
const NEEDS_FUSE = existsSync('/dev/fuse') ? NEEDS_ROOT : { skip: 'needs /dev/fuse' };

/** Options that run the CLI among mounts of its own, and a shell in there. */
async function withOwnMounts(project) {
  const host = project.spawn([], { wrap: ['unshare', '--mount', 'sh', '-c', 'echo ok; exec sleep 1000'] });
  await until(() => host.stdout);
  const wrap = ['nsenter', `--target=${host.pid}`, '--mount', `--wd=${project.dir}`];
  return { inside: { wrap }, shell: (command) => execFileSync(wrap[0], [...wrap.slice(1), 'sh', '-ec', command]) };
}

describe('a state directory or project that goes away', { concurrency: 3 }, () => {
  for (const [what, entry] of [
    ['state directory', ''],
    ['socket', 'private/control.sock'],
  ]) {
    test(`every command still reaches a supervisor whose ${what} was deleted`, async (t) => {
      const project = createProject(t, CONFIG);
      await project.start();
      await project.ok(['stop', 'b']);
      const before = await project.status();
      const remove = () => rmSync(join(before.state_dir, entry), { recursive: true });
      for (const args of [['status'], ['watchdog'], ['start', '-d'], ['reload'], ['apply']]) {
        remove();
        await project.ok(args);
        assert.equal((await project.status()).pid, before.pid);
      }
      await project.killSupervisor();
      await project.ok(['watchdog']);
      assert.deepEqual(await project.pids(), [before.workers[0].pid, null]);

      remove();
      assert.match((await project.ok(['stop'])).stdout, /stopped all workers and the supervisor/);
      await project.ok(['watchdog']);
      assert.deepEqual(project.processes(), []);
    });
  }

  test('stop finds the workers of a dead supervisor whose state directory was deleted', async (t) => {
    const project = createProject(t, CONFIG);
    await project.start();
    const { state_dir } = await project.status();
    await project.killSupervisor();
    rmSync(state_dir, { recursive: true });
    assert.match((await project.ok(['stop'])).stdout, /stopped all that was left/);
    assert.deepEqual(project.processes(), []);
  });

  for (const isDead of [false, true]) {
    test(`a renamed project keeps its ${isDead ? 'orphaned workers' : 'supervisor'}`, async (t) => {
      const project = createProject(t, null);
      project.configure(CONFIG, 'old/supervisor.yaml');
      const [old, renamed] = [{ cwd: 'old' }, { cwd: 'new' }];
      await project.start(old);
      const pids = await project.pids(old);
      if (isDead) await project.killSupervisor(old);
      renameSync(project.path('old'), project.path('new'));

      project.configure(CONFIG, 'other/supervisor.yaml');
      await project.ok(['stop'], { cwd: 'other' });
      await project.start(renamed);
      // A new supervisor has read the new paths, and replaces the workers.
      if (isDead) await until(() => !pids.some(isAlive));
      else assert.deepEqual(await project.pids(renamed), pids);
      await project.ok(['stop'], renamed);
      assert.deepEqual(project.processes(), []);
      await project.start(renamed);
      assert.equal((await project.status(renamed)).config, project.path('new/supervisor.yaml'));
    });
  }

  test('a stop holds on a disk with no room for even an empty file', NEEDS_ROOT, async (t) => {
    const project = createProject(t, CONFIG);
    const { inside, shell } = await withOwnMounts(project);
    shell(`mount -t tmpfs -o size=4m,nr_inodes=64 none ${project.home}`);
    await project.start(inside);
    const fill = () => shell(`cd ${project.home}; while mktemp -p . >/dev/null 2>&1; do :; done`);
    fill();
    assert.match((await project.expect(1, ['stop', 'b'], inside)).stderr, /could not be recorded.*no space/);
    for (const command of [['reload'], ['scale', 'a', '1']])
      assert.match((await project.expect(1, command, inside)).stderr, /could not be recorded.*no space/);
    fill();
    const { pid, workers } = await project.status(inside);
    await project.ok(['stop'], inside);
    shell(`rm ${project.home}/tmp.*`);
    assert.equal((await project.ok(['watchdog'], inside)).stdout, '');
    assert.deepEqual([pid, workers[0].pid].map(isAlive), [false, false]);
    assert.equal((await project.status(inside)).running, false);
  });

  test('with a state directory that has turned read-only, stop ends all, and says so', NEEDS_ROOT, async (t) => {
    const project = createProject(t, CONFIG);
    const { inside, shell } = await withOwnMounts(project);
    await project.start(inside);
    const { pid, workers, state_dir } = await project.status(inside);
    shell(`mount --bind ${state_dir} ${state_dir}; mount -o remount,bind,ro ${state_dir}`);
    assert.match((await project.expect(1, ['stop'], inside)).stderr, /could not be recorded.*read-only/);
    assert.deepEqual([pid, ...workers.map((worker) => worker.pid)].map(isAlive), [false, false, false]);
  });

  test('a mount that hangs fails what needs it, by name, and nothing else', NEEDS_FUSE, async (t) => {
    const project = createProject(t, null);
    const backoff = { max: '200ms' };
    mkdirSync(project.path('nfs/app'), { recursive: true });
    symlinkSync('nfs/app', project.path('link'));
    project.write('nfs/run.sh', '#!/bin/sh\nexec sleep 1000\n', 0o755);
    project.configure({
      workers: {
        cwd: sleeper({ cwd: 'link', backoff }),
        program: sleeper({ command: 'nfs/run.sh', backoff }),
        logs: sleeper({ command: 'echo hello; exec sleep 1000', log: { file: 'nfs/a.log' } }),
        path: sleeper({ env: { PATH: `${process.env.PATH}:${project.path('nfs')}` } }),
      },
    });
    const { inside, shell } = await withOwnMounts(project);
    await project.start(inside);
    const before = await project.pids(inside);
    // Nobody reads the requests of this FUSE mount.
    const mount = 'exec 3<>/dev/fuse; mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 none nfs; echo ok';
    const server = project.spawn([], { wrap: [...inside.wrap, 'sh', '-ec', `${mount}; exec sleep 1000`] });
    await until(() => server.stdout);
    await new Promise((resolve) => setTimeout(resolve, 1100));

    for (const pid of before) kill(pid);
    const isSplit = async () => {
      const { workers } = await project.status(inside);
      return workers.every(({ pid, failures }, at) => (at < 2 ? failures > 2 : pid && pid !== before[at]));
    };
    await until(isSplit);
    assert.match((await project.cli(['why', 'cwd'], inside)).stdout, /the mount \S+\/nfs does not answer/);
    await project.killSupervisor(inside);
    await project.ok(['watchdog'], inside);
    await until(isSplit);

    shell('umount -lc nfs');
    kill(server.pid);
    await until(async () => (await project.pids(inside)).every(Boolean));
  });
});
