import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { chmodSync, mkdirSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { createUser, NEEDS_ROOT } from '../support/accounts.ts';
import { environmentOf } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { SHORT_TRIAL, sleeper } from '../support/workers.ts';

const talker = (settings) => ({
  command: 'seq 300; exec sleep 1000',
  ready: { log: '^300$' },
  ...SHORT_TRIAL,
  ...settings,
});
const canRead = ({ uid, gid }, path) => spawnSync('cat', [path], { uid, gid }).status === 0;

describe('a worker with another user', { concurrency: 3 }, () => {
  test("gets only a base of root's variables and those that it names, as do its checks", NEEDS_ROOT, async (t) => {
    const check = 'test "$FOR_CHECK$(printenv ROOTS)" = yes';
    const workers = {
      plain: sleeper({ user: 'nobody', env: { OWN: '${ROOTS}' }, ready: { command: check, timeout: '10s' } }),
      shell: sleeper({ user: 'nobody', command: 'sleep "$((_NAP + 1))"' }),
      all: sleeper({ user: 'nobody', inherit_env: true }),
      root: sleeper({ user: 'root' }),
    };
    const project = createProject(t, { workers });
    await project.start({ env: { ROOTS: 'private', FOR_CHECK: 'yes', _NAP: '1000', TZ: 'UTC' } });
    const [plain, shell, all, root] = (await project.pids()).map(environmentOf);
    assert.equal(
      Object.keys(plain).sort().join(' '),
      'HOME LANG LOGNAME OWN PATH PWD PYTHONUNBUFFERED TSUP_ERVISOR_RUN TZ USER WORKER_INSTANCE WORKER_NAME',
    );
    assert.deepEqual([shell._NAP, shell.ROOTS, all.ROOTS, root.ROOTS], ['1000', undefined, 'private', 'private']);
  });

  test('opens no folder or file that root has closed', NEEDS_ROOT, async (t) => {
    const worker = talker({ user: 'nobody', inherit_env: true, cwd: '/', log: { file: 'closed.txt' } });
    const project = createProject(t, { log_dir: '.', workers: { a: worker } });
    project.write('closed.txt', 'private\n', 0o600);
    chmodSync(project.dir, 0o750);
    await project.start();
    assert.deepEqual([statSync(project.dir).mode & 0o777, statSync(project.path('closed.txt')).uid], [0o750, 0]);
  });

  test("can read its own log, rotated too, and no other's", NEEDS_ROOT, async (t) => {
    const project = createProject(t, null);
    const [one, other] = [createUser(t, project), createUser(t, project)];
    const workers = {
      own: talker({ user: one.name, log: { max_size: '5KB' } }),
      others: talker({ user: other.name }),
      roots: talker(),
      shared: talker({ user: one.name, log: { file: 'shared.log' } }),
      sharing: talker({ user: other.name, log: { file: 'shared.log' } }),
    };
    project.configure({ workers });
    await project.start({ wrap: ['sh', '-c', 'umask 077; exec "$@"', '-'] });
    const status = await project.status();
    const [own, ...rest] = status.workers.map(({ log_file }) => log_file);
    assert.ok(own.startsWith(status.state_dir) && canRead(one, own) && canRead(one, `${own}.1`));
    for (const path of [...rest, status.log_file, join(status.state_dir, 'private/setup.json')])
      assert.ok(!canRead(one, path), path);
    assert.ok(!canRead({ uid: other.uid, gid: one.gid }, own));

    project.configure({ workers: { ...workers, own: talker() } });
    await project.ok(['reload']);
    assert.ok(!canRead(one, own));
  });

  test("has its log in /var/log where root's home is closed, and leaves that closed", NEEDS_ROOT, async (t) => {
    const project = createProject(t, null);
    project.configure({ workers: { a: talker({ user: 'nobody' }) } });
    chmodSync(project.home, 0o700);
    mkdirSync(project.path('var-log'));
    await project.start({
      wrap: ['unshare', '--mount', 'sh', '-c', 'mount --bind var-log /var/log && exec "$@"', '-'],
    });
    const { log_file } = await project.worker('a');
    assert.match(log_file, /^\/var\/log\/tsup-ervisor\/app-[\w-]+\/a\.log$/);
    assert.ok(canRead({ uid: 65534, gid: 65534 }, log_file.replace('/var/log', project.path('var-log'))));
    assert.equal(statSync(project.home).mode & 0o777, 0o700);
  });

  test("is not given a file in root's folder by way of its own symlink", NEEDS_ROOT, async (t) => {
    const project = createProject(t, null);
    const user = createUser(t, project);
    project.configure({ workers: { a: talker({ user: user.name, log: { file: 'logs/a.log' } }) } });
    symlinkSync(project.home, project.path('logs'));
    await project.start();
    assert.equal(statSync(join(project.home, 'a.log')).uid, 0);
  });
});
