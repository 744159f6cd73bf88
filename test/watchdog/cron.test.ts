import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { createUser, NEEDS_ROOT } from '../support/accounts.ts';
import { createProject, ROOT } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

/** A mount namespace with only this test's crontabs. `wrapAs` runs a command in there, and `start` runs Debian's cron. */
async function isolateCron(t, project) {
  // Cron may be only unpacked, so nothing that its package sets up is relied on.
  const setUp = `
    mount -t tmpfs none /var/spool && install -d -m 1777 /var/spool/cron/crontabs && mount -t tmpfs none /run &&
    { ! test -e /etc/cron.d || mount --bind "$1" /etc/cron.d; } &&
    { ! test -e /etc/crontab || mount --bind /dev/null /etc/crontab; } &&
    install -D "$(command -v "$2/crontab" || command -v crontab)" /run/bin/crontab &&
    echo ready && read go && PATH=$PATH:/usr/sbin && exec cron -f`;
  const unpacked = join(ROOT, '.programs/root/usr/bin');
  const empty = join(project.base, 'empty');
  mkdirSync(empty);
  const cron = spawn('unshare', ['--mount', 'sh', '-c', setUp, '-', empty, unpacked], {
    env: project.env,
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  t.after(() => cron.kill());
  await until(() => cron.stdout.read());
  const wrapAs = (user) => [
    'nsenter',
    `--target=${cron.pid}`,
    '--mount',
    `--wd=${project.dir}`,
    `--setuid=${user.uid}`,
    `--setgid=${user.gid}`,
    'env',
    'PATH=/run/bin:/usr/bin:/bin',
  ];
  return { wrapAs, start: () => cron.stdin.end('\n') };
}

describe("with Debian's cron", () => {
  test(
    'an installed watchdog, and a plain start line, bring a killed supervisor back within the minute',
    NEEDS_ROOT,
    async (t) => {
      const config = { workers: { a: sleeper({ instances: 2 }) } };
      const project = createProject(t, config, {}, { folder: "my 100% 'shop' \\% é" });
      const user = createUser(t, project);
      const cron = await isolateCron(t, project);
      const wrap = cron.wrapAs(user);
      const as = { bin: user.as.bin, env: user.as.env, wrap };
      const crontab = (argument, input) =>
        execFileSync(wrap[0], [...wrap.slice(1), 'crontab', argument], { input, encoding: 'latin1' });

      const plain = { ...as, cwd: '/', wrap: wrap.filter((word) => !word.startsWith('--wd')) };
      const plainConfig = ['-c', join(project.base, 'plain/supervisor.yaml')];
      project.configure(config, plainConfig[1]);
      const theirs = `# caf\xe9\nMAILTO=""\n\n* * * * * ${process.execPath} ${as.bin} start ${plainConfig.join(' ')} >> ${user.home}/plain.log\n`;
      crontab('-', theirs);

      const line = (await project.ok(['watchdog', '--print'], as)).stdout;
      await project.ok(['watchdog', '--install'], as);
      assert.match((await project.ok(['watchdog', '--install'], as)).stdout, /already/);
      assert.equal(crontab('-l'), theirs + Buffer.from(line).toString('latin1'));

      const both = [
        { args: [], options: as },
        { args: plainConfig, options: plain },
      ];
      const statusOf = ({ args, options }) => project.json(['status', ...args], options);
      for (const one of both) {
        await project.ok(['start', '-d', ...one.args], one.options);
        one.before = await until(async () => {
          const status = await statusOf(one);
          return status.workers.every(({ state }) => state === 'running') && status;
        });
        process.kill(one.before.pid, 'SIGKILL');
      }
      // Only now: cron overlooks a crontab that changes in the second in which it has read them.
      cron.start();
      try {
        await until(() => project.read(`${user.home}/plain.log`).includes('adopted 2 processes'), 130_000);
        for (const one of both) {
          await until(async () => ![null, one.before.pid].includes((await statusOf(one)).pid), 70_000);
          assert.deepEqual(
            (await statusOf(one)).workers.map(({ pid }) => pid),
            one.before.workers.map(({ pid }) => pid),
          );
        }
        await project.ok(['watchdog', '--remove'], as);
        assert.equal(crontab('-l'), theirs);
      } finally {
        crontab('-r');
        for (const { args, options } of both) await project.cli(['stop', ...args], options);
      }
    },
  );
});
