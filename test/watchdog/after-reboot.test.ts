import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { NEEDS_ROOT } from '../support/accounts.ts';
import { isolatedHost } from '../support/cron.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

async function setUp(t) {
  const project = createProject(t, { workers: { a: sleeper() } });
  const host = await isolatedHost(t, project);
  const { as, shell } = host;
  return {
    ...host,
    project,
    install: (args = []) => project.ok(['watchdog', '--install', ...args], as),
    afterReboot: async () => (await project.status(as)).after_reboot,
    async startCron() {
      host.startCron();
      await until(() => shell('cat /run/crond.pid 2>&1 || true') === '1\n');
    },
  };
}

describe('what brings a project back', { concurrency: 3 }, () => {
  test('status and --install say what is missing, until nothing is', NEEDS_ROOT, async (t) => {
    const { project, as, crontab, install, afterReboot, startCron } = await setUp(t);
    const footnote = async () => (await project.ok(['status'], as)).stdout.split('\n\n')[1];
    assert.equal(await afterReboot(), null);
    await project.start(as);
    assert.match(await footnote(), /^Nothing would start this project after a reboot.*--install/);
    assert.equal((await afterReboot()).by, 'nothing');

    assert.match((await install()).stderr, /no cron daemon is running/);
    assert.match(await footnote(), /no cron daemon is running/);
    await startCron();
    assert.equal((await install()).stderr, '');
    assert.equal(await footnote(), undefined);
    assert.deepEqual(await afterReboot(), { by: 'cron', problem: null });

    crontab('-', crontab('-l').replace(process.execPath, '/old/bin/node'));
    assert.match(await footnote(), /\/old\/bin\/node, which is gone/);
    crontab('-r');
    assert.match(await footnote(), /^Nothing would start.*--install/);
  });

  test('status runs crontab only after a crontab has changed', NEEDS_ROOT, async (t) => {
    const { project, as, shell, crontab, afterReboot } = await setUp(t);
    await project.start(as);
    const counting = '#!/bin/sh\necho "$1" >> calls; exec /run/bin/real "$@"\n';
    shell('cd /run/bin; mv crontab real; printf %s "$1" > crontab; chmod +x crontab', counting);
    for (let times = 0; times < 3; times++) await afterReboot();
    crontab('-', '# changed\n');
    await afterReboot();
    assert.deepEqual(project.lines('calls'), ['-l', '-', '-l']);
  });

  test('other crons count, look-alikes do not, and hidepid is minded', NEEDS_ROOT, async (t) => {
    const { shell, install } = await setUp(t);
    const run = (name) => shell('"$1" 1000 >/dev/null 2>&1 & echo $!', `/run/${name}`).trim();
    const said = async () => (await install()).stderr;
    shell('printf "#!/bin/sh\\nsleep 1000\\n" > /run/cron; chmod +x /run/cron; echo 1 > /run/crond.pid');
    run('cron');
    assert.match(await said(), /no cron daemon/);
    for (const name of ['crond', 'fcron']) {
      shell('cp /bin/sleep "/run/$1"', name);
      const pid = run(name);
      assert.equal(await said(), '', name);
      shell('kill -KILL "$1"', pid);
      assert.match(await said(), /no cron daemon/, name);
    }
    shell('mkdir -p "$1"; touch "$1/cron.target"', '/etc/systemd/system/multi-user.target.wants');
    assert.equal(await said(), '');

    shell('rm -r /etc/systemd/system /run/crond.pid; mount -t proc -o hidepid=2 proc /proc');
    assert.match(await said(), /cannot tell/);
    shell('echo "$1" > /run/crond.pid', run('crond'));
    assert.equal(await said(), '');
    shell('echo 30000 > /run/crond.pid');
    assert.match(await said(), /no cron daemon/);
  });

  test('a line written by hand counts if it is for this config', NEEDS_ROOT, async (t) => {
    const { project, user, as, shell, crontab, afterReboot, startCron } = await setUp(t);
    await project.start(as);
    await startCron();
    for (const [command, by] of [
      [`cd ${project.dir} && tsup-ervisor start -d`, 'cron'],
      [`tsup-ervisor start -d -c ${project.base}`, 'nothing'],
      [`tsup-ervisor watchdog -c ${project.dir} >/dev/null 2>&1`, 'cron'],
      [`tsup-ervisor status -c ${project.dir}`, 'nothing'],
    ]) {
      // A day that never comes.
      crontab('-', `0 0 31 2 * ${command}\n`);
      assert.equal((await afterReboot()).by, by, command);
    }
    const line = `0 0 31 2 * ${user.name} tsup-ervisor watchdog -c ${project.dir}`;
    shell('echo "$1" > /etc/cron.d/shop.bak', line);
    assert.equal((await afterReboot()).by, 'nothing');
    shell('mv /etc/cron.d/shop.bak /etc/cron.d/shop');
    assert.equal((await afterReboot()).by, 'cron');
  });

  test("--install and --remove replace 0.1.0's lines, and those that use other state", NEEDS_ROOT, async (t) => {
    const { project, user, as, crontab, install, afterReboot } = await setUp(t);
    await project.start(as);
    const { stdout: line } = await project.ok(['watchdog', '--print'], as);
    symlinkSync(project.dir, join(project.base, 'current'));
    const old = (folder, more = '') =>
      `* * * * * ${process.execPath} ${as.bin} watchdog -c ${project.base}/${folder}/supervisor.yaml${more}\n`;
    for (const [variables, lines] of [
      ['HOME=/tmp\n', old('app')],
      ['TSUP_ERVISOR_STATE_DIR=/tmp/none\n', old('current')],
      ['', old('app', ` --state-dir ${user.home}/earlier`) + old('current')],
    ]) {
      const theirs = variables + old('another');
      crontab('-', theirs + lines);
      assert.match((await afterReboot()).problem, /another state directory/);
      await install();
      assert.equal(crontab('-l'), theirs + line);
      assert.doesNotMatch((await afterReboot()).problem, /another state directory/);
      crontab('-', theirs + lines);
      await project.ok(['watchdog', '--remove'], as);
      assert.equal(crontab('-l'), theirs);
    }
    const { stderr } = await project.expect(1, ['watchdog', '--install', '--state-dir', `${user.home}/other`], as);
    assert.match(stderr, /with another state directory/);
  });

  test("an enabled unit counts, and a user's only with lingering", NEEDS_ROOT, async (t) => {
    const { project, user, as, shell, afterReboot } = await setUp(t);
    await project.start(as);
    const enable = async (folder, ...flags) => {
      const { stdout } = await project.ok(['watchdog', '--systemd', ...flags], as);
      shell('mkdir -p "$1"; printf %s "$2" > "$1/shop.service"', folder, stdout);
    };
    await enable('/etc/systemd/system');
    assert.equal((await afterReboot()).by, 'nothing');
    await enable(`${user.home}/.config/systemd/user/default.target.wants`, '--user');
    assert.match((await afterReboot()).problem, /enable-linger/);
    await enable('/etc/systemd/system/multi-user.target.wants');
    assert.deepEqual(await afterReboot(), { by: 'systemd', problem: null });
  });

  test('nothing is said in the foreground or in a container', NEEDS_ROOT, async (t) => {
    const { project, as, shell, afterReboot } = await setUp(t);
    project.spawn(['start'], as);
    assert.deepEqual(await until(afterReboot), { by: 'foreground', problem: null });
    await project.ok(['stop'], as);
    await project.start(as);
    shell('rmdir /run/systemd/system');
    assert.deepEqual(await afterReboot(), { by: 'container', problem: null });
  });
});
