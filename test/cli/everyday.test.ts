import assert from 'node:assert/strict';
import { chmodSync, chownSync, lstatSync, mkdirSync, renameSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { describe, test } from 'node:test';
import { NEEDS_ROOT } from '../support/accounts.ts';
import { kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { releasedCli } from '../support/released.ts';
import { until } from '../support/until.ts';

const IDLE = { command: 'sleep 600', ready: { after: '10ms' }, min_uptime: '0s' };

describe('everyday commands', { concurrency: 2 }, () => {
  test('the config is found from below, by either name, and by its variable', async (t) => {
    const env = { command: 'echo "$TSUP_ERVISOR_CONFIG"' };
    const project = createProject(t, null, { 'a/b/Procfile': '' });
    assert.match((await project.expect(2, ['check'], { cwd: 'a/b' })).stderr, /import Procfile > supervisor.yaml/);
    project.configure({ workers: { outer: IDLE }, jobs: { env } }, 'supervisor.yml');
    await project.start({ cwd: 'a/b', env: { TSUP_ERVISOR_CONFIG: '../..' } });
    assert.equal((await project.ok(['run', 'env'], { cwd: 'a' })).stdout, `${project.path('supervisor.yml')}\n`);

    const pids = await project.pids();
    renameSync(project.path('supervisor.yml'), project.path('supervisor.yaml'));
    assert.match((await project.start()).stdout, /already running/);
    project.write('supervisor.yml', '');
    assert.match((await project.expect(2, ['status'], { cwd: 'a' })).stderr, /has both/);
    rmSync(project.path('supervisor.yml'));

    assert.match((await project.ok(['init'], { cwd: 'a' })).stderr, /no longer mean/);
    project.configure({ workers: { inner: IDLE } }, 'a/supervisor.yaml');
    await project.start({ cwd: 'a/b' });
    rmSync(project.path('a/supervisor.yaml'));
    await project.ok(['stop'], { cwd: 'a/b' });
    assert.deepEqual(await project.pids(), pids, 'the stop was for the project whose config is gone');
  });

  test("a stranger's config in a folder above is used only by name", NEEDS_ROOT, async (t) => {
    const project = createProject(t, { workers: { w: IDLE } }, { 'a/file': '' });
    chownSync(project.path('supervisor.yaml'), 4242, 4242);
    assert.match((await project.expect(2, ['check'], { cwd: 'a' })).stderr, /another user \(uid 4242\)/);
    await project.ok(['check'], { cwd: 'a', env: { SUDO_UID: '4242' } });
    await project.ok(['check', '-c', '..'], { cwd: 'a' });
    await project.ok(['check']);
  });

  test('list tells the health of each project, and is not held by a frozen one', async (t) => {
    const project = createProject(t, null);
    for (const name of ['r1', 'frozen', 'gone', 'dead'])
      project.configure({ workers: { w: IDLE } }, `${name}/supervisor.yaml`);
    mkdirSync(project.path('r1/sub'));
    symlinkSync('r1', project.path('current'));
    await Promise.all(['current/sub', 'frozen', 'gone', 'dead'].map((cwd) => project.start({ cwd })));
    await project.ok(['stop'], { cwd: 'gone' });
    rmSync(project.path('gone'), { recursive: true });
    await project.ok(['list']);

    await project.killSupervisor({ cwd: 'dead' });
    kill((await project.status({ cwd: 'frozen' })).pid, 'SIGSTOP');
    const { projects } = JSON.parse((await project.expect(1, ['list', '--json'])).stdout);
    assert.deepEqual(
      projects.map(({ name, state }) => `${name} ${state}`),
      ['app running', 'dead down', 'frozen unresponsive', 'gone deleted'],
    );
    assert.equal(projects[0].config, project.path('current/supervisor.yaml'));

    const { state_dir } = projects[0];
    const earlier = `${dirname(state_dir)}/${basename(state_dir).replace(/^app-/, 'current-')}`;
    await project.ok(['stop'], { cwd: 'current' });
    renameSync(state_dir, earlier);
    assert.equal((await project.status({ cwd: 'current' })).state_dir, earlier);
  });

  test('patterns pass over what a command does not fit, and crashes are counted apart', async (t) => {
    const worker = { ...IDLE, command: ['sh', '-c', 'exec sleep 600', '${DB}'], env_file: '.env' };
    const once = { command: 'echo >> ran', restart: 'never', ready: 'exit' };
    const config = { workers: { 'shop:a': worker, 'shop:b': IDLE, once }, jobs: { job: { command: 'true' } } };
    const project = createProject(t, config, { '.env': 'DB=db.internal\n' });
    await project.start();
    await project.ok(['stop', 'shop:b']);
    assert.equal((await project.ok(['restart', 'all'])).stdout.trimEnd().split('\n').at(-1), 'restarted shop:a');
    await project.ok(['start', 'all']);
    assert.equal(project.lines('ran').length, 1);

    kill((await project.worker('shop:a')).pid);
    await until(async () => (await project.worker('shop:a')).restarts === 2);
    assert.match((await project.cli(['status', 'shop:*'])).stdout, /RESTARTS +CRASHES.*\nshop:a.0 .* 2 +1 /);
    assert.deepEqual(Object.keys(await project.json(['why', 'shop:*'])), ['shop:a', 'shop:b']);
    const { command, variables } = (await project.json(['show', '*:a']))['shop:a'];
    assert.deepEqual([command, variables], [['sh', '-c', 'exec sleep 600', '***'], ['DB']]);

    assert.equal((await project.ok(['scale', 'shop:*', '1'])).stdout.match(/has 1 instance/g)?.length, 2);
    assert.match((await project.ok(['stop', 'all'])).stdout, /supervisor is still running/);
    assert.deepEqual(await project.pids(), [null, null, null]);
    assert.match((await project.expect(2, ['describe', 'x'])).stderr, /"show NAME"/);
  });

  test('stop all lets a run finish, and start and apply name what stays stopped', async (t) => {
    const command = 'touch began; until test -e go; do sleep 0.05; done; touch ended';
    const project = createProject(t, { workers: { a: IDLE }, jobs: { job: { command, schedule: '0 0 1 1 *' } } });
    await project.start();
    const run = project.cli(['run', 'job']);
    await until(() => project.exists('began'));
    const stop = project.ok(['stop', 'all']);
    await until(async () => (await project.worker('a')).state === 'stopped');
    project.write('go', '');
    await Promise.all([run, stop]);
    assert.ok(project.exists('ended'));
    assert.match((await project.start()).stdout, /left stopped: a, job/);
    assert.match((await project.ok(['apply'])).stderr, /left stopped: a, job/);
  });

  test('add starts a worker, or leaves all as it was', async (t) => {
    const project = createProject(t, null, { 'sub/app.js': 'setInterval(() => {}, 1000)' });
    const failing = ['add', 'bad', '--', 'sh', '-c', 'echo oops; exit 3'];
    assert.match((await project.expect(1, failing)).stderr, /oops.*taken out again/s);
    assert.deepEqual([project.exists('supervisor.yaml'), project.processes()], [false, []]);

    project.write('real.yaml', '\ufeff# mine\r\n');
    chmodSync(project.path('real.yaml'), 0o640);
    symlinkSync('real.yaml', project.path('supervisor.yaml'));
    await project.ok(['add', 'app', '--min-uptime', '0s', '--', 'app.js'], { cwd: 'sub' });
    const [text, pids] = [project.read('real.yaml'), await project.pids()];
    assert.match(text, /^\ufeff# mine\r\nworkers:\r\n {2}app:\r\n {4}script: sub\/app.js\r\n {4}cwd: sub\r\n/);
    assert.equal(statSync(project.path('real.yaml')).mode & 0o777, 0o640);
    assert.ok(lstatSync(project.path('supervisor.yaml')).isSymbolicLink());

    await project.expect(1, failing);
    await project.expect(2, ['add', 'typo', '--', 'no-such-program']);
    assert.equal(project.read('real.yaml'), text);
    await project.ok(['status']);
    await Promise.all(['a', 'b'].map((name) => project.ok(['add', name, '--schedule', '@yearly', '--', 'true'])));
    assert.equal((await project.status()).jobs.length, 2);
    await project.ok(['add', 'c', '--job', '--no-apply', '--', 'true']);
    assert.match((await project.expect(1, ['add', 'd', '--', 'true'])).stderr, /other changes \(c added\)/);
    assert.deepEqual(await project.pids(), pids);
  });

  test('run passes arguments to one run, and logs finds its lines', async (t) => {
    const project = createProject(t, { jobs: { say: { command: 'printf "<%s>\\n" $WORKER_NAME' } } });
    assert.equal((await project.ok(['run', 'say', '--', '$(id)', '-c'])).stdout, '<say>\n<$(id)>\n<-c>\n');
    await project.start();
    assert.equal((await project.ok(['run', 'say', '--', 'a b'])).stdout, '<say>\n<a b>\n');
    assert.equal((await project.ok(['run', 'say'])).stdout, '<say>\n');
    const { time, ...line } = await project.json(['logs', 's*', '--grep', '<[^S]', '-i', '-n', '1']);
    assert.deepEqual(line, { name: 'say', instance: 0, message: '<a b>' });
    assert.ok(Date.parse(time) <= Date.now());
  });

  test('a supervisor of 0.1.0 refuses a run with arguments', async (t) => {
    const project = createProject(t, { jobs: { job: { command: 'touch ran' } } });
    await project.start(releasedCli());
    assert.match((await project.expect(1, ['run', 'job', '--', '--dry-run'])).stderr, /restart --supervisor/);
    assert.ok(!project.exists('ran'));
  });

  test('start --raw keeps the streams bare and apart, also after an upgrade', async (t) => {
    const command = `echo '{"a":1}'; echo oops >&2; exec sleep 600`;
    const project = createProject(t, { workers: { w: { ...IDLE, command } } });
    const run = project.spawn(['start', '--raw']);
    await until(() => run.stderr.includes('is ready'));
    await project.ok(['restart', '--supervisor']);
    await project.ok(['restart']);
    await project.ok(['stop']);
    await run.done;
    assert.equal(run.stdout, '{"a":1}\n{"a":1}\n');
    assert.equal(run.stderr.match(/^oops$/gm)?.length, 2);
  });
});
