import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { NEEDS_ROOT } from '../support/accounts.ts';
import { kill, readProc } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { releasedCli } from '../support/released.ts';
import { until } from '../support/until.ts';
import { eventsOf, holder, sleeper } from '../support/workers.ts';

const childrenOf = (parent) =>
  readdirSync('/proc').filter((pid) => readProc(pid, 'status').includes(`\nPPid:\t${parent}\n`));

describe('containers and disks', { concurrency: 3 }, () => {
  test('as PID 1 with a read-only project it reaps orphans, and stops gracefully on TERM', NEEDS_ROOT, async (t) => {
    const orphans = 'for i in 1 2 3 4 5; do (sleep 0.05 &); done; sleep 0.5; echo orphaned; exec sleep 1000';
    const project = createProject(t, {
      workers: { a: sleeper({ command: orphans }), crash: { command: 'exit 7', restart: 'never' } },
    });
    const readOnly =
      'mount --bind "$PWD" "$PWD" && mount -o remount,ro,bind "$PWD" && cd "$PWD" && ! touch x 2>/dev/null && exec "$@"';
    const container = project.spawn(['start'], {
      wrap: ['unshare', '--pid', '--fork', '--mount-proc', 'sh', '-c', readOnly, '-'],
    });
    await until(() => container.stdout.includes('| orphaned'));
    assert.match(container.stdout, /started \(pid 1\)/);
    assert.match(container.stdout, /crash\.0 \(pid \d+\) ended: exit 7/);
    const [supervisor] = childrenOf(container.pid);
    await until(() => childrenOf(supervisor).length === 1);
    await project.expect(1, ['status']);
    await project.ok(['status', 'a']);
    kill(Number(supervisor), 'SIGTERM');
    assert.equal((await container.done).code, 0);
  });

  for (const version of ['this', 'the released']) {
    test(`a new container with the same namespace number is told from ${version} version's`, NEEDS_ROOT, async (t) => {
      // Whether the kernel gives the number again depends on what else runs.
      const sameNumber = `const fs = require('fs'), { statSync } = fs;
        fs.statSync = (path, ...rest) => (path === '/proc/self/ns/pid' ? { ino: 7 } : statSync(path, ...rest));`;
      const a = { command: 'echo up; exec sleep 1000' };
      const project = createProject(t, { workers: { a } }, { 'same.cjs': sameNumber });
      const start = async (options) => {
        const container = project.spawn(['start'], {
          ...options,
          env: { NODE_OPTIONS: `--require ${project.path('same.cjs')}` },
          wrap: ['unshare', '--pid', '--fork', '--mount-proc'],
        });
        await until(() => container.stdout.includes('| up') || container.stderr);
        assert.equal(container.stderr, '');
        return container;
      };
      const first = await start(version === 'this' ? {} : releasedCli());
      const { state_dir } = await project.status();
      await until(() => project.read(join(state_dir, 'private/state.json')).includes('"alive"'));
      kill(Number(childrenOf(first.pid)[0]));
      await first.done;
      await start();
      assert.match((await project.exits('a'))[0].detail, /the host or container was restarted/);
    });
  }

  test('when an essential worker ends for good, the rest finish and its code is passed on', async (t) => {
    const main = { command: 'until [ -e quit ]; do sleep 0.05; done; exit 42', restart: 'never', essential: true };
    const project = createProject(t, { workers: { main, other: holder() } }, { finish: '' });
    const supervisor = project.spawn(['start']);
    await until(() => supervisor.stdout.includes('other.0 is ready'));
    project.write('quit', '');
    assert.equal((await supervisor.done).code, 42);
    assert.deepEqual(eventsOf(project, 'other.0'), ['began', 'SIGTERM', 'finished']);
  });

  test('a full disk ends nothing: output is dropped and counted, and logging resumes', NEEDS_ROOT, async (t) => {
    const project = createProject(t, {
      workers: { a: sleeper({ command: 'while :; do seq 300; sleep 0.05; done' }), b: sleeper() },
    });
    const disk = join(project.home, '.local');
    mkdirSync(disk);
    const mounted = project.spawn(['--version'], {
      wrap: [
        'unshare',
        '--mount',
        'sh',
        '-c',
        'mount -t tmpfs -o size=8m none "$1" && echo ok && exec sleep 1000',
        '-',
        disk,
      ],
    });
    await until(() => mounted.stdout);
    const inside = { wrap: ['nsenter', `--target=${mounted.pid}`, '--mount', `--wd=${project.dir}`] };
    const shell = (command) =>
      execFileSync(inside.wrap[0], [...inside.wrap.slice(1), 'sh', '-c', command], {
        cwd: disk,
        encoding: 'utf8',
        maxBuffer: 2 ** 26,
      });
    await project.start(inside);
    const before = await project.status(inside);

    shell(`cat /dev/zero > ${disk}/filler 2>/dev/null; true`);
    await until(async () => (await project.status(inside)).totals.a.dropped_log_bytes > 0);
    assert.match((await project.ok(['status'], inside)).stdout, /Output is being dropped: the disk is full/);
    kill(before.workers[1].pid);
    await until(async () => (await project.status(inside)).workers[1].restarts === 1);
    const during = await until(async () => ((await project.pids(inside)).every(Boolean) ? project.pids(inside) : null));
    await project.killSupervisor(inside);
    await project.ok(['watchdog'], inside);
    assert.deepEqual(await project.pids(inside), during);
    assert.equal(during[0], before.workers[0].pid);

    await until(async () => (await project.status(inside)).workers[0].log_error);
    shell(`rm ${disk}/filler`);
    const log = () => shell(`cat ${before.workers[0].log_file}`);
    await until(() => /dropped \d+ bytes.*\n.* a\.0 \d+\n/.test(log()));
    for (const line of log().split('\n').slice(0, -1)) assert.match(line, /^\d{4}-\S{19} a\.0 (\d+|\[dropped .*\])$/);
  });
});
