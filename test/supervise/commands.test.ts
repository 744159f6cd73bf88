import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { environmentOf, kill, readProc } from '../support/processes.ts';
import { createProject, ROOT } from '../support/project.ts';
import { until } from '../support/until.ts';
import { eventsOf, holder, sleeper } from '../support/workers.ts';

describe('commands', { concurrency: 3 }, () => {
  test('init writes a config that runs, and never overwrites', async (t) => {
    const project = createProject(t, null);
    assert.match((await project.expect(2, ['start'])).stderr, /there is no \S+supervisor\.yaml.*init/);
    await project.ok(['init']);
    await project.ok(['check']);
    await project.start();
    project.write('supervisor.yaml', 'mine');
    await project.expect(1, ['init']);
    assert.equal(project.read('supervisor.yaml'), 'mine');
    await project.ok(['stop']);
  });

  test('help, version and bad usage', async (t) => {
    const project = createProject(t, { workers: { orders: sleeper() } });
    assert.equal(
      (await project.ok(['--version'])).stdout.trim(),
      JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8')).version,
    );
    assert.match((await project.ok(['--help'])).stdout, /Examples:/);
    assert.match((await project.expect(2, ['statsu'])).stderr, /Did you mean status/);
    assert.match((await project.expect(2, ['start', 'order'])).stderr, /Did you mean "orders"/);
    await project.expect(2, ['signal', 'NOPE', 'orders']);
    for (const args of [['status'], ['reload'], ['restart'], ['signal', 'USR1', 'orders']])
      await project.expect(3, args);
    await project.ok(['stop']);
    await until(() => project.processes().length === 0);
  });

  test('workers and instances start and stop by name', async (t) => {
    const project = createProject(t, {
      workers: { a: sleeper({ instances: 2 }), b: sleeper(), manual: sleeper({ autostart: false }) },
    });
    const running = async () =>
      (await project.status()).workers.filter(({ pid }) => pid).map(({ name, instance }) => `${name}.${instance}`);
    await project.ok(['start', 'a']);
    assert.deepEqual(await running(), ['a.0', 'a.1']);
    await project.ok(['stop', 'a.0']);
    await project.ok(['start', 'manual']);
    assert.deepEqual(await running(), ['a.1', 'manual.0']);
    await project.ok(['status']);
    await project.expect(2, ['stop', 'a.2']);
    await project.ok(['stop']);
    await project.start();
    assert.deepEqual(await running(), ['a.0', 'a.1', 'b.0']);
  });

  test('USR1 and USR2 reach only those that ask, and open no inspector', async (t) => {
    const project = createProject(t, { workers: { a: holder({ forward_signals: ['USR1', 'USR2'] }), b: holder() } });
    const supervisor = project.spawn(['start']);
    await until(() => supervisor.stdout.match(/is ready/g)?.length === 2);
    kill(supervisor.pid, 'SIGUSR1');
    await until(() => eventsOf(project, 'a.0').includes('SIGUSR1'));
    await project.ok(['signal', 'usr2', 'b']);
    await until(() => eventsOf(project, 'b.0').includes('SIGUSR2'));
    assert.deepEqual(
      [eventsOf(project, 'a.0'), eventsOf(project, 'b.0')],
      [
        ['began', 'SIGUSR1'],
        ['began', 'SIGUSR2'],
      ],
    );
    assert.equal(supervisor.stderr, '');
  });

  test('names and folders in any script, spaces, long paths and Windows line ends just work', async (t) => {
    const config =
      '\ufeffworkers:\r\n  注文:\r\n    script: мой скрипт.sh\r\n    args: ["a b", "${WORKER_INSTANCE}", $$HOME]\r\n    env: {PIN: 007}\r\n    ready: {log: é}\r\n';
    const files = { 'мой скрипт.sh': 'echo "é $1|$2|$3|$PIN|$WORKER_NAME"; exec sleep 1000' };
    const project = createProject(t, config, files, { folder: `${'long '.repeat(40)}/商店 100%` });
    const stateDir = ['--state-dir', project.path('state')];
    await project.ok([...stateDir, 'start', '-d']);
    assert.match(project.read('state/logs/注文.log'), /^\d{4}-\S+Z 注文\.0 é a b\|0\|\$HOME\|007\|注文\n$/);
    assert.match((await project.ok(['status', ...stateDir])).stdout, /^WORKER {2}STATE.*\n注文\.0 {2}running/);
  });

  test('scripts run by extension or #! line, TypeScript too', async (t) => {
    const files = {
      'a.ts': 'enum Kind { Up = "up" }\nconsole.log(Kind.Up); setInterval(() => {}, 1e3);',
      'b.sh': '#!/bin/bash\n[[ -n $BASH ]] && echo up; sleep 1000',
      c: '#!/usr/bin/env python3\nimport time\nprint("up"); time.sleep(1000)',
    };
    const project = createProject(
      t,
      { workers: Object.fromEntries(Object.keys(files).map((script) => [script[0], holder({ script })])) },
      files,
    );
    await project.start();
    await project.ok(['stop']);
  });

  test("a detached supervisor and its workers hold none of the caller's descriptors", async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    await project.start({
      wrap: ['bash', '-c', 'exec 200>deploy.lock 9>other.lock; flock 200; flock 9; "$@"', '-'],
      env: { NODE_OPTIONS: '--no-warnings' },
    });
    for (const lock of ['deploy.lock', 'other.lock'])
      assert.equal(spawnSync('flock', ['-n', project.path(lock), 'true']).status, 0);
    const { pid } = await project.worker('a');
    // The fourth is the read end of its own output.
    assert.match(spawnSync('ls', ['-v', `/proc/${pid}/fd`], { encoding: 'utf8' }).stdout, /^0\n1\n2\n\d\d\n$/);
    assert.match(readProc(pid, 'status'), /SigBlk:\s+0+\nSigIgn:\s+0+\n/);
    assert.equal(environmentOf(pid).NODE_OPTIONS, '--no-warnings');
  });

  test('status shows CPU and memory', async (t) => {
    const project = createProject(t, {
      workers: { busy: sleeper({ command: 'while :; do :; done' }), idle: sleeper() },
    });
    await project.start();
    const [busy, idle] = await until(async () =>
      (await project.worker('busy')).cpu_percent > 5 ? (await project.status()).workers : null,
    );
    assert.ok(busy.cpu_seconds > 0 && idle.cpu_percent < 5 && idle.memory_bytes > 100_000);
  });

  test("the repository's example runs, and its PHP worker finishes its job", async (t) => {
    const project = createProject(t, null);

    // A copy, so that an example that is running from this checkout is not in the way.
    spawnSync('cp', [
      '-r',
      join(ROOT, 'supervisor.yaml'),
      join(ROOT, 'examples'),
      join(ROOT, 'package.json'),
      project.dir,
    ]);
    await project.start();
    await project.ok(['start', 'invoices']);
    await project.ok(['stop']);
    assert.match(await project.log('invoices'), /asked to stop.*\n.*invoice 1 is done\n$/);
    assert.match(await project.log('orders'), /is paid\n$/);
  });

  test('more workers than the limit on open files allows are refused before any starts', async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ instances: 100, command: 'touch started' }) } });
    const { stderr } = await project.expect(1, ['start', '-d'], {
      wrap: ['sh', '-c', 'ulimit -n 256; exec "$@"', '-'],
    });
    assert.match(stderr, /needs about \d+ open files, but the limit is 256/);
    assert.ok(!project.exists('started'));
  });
});
