import assert from 'node:assert/strict';
import { mkdirSync, renameSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { createUser, NEEDS_ROOT } from '../support/accounts.ts';
import { isAlive } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const CONFIG = { workers: { a: sleeper() } };
const IN_DELETED_FOLDER = ['sh', '-c', 'rm -r "$(pwd -P)" && PWD=$0 exec "$@"'];

function withFolders(t, ...folders) {
  const project = createProject(t, null);
  for (const folder of folders) project.configure(CONFIG, `${folder}/supervisor.yaml`);
  return project;
}

describe('which supervisor a command means', { concurrency: 3 }, () => {
  test('a stale PWD that leads to a sibling project is not believed', async (t) => {
    const project = withFolders(t, 'srv/shop', 'srv/blog');
    symlinkSync('srv/shop', project.path('app'));
    await project.start({ cwd: 'app' });
    const shop = await project.status({ cwd: 'app' });
    const stale = { cwd: 'srv/blog', env: { PWD: project.path('app') } };

    await project.start(stale);
    const blog = await project.status(stale);
    assert.equal(blog.config, project.path('srv/blog/supervisor.yaml'));
    await project.ok(['stop'], stale);
    await project.ok(['stop'], stale);
    await project.cli(['stop'], { ...stale, wrap: [...IN_DELETED_FOLDER, project.path('app')] });
    assert.deepEqual([blog.pid, shop.pid, shop.workers[0].pid].map(isAlive), [false, true, true]);
  });

  test('a shell in a release that was deleted still finds the supervisor', async (t) => {
    const project = withFolders(t, 'r1', 'r2');
    symlinkSync('r1', project.path('current'));
    await project.start({ cwd: 'current' });
    const { pid } = await project.status({ cwd: 'current' });
    symlinkSync('r2', project.path('next'));
    renameSync(project.path('next'), project.path('current'));
    await project.ok(['stop'], { cwd: 'r1', wrap: [...IN_DELETED_FOLDER, project.path('current')] });
    assert.ok(!isAlive(pid));
  });

  test("a link to the config in another project's folder does not control this one", async (t) => {
    const project = withFolders(t, 'shared');
    for (const name of ['shop', 'blog']) {
      mkdirSync(project.path(name));
      symlinkSync('../shared/supervisor.yaml', project.path(`${name}/supervisor.yaml`));
    }
    await project.start({ cwd: 'shop' });
    for (const args of [['start', '-d'], ['status'], ['stop'], ['stop', '-c', '.']])
      assert.match((await project.expect(2, args, { cwd: 'blog' })).stderr, /leads to the same file as \S+shop/);
    await project.ok(['stop'], { cwd: 'shop' });
    await project.start({ cwd: 'blog' });
  });

  test('the watchdog does not start what start has refused', async (t) => {
    const project = createProject(t, null);
    for (const name of ['a', 'b']) project.configure({ ...CONFIG, pid_file: '../same.pid' }, `${name}/supervisor.yaml`);
    await project.start({ cwd: 'a' });
    for (const args of [['start', '-d'], ['watchdog']])
      assert.match((await project.expect(1, args, { cwd: 'b' })).stderr, /Give each a pid_file of its own/);
  });

  test('-c FOLDER means the supervisor.yaml in it', async (t) => {
    const project = withFolders(t, 'shop');
    await project.ok(['check', '-c', 'shop']);
    await project.ok(['start', '-d', '-c', 'shop/']);
    const { pid, config } = await project.status({ cwd: 'shop' });
    assert.equal(config, project.path('shop/supervisor.yaml'));
    assert.equal((await project.json(['status', '-c', project.path('shop')])).pid, pid);
    assert.equal((await project.ok(['watchdog', '-c', 'shop'])).stdout, '');
    await project.ok(['stop', '-c', 'shop']);
    assert.ok(!isAlive(pid));

    mkdirSync(project.path('new'));
    assert.match((await project.expect(2, ['status', '-c', 'new'])).stderr, /there is no \S+new\/supervisor\.yaml/);
    await project.ok(['init', '-c', 'new']);
    assert.ok(project.exists('new/supervisor.yaml'));
  });

  for (const owner of ['the same user', 'another user']) {
    test(`a lock of ${owner} on the same inode number of another disk is not ours`, NEEDS_ROOT, async (t) => {
      const project = withFolders(t, 'shop', 'blog');
      const user = owner === 'another user' ? createUser(t, project) : { uid: 0, gid: 0 };
      const mount = 'for disk in shop blog; do mkdir $disk.disk; mount -t tmpfs none $disk.disk; done; echo ok';
      const host = project.spawn([], { wrap: ['unshare', '--mount', 'sh', '-ec', `${mount}; exec sleep 1000`] });
      await until(() => host.stdout);
      const on = (name, { uid, gid, as }) => ({
        bin: as?.bin,
        env: { TSUP_ERVISOR_STATE_DIR: project.path(`${name}.disk`) },
        wrap: ['nsenter', `-t${host.pid}`, '--mount', `--wd=${project.path(name)}`, `-S${uid}`, `-G${gid}`],
      });
      const [shop, blog] = [on('shop', { uid: 0, gid: 0 }), on('blog', user)];
      for (const options of [shop, blog]) await project.start(options);
      const inodeOf = (disk) => statSync(join(`/proc/${host.pid}/root`, project.path(disk), 'private')).ino;
      assert.equal(inodeOf('shop.disk'), inodeOf('blog.disk'));

      const { pid } = await project.status(shop);
      await project.killSupervisor(blog);
      const { stdout, stderr } = await project.ok(['watchdog'], blog);
      assert.match(stdout, /started the supervisor .* adopted 1 process/);
      assert.equal(stderr, '');
      assert.ok(isAlive(pid));
    });
  }
});
