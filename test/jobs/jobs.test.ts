import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const EVERY_SECOND = '* * * * * *';
/** Records its start, then works until the file `finish` exists. */
const HELD = 'echo $$ >> runs; until [ -e finish ]; do sleep 0.05; done; echo finished';

describe('jobs', { concurrency: 4 }, () => {
  test('a job 1.5 times as long as its period runs every second slot, and run during it exits 75', async (t) => {
    const project = createProject(t, {
      jobs: { a: { command: 'date +%s >> runs; sleep 3', schedule: '*/2 * * * * *' } },
    });
    await project.start();
    await until(() => project.lines('runs').length === 3);
    assert.match((await project.expect(75, ['run', 'a'])).stderr, /still in progress/);
    const slots = project.lines('runs').map((second) => Math.floor(second / 2));
    assert.deepEqual([slots[1] - slots[0], slots[2] - slots[1]], [2, 2]);
    const job = await project.job('a');
    assert.ok(
      job.skipped >= 2 && job.last_run.code === 0 && job.last_run.duration_ms >= 3000 && job.next_run > job.last_run.at,
    );
    assert.match(await project.log('tsup-ervisor'), /a skipped a run: the previous run is still in progress/);
  });

  test('kill -9 of the job: the next slot runs, and the failure shows', async (t) => {
    const project = createProject(t, { jobs: { a: { command: HELD, schedule: EVERY_SECOND } } });
    await project.start();
    kill(Number(await until(() => project.lines('runs')[0])));
    await until(() => project.lines('runs').length === 2);
    await project.expect(1, ['status']);
    assert.match((await project.ok(['why', 'a'])).stdout, /its last run failed at .*SIGKILL from outside/);
    project.write('finish', '');
    await until(async () => (await project.cli(['status'])).code === 0);
  });

  test('kill -9 of the supervisor: no overlap with the surviving run, and no slot twice', async (t) => {
    const project = createProject(t, {
      jobs: {
        held: { command: HELD, schedule: EVERY_SECOND },
        quick: { command: 'echo >> quick', schedule: '*/2 * * * * *', catch_up: true },
      },
    });
    const startedAt = Date.now();
    await project.start();
    await until(() => project.exists('runs'));
    for (let round = 0; round < 3; round += 1) {
      const count = project.lines('quick').length;
      const { pid } = await project.status();
      await until(() => project.lines('quick').length > count);
      kill(pid);
      await project.ok(['watchdog']);
    }
    await project.killSupervisor();
    await project.expect(75, ['run', 'held']);
    assert.equal(project.lines('runs').length, 1);
    assert.ok(project.lines('quick').length <= Math.floor(Date.now() / 2000) - Math.floor(startedAt / 2000));
    await project.ok(['watchdog']);
    project.write('finish', '');
    await until(() => project.lines('runs').length > 1);
  });

  test('overlap: queue runs once more afterwards, and allow runs beside', async (t) => {
    const soon = Math.floor(Date.now() / 1000) + 5;
    const schedule = `${[0, 1, 2].map((offset) => (soon + offset) % 60).join(',')} * * * * *`;
    const held = (name) => ({ command: HELD.replace('runs', name), schedule, overlap: name });
    const project = createProject(t, { jobs: { queue: held('queue'), allow: held('allow') } });
    await project.start();
    await until(() => project.lines('allow').length === 3);
    assert.equal(project.lines('queue').length, 1);
    project.write('finish', '');
    await until(async () => project.lines('queue').length > 1 && (await project.job('queue')).state === 'idle');
    assert.equal(project.lines('queue').length, 2);
  });

  test('after downtime, catch_up runs once and the default not at all', async (t) => {
    const soon = Math.floor(Date.now() / 1000) + 6;
    const schedule = `${soon % 60},${(soon + 1) % 60} * * * * *`;
    const project = createProject(t, {
      jobs: {
        late: { command: 'echo >> late', schedule, catch_up: true },
        never: { command: 'echo >> never', schedule },
      },
    });
    await project.start();
    await project.ok(['stop']);
    await sleep((soon + 1) * 1000 + 100 - Date.now());
    await project.start();
    await until(async () => (await project.job('late')).last_run);
    await project.ok(['stop']);
    assert.deepEqual([project.lines('late').length, project.lines('never').length], [1, 0]);
    assert.match(await project.log('tsup-ervisor'), /never missed its run/);
  });

  test('stop pauses a job, also across a crash, and start resumes it', async (t) => {
    const project = createProject(t, {
      jobs: {
        a: { command: 'echo >> runs', schedule: EVERY_SECOND },
        clock: { command: 'echo >> ticks', schedule: EVERY_SECOND },
      },
    });
    await project.start();
    await project.ok(['stop', 'a']);
    await project.killSupervisor();
    await project.ok(['watchdog']);
    const [runs, ticks] = [project.read('runs'), project.lines('ticks').length];
    await until(() => project.lines('ticks').length >= ticks + 2);
    assert.deepEqual([project.read('runs'), (await project.job('a')).state], [runs, 'paused']);
    await project.ok(['start', 'a']);
    await until(() => project.read('runs') !== runs);
  });

  test('with the supervisor down, run shows the output, passes the code on, and starts nothing else', async (t) => {
    const jobs = {
      a: { command: 'echo "$GREETING"; exit 9', env: { GREETING: 'grüß' } },
      slow: { command: 'sleep 1000', timeout: '300ms' },
    };
    const project = createProject(t, { workers: { w: sleeper({ command: 'touch worker-ran' }) }, jobs });
    assert.equal((await project.expect(9, ['run', 'a'])).stdout, 'grüß\n');
    assert.match((await project.expect(124, ['run', 'slow'])).stderr, /timed out/);
    await project.expect(2, ['run', 'w']);
    await until(() => project.processes().length === 0);
    assert.ok(!project.exists('worker-ran'));
    assert.equal((await project.exits('a'))[0].code, 9);
  });

  test('a supervisor that starts during such a run does not overlap it, and the run keeps its exit code', async (t) => {
    const project = createProject(t, {
      workers: { w: sleeper() },
      jobs: { a: { command: HELD, schedule: EVERY_SECOND } },
    });
    const run = project.spawn(['run', 'a']);
    await until(() => project.exists('runs'));
    await project.expect(3, ['status']);
    await project.expect(75, ['run', 'a']);
    await project.start();
    await until(async () => (await project.job('a')).skipped > 0);
    assert.equal(project.lines('runs').length, 1);
    project.write('finish', '');
    assert.deepEqual([(await run.done).code, run.stdout], [0, 'finished\n']);
    assert.equal((await project.worker('w')).state, 'running');
  });

  test('Ctrl-C on run stops the job gracefully', async (t) => {
    const project = createProject(t, {
      jobs: { a: { command: "trap 'echo cleaned up; exit 3' TERM; echo up; while :; do sleep 0.05; done" } },
    });
    const run = project.spawn(['run', 'a']);
    await until(() => run.stdout);
    kill(run.pid, 'SIGINT');
    assert.deepEqual([(await run.done).code, run.stdout], [3, 'up\ncleaned up\n']);
  });

  test('check shows the next three runs in the time zone of the job', async (t) => {
    const project = createProject(t, {
      timezone: 'Asia/Kolkata',
      jobs: { a: { command: 'true', schedule: '@daily' } },
    });
    assert.match(
      (await project.ok(['check'], { env: { TZ: 'UTC' } })).stdout,
      /a runs next at (\S* ?18:30:00,? ?){3}\n/,
    );
  });

  test('a run that is stopped part-way does not exit 0', async (t) => {
    const project = createProject(t, {
      jobs: { a: { command: "trap 'exit 0' TERM; echo up; while :; do sleep 0.05; done" } },
    });
    const run = project.spawn(['run', 'a']);
    await until(() => run.stdout);
    await project.ok(['stop', 'a']);
    assert.equal((await run.done).code, 1);
  });

  test("with a dead supervisor, each run has its caller's variables, and surviving workers are left alone", async (t) => {
    const workers = { w: sleeper({ health: { command: 'test ! -e sick', every: '50ms', failures: 1 } }) };
    const project = createProject(t, { workers });
    await project.start();
    const before = await project.pids();
    await project.killSupervisor();
    project.write('sick', '');
    project.configure({ workers, jobs: { held: { command: HELD }, mode: { command: 'echo $MODE; sleep 0.5' } } });
    const held = project.spawn(['run', 'held'], { env: { MODE: 'live' } });
    await until(() => project.exists('runs'));
    assert.equal((await project.ok(['run', 'mode'], { env: { MODE: 'trial' } })).stdout, 'trial\n');
    assert.deepEqual(await project.pids(), before);

    // A supervisor in the foreground takes over, and the job, which the last one never knew, runs on.
    const supervisor = project.spawn(['start']);
    await until(() => supervisor.stdout.includes('adopted 2 processes'));
    assert.equal((await project.job('held')).state, 'running');
    assert.match((await held.done).stderr, /It runs on/);
    project.write('finish', '');
    await until(async () => (await project.log('held')).includes('finished'));
  });

  test('a run that begins while the last one is still being reported is seen through', async (t) => {
    const project = createProject(t, {
      on_event: { command: 'sleep 1' },
      jobs: { bad: { command: 'false' }, slow: { command: 'sleep 2' } },
    });
    await project.expect(1, ['run', 'bad']);
    await project.ok(['run', 'slow']);
  });

  test('what a job leaves running is stopped and named, or with stop_signal none waited for', async (t) => {
    const command = '(sleep 1; echo done) & true';
    const project = createProject(t, {
      jobs: {
        stopped: { command: 'tail -f /dev/null & true', stop_timeout: '2s' },
        awaited: { command, stop_signal: 'none' },
      },
    });
    await project.ok(['run', 'stopped']);
    assert.equal((await project.exits('stopped'))[0].detail, '1 process that it left behind had to be stopped');
    assert.equal((await project.ok(['run', 'awaited'])).stdout, 'done\n');
  });
});
