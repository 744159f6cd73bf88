import assert from 'node:assert/strict';
import { renameSync, rmSync } from 'node:fs';
import { describe, test } from 'node:test';
import { NEEDS_ROOT } from '../support/accounts.ts';
import { freePort } from '../support/ports.ts';
import { kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { CURRENT, release } from '../support/releases.ts';
import { until } from '../support/until.ts';

/** Records the code that each run has found, and fails if that is `broken`. */
const reader = (settings = {}) => ({
  command: 'code=$(cat src/code); echo $code >> $TEST_PROJECT/$WORKER_NAME; [ $code != broken ] && exec sleep 1000',
  ready: { after: '100ms' },
  ...settings,
});
const runsOf = (project, name) => project.lines(`../${name}`);
const untilRuns = (project, name, code) => until(() => runsOf(project, name).at(-1) === code);

describe('watch', { concurrency: 3, timeout: 90_000 }, () => {
  test('a burst is one restart, what is ignored is none, and a fix brings back a worker that was given up', async (t) => {
    const once = { command: 'echo ran >> $TEST_PROJECT/migrate', restart: 'never' };
    const project = createProject(
      t,
      {
        log_dir: 'out',
        pid_file: 'own',
        defaults: { ignore: ['*.md', 'data/cache'] },
        workers: {
          migrate: once,
          a: reader({ depends_on: 'migrate', max_restarts: 0, log: { file: 'a.txt' } }),
          stopped: reader(),
          deaf: reader({ watch: false }),
          php: reader({ watch: '*.php' }),
        },
      },
      { 'src/code': 'one', 'old/deep/x': '' },
    );
    await project.ok(['start', '-d', '--watch']);
    await project.ok(['stop', 'stopped']);
    const ignored = 'node_modules/x vendor/x .git/x src/__pycache__/x py/pyvenv.cfg py/lib/x src/.code.swp src/code~';
    for (const file of `${ignored} src/a.md data/cache/x`.split(' ')) project.write(file, '');
    project.write('src/new', 'two');
    renameSync(project.path('src/new'), project.path('src/code'));
    await untilRuns(project, 'a', 'two');
    assert.match(
      await project.log('tsup-ervisor'),
      /a is restarted, as (src\/new, )?src\/code( and src\/new|, src\/new)? changed/,
    );

    rmSync(project.path('old'), { recursive: true });
    for (let count = 0; count < 100; count += 1) project.write(`new/${count}/x.php`, '');
    project.write('src/code', 'broken');
    await until(async () => (await project.worker('a')).state === 'failed');
    await project.expect(1, ['status', 'a']);
    project.write('src/code', 'fixed');
    await untilRuns(project, 'a', 'fixed');
    assert.deepEqual(runsOf(project, 'a'), ['one', 'two', 'broken', 'fixed']);
    assert.deepEqual(runsOf(project, 'php').slice(0, 2), ['one', 'broken']);
    for (const name of ['migrate', 'stopped', 'deaf']) assert.equal(runsOf(project, name).length, 1, name);
    assert.match((await project.expect(1, ['start', '--watch'])).stderr, /already running.*stop it first/);
  });

  test('holds through a reload, a new release, an upgrade and a takeover', async (t) => {
    const project = createProject(t, null);
    const config = { workers: { a: reader({ min_uptime: '100ms' }) } };
    release(project, 'r1', config, { 'src/code': 'r1' });
    await project.ok(['start', '-d', '--watch'], CURRENT);
    release(project, 'r2', { ...config, timezone: 'UTC' }, { 'src/code': 'r2' });
    await project.ok(['reload'], CURRENT);
    rmSync(project.path('releases/r1'), { recursive: true });
    const save = async (code) => {
      project.write('current/src/code', code);
      await untilRuns(project, 'a', code);
    };
    await save('reloaded');
    await project.ok(['restart', '--supervisor'], CURRENT);
    await save('upgraded');
    const { pid } = await until(async () => {
      const status = await project.status(CURRENT);
      return status.workers[0].state === 'running' && status.standby_pid && status;
    });
    kill(pid);
    await save('meanwhile');
    assert.deepEqual(runsOf(project, 'a'), ['r1', 'r2', 'reloaded', 'upgraded', 'meanwhile']);
  });

  test('a server that goes on with its old code is failing until the fix', async (t) => {
    const code = "require('http').createServer().listen(process.env.PORT);";
    const api = { script: 'api.cjs', listen: await freePort(), watch: 'api.cjs' };
    const project = createProject(t, { workers: { api } }, { 'api.cjs': code });
    await project.start();
    project.write('api.cjs', 'syntax error');
    await until(async () => /before the last save/.test((await project.worker('api')).problem));
    project.write('api.cjs', code);
    await until(async () => (await project.cli(['status'])).code === 0);
  });

  test('a saved env file gives its values to the workers that watch it, or asks for a reload', async (t) => {
    const command = 'echo $V >> $TEST_PROJECT/$WORKER_NAME; exec sleep 1000';
    const workers = { a: reader({ command, watch: true }), b: reader({ command }) };
    const config = { defaults: { env_file: '.env', min_uptime: '100ms' }, workers };
    const project = createProject(t, config, { '.env': 'V=one' });
    await project.start();
    project.write('.env', 'V=two');
    await untilRuns(project, 'a', 'two');
    assert.equal((await project.status()).config_changed, true);
    project.write('.env', 'V=one');
    await untilRuns(project, 'a', 'one');
    assert.equal((await project.status()).config_changed, false);

    project.configure({ ...config, timezone: 'UTC' });
    project.write('.env', 'V=three');
    await until(async () => /a needs "reload" for the new values/.test(await project.log('tsup-ervisor')));
    await project.ok(['reload']);
    assert.deepEqual(runsOf(project, 'a'), ['one', 'two', 'one', 'three']);
    assert.deepEqual(runsOf(project, 'b'), ['one', 'three']);
  });

  test('a folder with matches that is moved, and a script outside cwd, are saves', async (t) => {
    const script = (word) => `echo ${word} >> $TEST_PROJECT/$WORKER_NAME; exec sleep 1000`;
    const apart = { script: 'bin/w.sh', cwd: 'src', ready: { after: '100ms' } };
    const project = createProject(
      t,
      { workers: { glob: reader({ watch: 'lib/**/*.php' }), asked: apart, own: { ...apart, watch: true } } },
      { 'src/code': 'one', 'bin/w.sh': script('one'), 'lib/x/deep/a.php': '', 'lib/y/a.txt': '' },
    );
    await project.ok(['start', '-d', '--watch']);
    for (const folder of ['y', 'x']) renameSync(project.path(`lib/${folder}`), project.path(folder));
    await until(() => runsOf(project, 'glob').length === 2);
    assert.match(await project.log('tsup-ervisor'), /glob is restarted, as lib\/x changed/);
    renameSync(project.path('x'), project.path('lib/z'));
    await until(() => runsOf(project, 'glob').length === 3);
    project.write('bin/w.sh', script('two'));
    for (const name of ['asked', 'own']) await untilRuns(project, name, 'two');
  });

  test('a path that is missing, and watch on a one-off, are errors', async (t) => {
    const project = createProject(t, { workers: { a: reader({ watch: 'scr' }) } }, { 'src/code': 'one' });
    assert.match((await project.expect(1, ['start', '-d'])).stderr, /cannot watch .*scr: it does not exist/);
    project.write('scr/x', '');
    await until(async () => runsOf(project, 'a').length === 2 && (await project.cli(['status'])).code === 0);
    project.configure({ workers: { a: reader({ watch: 'src', restart: 'never' }) } });
    assert.match((await project.expect(2, ['check'])).stderr, /never runs a one-off again/);
  });

  test('running out of inotify watches is failing', NEEDS_ROOT, async (t) => {
    const project = createProject(t, { workers: { a: reader({ watch: true }) } }, { 'src/code': 'one' });
    // The limit of a user namespace of our own, which leaves the host's alone.
    const wrap = ['unshare', '-Ur', 'sh', '-c', 'echo 10 > /proc/sys/user/max_inotify_watches && exec "$@"', 'sh'];
    await project.start({ wrap });
    for (let count = 0; count < 20; count += 1) project.write(`more/${count}/x`, '');
    await until(async () => /raise fs.inotify.max_user_watches/.test((await project.worker('a')).problem));
    await project.expect(1, ['status']);
  });
});
