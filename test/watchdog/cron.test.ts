import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { NEEDS_ROOT } from '../support/accounts.ts';
import { isolatedHost } from '../support/cron.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

describe("with Debian's cron", { concurrency: true }, () => {
  test(
    'an installed watchdog, and a plain start line, bring a killed supervisor back within the minute',
    NEEDS_ROOT,
    async (t) => {
      const config = { workers: { a: sleeper({ instances: 2 }) } };
      const project = createProject(t, config, {}, { folder: "my 100% 'shop' \\% é" });
      const { user, as, crontab, startCron } = await isolatedHost(t, project, { ownPids: false });
      const { wrap } = as;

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
        await project.killSupervisor(one.options, one.args);
      }
      // Only now: cron overlooks a crontab that changes in the second in which it has read them.
      startCron();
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

  test("the crontab's variables do not make the line undo a stop, or miss a reboot", NEEDS_ROOT, async (t) => {
    const config = { workers: { a: sleeper() } };
    const project = createProject(t, config);
    const { user, as, crontab, startCron, shell } = await isolatedHost(t, project);
    const rebooted = ['-c', project.path('rebooted.yaml')];
    project.configure(config, 'rebooted.yaml');
    const variables = `MAILTO=""\nHOME=${project.dir}\nPATH=/nowhere\nSHELL=/bin/bash\nTSUP_ERVISOR_STATE_DIR=${user.home}/other\n`;
    crontab('-', variables);
    for (const args of [[], rebooted]) {
      await project.ok(['start', '-d', ...args], as);
      await project.ok(['watchdog', '--install', ...args], as);
    }
    await project.ok(['stop'], as);
    shell('kill -TERM "$1"', String((await project.json(['status', ...rebooted], as)).pid));
    await until(async () => (await project.cli(['status', ...rebooted], as)).code === 3);
    crontab('-', crontab('-l').replace(/^\*.*/gm, `$& && echo ran >> ${user.home}/ran`));

    startCron();
    await until(() => project.lines(`${user.home}/ran`).length >= 2, 130_000);
    await project.expect(3, ['status'], as);
    assert.deepEqual((await project.json(['status', ...rebooted], as)).after_reboot, { by: 'cron', problem: null });
  });
});
