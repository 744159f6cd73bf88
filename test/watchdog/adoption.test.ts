import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { environmentOf, isAlive, kill, readProc } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { eventsOf, holder, sleeper } from '../support/workers.ts';

describe('adoption', { concurrency: 3 }, () => {
  test('the next supervisor has the same pids, counters and wishes, and every line of output', async (t) => {
    const counter = 'i=0; until [ -e finish ]; do i=$((i+1)); echo $i; echo $i > count; sleep 0.01; done';
    const project = createProject(t, {
      workers: {
        a: sleeper({ instances: 2 }),
        paused: sleeper(),
        counter: sleeper({ command: counter, restart: 'never' }),
      },
    });
    await project.start();
    await project.ok(['stop', 'paused']);
    kill((await project.worker('a')).pid);
    await until(
      async () => (await project.worker('a')).restarts === 1 && (await project.worker('a')).state === 'running',
    );
    const before = await project.pids();
    await project.killSupervisor();

    const { stdout } = await project.expect(3, ['status']);
    assert.match(stdout, /has left 3 processes unsupervised/);
    assert.deepEqual(await project.pids(), before);
    assert.match((await project.ok(['watchdog'])).stdout, /adopted 3 processes/);
    assert.deepEqual(await project.pids(), before);
    assert.equal((await project.worker('a')).restarts, 1);

    project.write('finish', '');
    await until(async () => (await project.worker('counter')).pid === null);
    const logged = (await project.log('counter'))
      .trim()
      .split('\n')
      .map((line) => Number(line.split(' ')[2]));
    assert.deepEqual(
      [...new Set(logged)],
      Array.from({ length: Number(project.read('count')) }, (_, index) => index + 1),
    );

    kill(before[1]);
    await until(async () => ![null, before[1]].includes((await project.worker('a.1')).pid));
    // Before Linux 6.15 it depends on how soon init collects it.
    assert.match((await project.worker('a.1')).last_exit.reason, /^(signal|unknown)$/);
  });

  test('an adopted worker keeps its memory limit', async (t) => {
    const project = createProject(t, { workers: { a: holder({ memory_limit: '120MB' }) } });
    await project.start();
    await project.killSupervisor();
    await project.ok(['watchdog']);
    project.write('grow', '');
    await until(() => eventsOf(project, 'a.0').includes('SIGTERM'));
  });

  test('a stop in progress goes on, without a second signal', async (t) => {
    const project = createProject(t, { workers: { a: holder() } });
    await project.start();
    const stop = project.spawn(['stop']);
    await until(() => stop.stdout.includes('waiting for'));
    kill(stop.pid);
    await project.killSupervisor();
    await project.ok(['watchdog']);
    assert.equal((await project.worker('a')).state, 'stopping');
    project.write('finish', '');
    await until(() => project.processes().length === 0);
    assert.deepEqual(eventsOf(project, 'a.0'), ['began', 'SIGTERM', 'finished']);
  });

  test('stop outlasts the death of the supervisor, and keeps the deadline', async (t) => {
    const project = createProject(t, { workers: { a: holder({ stop_timeout: '4s' }) } });
    await project.start();
    const stop = project.spawn(['stop']);
    await until(() => stop.stdout.includes('waiting for'));
    await project.killSupervisor();
    assert.equal((await stop.done).code, 1);
    assert.deepEqual(project.processes(), []);
  });

  test('with a dead supervisor, stop ends one survivor or all, even if the file is broken', async (t) => {
    const project = createProject(t, { workers: { a: holder(), b: holder() } }, { finish: '' });
    await project.start();
    const [a, b] = await project.pids();
    await project.killSupervisor();
    project.write('supervisor.yaml', 'broken: [');
    await project.ok(['stop', 'a']);
    assert.deepEqual([isAlive(a), isAlive(b)], [false, true]);
    await until(() => project.processes().length === 1);
    await project.ok(['stop']);
    assert.deepEqual(project.processes(), []);
    assert.deepEqual(eventsOf(project, 'b.0'), ['began', 'SIGTERM', 'finished']);
  });

  test('what a worker left behind when it died in the outage is cleared before its restart', async (t) => {
    const project = createProject(t, {
      workers: { a: sleeper({ command: '(setsid env -i sleep 1001 >/dev/null 2>&1 &); exec sleep 1000' }) },
    });
    await project.start();
    const { pid } = await project.worker('a');
    const orphan = await until(() =>
      project.processes().find((one) => readProc(one, 'cmdline').startsWith('sleep\x001001')),
    );
    await project.killSupervisor();
    kill(pid);
    await project.ok(['watchdog']);
    await until(async () => ![null, pid].includes((await project.worker('a')).pid));
    assert.ok(!isAlive(orphan));
  });

  const damages = {
    'a truncated state file': (dir) => writeFileSync(join(dir, 'private/state.json'), '{"format":1,"check'),
    'state of the wrong shape': (dir) =>
      writeFileSync(join(dir, 'private/state.json'), '{"format":1,"data":{"groups":7}}'),
    'two empty files': (dir) => ['state', 'setup'].map((name) => writeFileSync(join(dir, `private/${name}.json`), '')),
    'a deleted state directory': (dir) => rmSync(dir, { recursive: true }),
  };
  for (const [name, damage] of Object.entries(damages)) {
    test(`${name} is rebuilt from what is alive`, async (t) => {
      const project = createProject(t, {
        workers: { a: sleeper({ instances: 2, command: 'while :; do echo tick; sleep 0.1; done' }) },
      });
      await project.start();
      const [{ state_dir }, before] = [await project.status(), await project.pids()];
      await project.killSupervisor();
      damage(state_dir);
      await project.ok(['watchdog']);
      assert.deepEqual(await project.pids(), before);
      const logged = await project.log('a');
      await until(async () => (await project.log('a')) !== logged);
      kill(before[0]);
      await until(async () => ![null, before[0]].includes((await project.worker('a')).pid));
      await project.ok(['stop']);
      assert.deepEqual(project.processes(), []);
    });
  }

  test('state of a newer format is refused, and left as it is', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    await project.start();
    const file = join((await project.status()).state_dir, 'private/state.json');
    await project.ok(['stop']);
    assert.equal(JSON.parse(project.read(file)).format, 2);
    project.write(file, '{"format":3}');
    assert.match((await project.expect(1, ['start', '-d'])).stderr, /written by a newer tsup-ervisor/);
    assert.equal(project.read(file), '{"format":3}');
  });

  for (const trap of ['has been reused', 'is of an earlier boot']) {
    test(`a pid that ${trap} is neither adopted nor signalled`, async (t) => {
      const project = createProject(t, { workers: { a: sleeper() } });
      await project.start();
      const [{ state_dir }, [worker]] = [await project.status(), await project.pids()];
      await project.killSupervisor();
      kill(worker);
      const stranger = spawn('sleep', ['1000'], { env: project.env, detached: true, stdio: 'ignore' }).pid;
      const startTime = Number(readProc(stranger, 'stat').split(' ')[21]);

      const pipes = join(state_dir, 'private/pipes');
      const boot = join(pipes, readdirSync(pipes)[0]);
      const [pipe] = readdirSync(boot);
      const isReused = trap === 'has been reused';
      renameSync(join(boot, pipe), join(boot, pipe.replace(/\d+,\d+$/, `${stranger},${startTime - Number(isReused)}`)));
      if (!isReused) renameSync(boot, join(pipes, 'an-earlier-boot'));
      await project.ok(['watchdog']);
      await until(async () => ![null, worker, stranger].includes((await project.worker('a')).pid));
      await project.ok(['stop']);
      assert.deepEqual(project.processes(), [stranger]);
    });
  }

  test('restart --supervisor leaves the workers untouched', async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ instances: 2 }) } });
    await project.start({ env: { SHOP: 'first' } });
    const before = await project.status();
    await project.ok(['restart', '--supervisor'], { env: { SHOP: 'second' } });
    const after = await project.status();
    assert.equal(after.pid, before.pid);
    assert.deepEqual(
      await project.pids(),
      before.workers.map(({ pid }) => pid),
    );
    await project.ok(['restart']);
    assert.equal(environmentOf((await project.worker('a')).pid).SHOP, 'first');
  });

  test('a worker that was starting is not failed for the time that nobody probed it', async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ ready: { command: 'test -e go', timeout: '4s' } }) } });
    project.spawn(['start', '-d']);
    const pid = await until(async () => (await project.worker('a')).pid);
    await project.killSupervisor();
    project.write('go', '');
    await until(async () => (await project.worker('a')).uptime_ms > 4100);
    await project.ok(['watchdog']);
    await until(async () => (await project.worker('a')).state === 'running');
    assert.equal((await project.worker('a')).pid, pid);
  });
});
