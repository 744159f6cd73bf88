import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { environmentOf, isAlive, kill, readProc } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const CONFIG = { workers: { a: sleeper() } };

async function assertSilent(project) {
  const { stdout, stderr } = await project.ok(['watchdog', '-c', project.path('supervisor.yaml')], { cwd: '/' });
  assert.equal(stdout + stderr, '');
}

describe('the watchdog', { concurrency: 3 }, () => {
  test('replaces a supervisor that has not answered for 30 s, once', async (t) => {
    const project = createProject(t, CONFIG);
    await project.start();
    const before = await project.status();
    kill(before.pid, 'SIGSTOP');
    const runs = await Promise.all([project.ok(['watchdog']), project.ok(['watchdog'])]);
    assert.match(runs[0].stderr + runs[1].stderr, /has not answered for 30 s/);
    assert.equal((await project.log('tsup-ervisor')).match(/supervisor \S+ started/g).length, 2);
    assert.ok(!isAlive(before.pid));
    assert.deepEqual(await project.pids(), [before.workers[0].pid]);
  });

  test('is silent when all is well, and respects a stop until the next start', async (t) => {
    const project = createProject(t, CONFIG);
    await project.start();
    await assertSilent(project);
    await project.ok(['stop']);
    await assertSilent(project);
    await project.expect(3, ['status']);
    await project.start();
    await project.killSupervisor();
    await project.ok(['watchdog']);
    await project.ok(['status']);
  });

  test("after a reboot's SIGTERM it brings things back, with the environment and umask of the last start", async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ env: { URL: 'db://${SHOP}' } }) } });
    await project.start({ env: { SHOP: 'berlin' }, wrap: ['sh', '-c', 'umask 027; exec "$@"', '-'] });
    kill((await project.status()).pid, 'SIGTERM');
    await until(() => project.processes().length === 0);
    await project.ok(['watchdog'], { env: { FROM_CRON: '1' } });
    const pid = await until(async () => (await project.worker('a')).pid);
    const { SHOP, URL, FROM_CRON } = environmentOf(pid);
    assert.deepEqual([SHOP, URL, FROM_CRON], ['berlin', 'db://berlin', undefined]);
    assert.match(readProc(pid, 'status'), /Umask:\s+0027/);
  });

  test('a stop after SIGTERM is respected too', async (t) => {
    const project = createProject(t, CONFIG);
    await project.start();
    kill((await project.status()).pid, 'SIGTERM');
    await until(() => project.processes().length === 0);
    await project.ok(['stop']);
    await assertSilent(project);
    assert.deepEqual(project.processes(), []);
  });

  test('with a broken file it uses the last good config, and says so', async (t) => {
    const project = createProject(t, CONFIG);
    await project.start();
    const before = await project.pids();
    await project.killSupervisor();
    project.write('supervisor.yaml', 'workers:\n  a:\n    comand: x\n');
    assert.match((await project.ok(['watchdog'])).stderr, /last good config.*\n.*supervisor\.yaml:3/);
    assert.deepEqual(await project.pids(), before);
    assert.equal((await project.status()).config_changed, true);
  });
});
