import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

describe('restarting', { concurrency: 3 }, () => {
  test('a worker whose database is down is retried ever less often, shows as failing, and comes back', async (t) => {
    const command = 'date +%s%3N >> tries; test -e database || { echo "no database" >&2; exit 1; }; exec sleep 1000';
    const project = createProject(t, { workers: { a: { command, backoff: { max: '800ms' } } } });
    assert.match((await project.expect(1, ['start', '-d'])).stderr, /a\.0: exit 1 after .*\n {2}\| no database/);
    await until(() => project.lines('tries').length >= 7);
    const tries = project.lines('tries').map(Number);
    for (const [index, leastMs] of [0, 100, 200, 400, 800, 800].entries())
      assert.ok(tries[index + 1] - tries[index] >= leastMs - 2, `${tries}`);
    assert.match((await project.expect(1, ['status'])).stdout, /Failing: a\. See "tsup-ervisor why a"/);
    assert.match(
      (await project.ok(['why', 'a'])).stdout,
      /^a is crashing since [\d: -]+: exit 1 after \S+, \d+ times; (next try in|trying again)/,
    );

    project.write('database', '');
    await until(async () => (await project.cli(['status'])).code === 0);
    assert.equal((await project.worker('a')).state, 'running');
  });

  test('exit 0 is restarted too, at most once a second', async (t) => {
    const project = createProject(t, { workers: { a: { command: 'true', min_uptime: '0s' } } });
    await project.start();
    const exits = await until(async () => ((await project.exits('a')).length >= 3 ? project.exits('a') : null));
    const starts = exits.map(({ at, uptime_ms }) => Date.parse(at) - uptime_ms);
    assert.ok(starts[0] - starts[2] >= 1800, `${starts}`);
    await project.ok(['status']);
  });

  test('restart and max_restarts decide what is left down', async (t) => {
    const counted = (name, code, settings) => ({ command: `echo >> ${name}; exit ${code}`, ...settings });
    const project = createProject(t, {
      workers: {
        done: counted('done', 0, { restart: 'on-failure' }),
        once: counted('once', 3, { restart: 'never' }),
        capped: counted('capped', 1, { restart: 'on-failure', max_restarts: 2 }),
      },
    });
    await project.expect(1, ['start', '-d']);
    await until(async () => (await project.worker('capped')).state === 'failed');
    assert.deepEqual(
      (await project.status()).workers.map(({ state }) => state),
      ['stopped', 'failed', 'failed'],
    );
    assert.deepEqual(
      ['done', 'once', 'capped'].map((name) => project.lines(name).length),
      [1, 1, 3],
    );
    await project.expect(1, ['start', 'once']);
    assert.equal(project.lines('once').length, 2);
  });

  test('what is missing is a named cause, and the other workers run', async (t) => {
    const workers = {
      program: { command: 'no-such-program' },
      folder: sleeper({ cwd: 'gone' }),
      script: { script: 'gone.php' },
      mode: { command: './plain' },
      windows: { command: './windows' },
      fine: sleeper(),
    };
    const project = createProject(t, { workers }, { plain: '' });
    project.write('windows', '#!/bin/sh\r\nsleep 1000\r\n', 0o755);
    const causes = [
      /no-such-program is not on the PATH/,
      /folder \S+gone does not exist/,
      /script \S+gone\.php does not exist/,
      /plain is not executable/,
      /Windows line endings/,
    ];
    for (const run of [await project.expect(2, ['check']), await project.expect(1, ['start', '-d'])]) {
      for (const cause of causes) assert.match(run.stderr, cause);
    }
    assert.equal((await project.worker('fine')).state, 'running');
    assert.equal((await project.worker('program')).last_exit.reason, 'spawn_failed');
  });

  test('a signal is recorded as one, a real-time signal too', async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ restart: 'on-failure' }) } });
    await project.start();
    for (const [count, [signal, name]] of [
      [9, 'SIGKILL'],
      [36, 'SIGRTMIN+2'],
    ].entries()) {
      kill(await until(async () => (await project.worker('a')).pid), signal);
      await until(async () => (await project.exits('a')).length > count);
      const [{ reason, signal: recorded, code }] = await project.exits('a');
      assert.deepEqual([reason, recorded, code], ['signal', name, null]);
    }
    assert.match((await project.ok(['why', 'a'])).stdout, /SIGKILL from outside/);
  });

  test('max_uptime recycles instances at different times, and is no failure', async (t) => {
    const project = createProject(t, {
      workers: {
        a: sleeper({ instances: 2, max_uptime: '2s', restart: 'on-failure' }),
        long: sleeper({ max_uptime: '90d' }),
      },
    });
    await project.start();
    await until(async () => (await project.exits('a.0')).length > 0);
    const [first, second] = [(await project.exits('a.1')).at(-1), (await project.exits('a.0')).at(-1)];
    assert.deepEqual([first.reason, second.reason], ['max_uptime', 'max_uptime']);
    assert.ok(first.uptime_ms >= 1500 && second.uptime_ms >= 2000 && first.at < second.at);
    assert.deepEqual(await project.exits('long'), []);
    await project.ok(['status']);
  });
});
