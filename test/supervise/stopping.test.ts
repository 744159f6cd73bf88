import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { isAlive, kill, readProc } from '../support/processes.ts';
import { BIN, createProject, fixture } from '../support/project.ts';
import { until } from '../support/until.ts';
import { eventsOf, holder, sleeper } from '../support/workers.ts';

const HOLDER = `${process.execPath} ${fixture('holder.cjs')}`;

describe('stopping', { concurrency: 3 }, () => {
  test('on TERM, workers in every language finish their job, and then the supervisor exits 0', async (t) => {
    const languages = ['cjs', 'php', 'py', 'sh'];
    const workers = Object.fromEntries(languages.map((name) => [name, holder({ script: fixture(`holder.${name}`) })]));
    const project = createProject(t, { workers });
    const supervisor = project.spawn(['start']);
    await until(() => supervisor.stdout.match(/is ready/g)?.length === 4);
    assert.match(supervisor.stdout, /^WORKER +STATE/);
    assert.match(supervisor.stdout, /py\.0 +\| up/);

    kill(supervisor.pid, 'SIGTERM');
    await until(() => project.read('ledger').match(/SIGTERM/g)?.length === 4);
    assert.deepEqual(
      (await project.status()).workers.map(({ state }) => state),
      Array(4).fill('stopping'),
    );
    project.write('finish', '');
    assert.equal((await supervisor.done).code, 0);
    for (const name of languages) assert.deepEqual(eventsOf(project, `${name}.0`), ['began', 'SIGTERM', 'finished']);
    assert.deepEqual(project.processes(), []);
  });

  test('Ctrl-C reaches a worker once, through the supervisor', async (t) => {
    const project = createProject(t, { workers: { a: holder() } });
    const supervisor = project.spawn(['start'], { detached: true });
    await until(() => supervisor.stdout.includes('is ready'));
    // A terminal signals the whole process group, and npm would pass it on once more.
    process.kill(-supervisor.pid, 'SIGINT');
    kill(supervisor.pid, 'SIGINT');
    await until(() => eventsOf(project, 'a.0').length > 1);
    project.write('finish', '');
    assert.equal((await supervisor.done).code, 0);
    assert.deepEqual(eventsOf(project, 'a.0'), ['began', 'SIGTERM', 'finished']);
  });

  test('a second Ctrl-C, over a second later, kills', async (t) => {
    const project = createProject(t, { workers: { a: holder() } });
    const supervisor = project.spawn(['start']);
    await until(() => supervisor.stdout.includes('is ready'));
    kill(supervisor.pid, 'SIGINT');
    await until(async () => (await project.worker('a')).stopping_ms > 1100);
    kill(supervisor.pid, 'SIGINT');
    assert.equal((await supervisor.done).code, 1);
    assert.equal((await project.exits('a'))[0].reason, 'killed');
  });

  test('when its terminal goes away, it stops gracefully', async (t) => {
    const project = createProject(t, { workers: { a: holder() } }, { finish: '' });
    const script =
      'import pty, sys, os, time\npid, fd = pty.fork()\nif pid == 0: os.execv(sys.argv[1], sys.argv[1:])\nseen = b""\nwhile b"is ready" not in seen: seen += os.read(fd, 999)\nos.close(fd)\nsys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))';
    await project.ok(['start'], { wrap: ['python3', '-c', script] });
    assert.deepEqual(eventsOf(project, 'a.0'), ['began', 'SIGTERM', 'finished']);
  });

  test('a worker that ignores the signal is named and killed at stop_timeout, and stop exits 1', async (t) => {
    const project = createProject(t, { workers: { deaf: holder({ stop_timeout: '2s' }), fine: sleeper() } });
    await project.start();
    const { stdout, stderr } = await project.expect(1, ['stop']);
    assert.match(stdout, /waiting for deaf\.0 \(finishing for/);
    assert.match(stderr, /deaf\.0: killed by the supervisor/);
    assert.doesNotMatch(stderr, /fine/);
    const [exit] = await project.exits('deaf');
    assert.deepEqual([exit.reason, exit.signal], ['killed', 'SIGKILL']);
    assert.ok(exit.uptime_ms >= 2000);
    assert.deepEqual(project.processes(), []);
  });

  test('--force kills at once', async (t) => {
    const project = createProject(t, { workers: { a: holder({ stop_timeout: 'never' }) } });
    await project.start();
    await project.ok(['stop', '--force']);
    assert.deepEqual(project.processes(), []);
  });

  const wrappers = {
    'sh -c': `true && ${HOLDER}; true`,
    'npm start': 'npm start',
    'a script': 'sh start.sh',
    'a variable': `A=1 ${HOLDER} $HOME`,
    timeout: `timeout 999 ${HOLDER}`,
  };
  for (const [name, command] of Object.entries(wrappers)) {
    for (const signal of ['SIGTERM', 'SIGINT']) {
      test(`a worker under ${name} hears ${signal}, and is waited for`, async (t) => {
        const files = {
          'package.json': JSON.stringify({ scripts: { start: HOLDER } }),
          'start.sh': `${HOLDER}\necho done\n`,
          '.npmrc': 'update-notifier=false',
        };
        const project = createProject(
          t,
          { workers: { a: { command, stop_signal: signal, ready: { log: '^up$' } } } },
          files,
        );
        await project.start();
        const stop = project.spawn(['stop']);
        await until(() => stop.stdout.includes('waiting for') && eventsOf(project, 'a.0').includes(signal));
        project.write('finish', '');
        assert.equal((await stop.done).code, 0);
        assert.deepEqual(eventsOf(project, 'a.0'), ['began', signal, 'finished']);
        assert.deepEqual(project.processes(), []);
      });
    }
  }

  test('a helper that a finishing job waits for is left alone', async (t) => {
    const script = `trap 'echo heard > heard' TERM\nsh -c 'echo up; until [ -e finish ]; do sleep 0.05; done' &\nhelper=$!\nwait $helper; wait $helper\necho $? > helper-code\n`;
    const project = createProject(t, { workers: { a: holder({ script: 'job.sh' }) } }, { 'job.sh': script });
    await project.start();
    const stop = project.spawn(['stop']);
    await until(() => project.exists('heard') && stop.stdout.includes('waiting for'));
    project.write('finish', '');
    await stop.done;
    assert.equal(project.read('helper-code'), '0\n');
  });

  const LITTER = `sleep 1001 &
setsid sleep 1002 &
(setsid env -i sleep 1003 </dev/null >/dev/null 2>&1 &)
php -r 'if (pcntl_fork()) exit; posix_setsid(); if (pcntl_fork()) exit; cli_set_process_title("sleep 1004 " . str_repeat(" ", 9000)); fclose(STDOUT); fclose(STDERR); sleep(1004);'
(trap '' TERM; exec sleep 1005) &
exec sleep 1000`;
  const litterOf = (project) => project.processes().filter((pid) => /^sleep.100[1-5]/.test(readProc(pid, 'cmdline')));

  test('after a crash or a stop no child, setsid child or double fork is left', async (t) => {
    const project = createProject(
      t,
      { workers: { a: { script: 'litter.sh', stop_timeout: '500ms', ready: { after: '50ms' } } } },
      { 'litter.sh': LITTER },
    );
    await project.start();
    await until(() => litterOf(project).length === 5);
    const [first, { pid }] = [litterOf(project), await project.worker('a')];
    kill(pid);
    await until(async () => ![pid, null].includes((await project.worker('a')).pid));
    assert.deepEqual(first.filter(isAlive), [], 'the tree is cleared before the restart');

    await until(() => litterOf(project).length === 5);
    await project.expect(1, ['stop']);
    assert.deepEqual(project.processes(), []);
  });

  test('leave_children leaves them', async (t) => {
    const project = createProject(t, {
      workers: { a: sleeper({ command: 'sleep 1001 & exec sleep 1000', leave_children: true }) },
    });
    await project.start();
    await until(() => litterOf(project).length === 1);
    await project.ok(['stop']);
    assert.deepEqual(project.processes(), litterOf(project));
    assert.equal(litterOf(project).length, 1);
  });

  test('a stopped process is continued, so that it can finish', async (t) => {
    const project = createProject(t, { workers: { a: holder() } }, { finish: '' });
    await project.start();
    kill((await project.worker('a')).pid, 'SIGSTOP');
    await project.ok(['stop']);
    assert.deepEqual(eventsOf(project, 'a.0'), ['began', 'SIGTERM', 'finished']);
  });

  test('a worker can stop its own supervisor', async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ command: [process.execPath, BIN, 'stop'] }) } });
    await project.ok(['start']);
    assert.deepEqual(project.processes(), []);
  });
});
