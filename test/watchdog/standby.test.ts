import assert from 'node:assert/strict';
import { appendFileSync, readdirSync, rmSync } from 'node:fs';
import { release } from 'node:os';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { environmentOf, isAlive, kill, parentOf, readProc } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const [major, minor] = release().split('.').map(Number);
const NEEDS_EXIT_INFO = major > 6 || (major === 6 && minor >= 15) ? {} : { skip: 'needs Linux 6.15' };
const untilFile = (name) => `until test -e ${name}; do sleep 0.02; done`;

/** The status once another supervisor than `pid` has a standby of its own. */
const successorOf = (project, pid) =>
  until(async () => {
    const run = await project.cli(['status', '--json']);
    const status = run.stdout && JSON.parse(run.stdout);
    return status?.running && status.pid !== pid && status.standby_pid ? status : null;
  });

/** Kills the supervisor, and keeps the standby from acting until `during` is over. */
async function outage(project, during) {
  const { pid, standby_pid } = await project.status();
  kill(standby_pid, 'SIGSTOP');
  kill(pid);
  await until(() => !isAlive(pid));
  await during();
  kill(standby_pid, 'SIGCONT');
  return successorOf(project, pid);
}

describe('the standby', { concurrency: 3 }, () => {
  test('a long line that is unfinished at a kill loses no byte', async (t) => {
    const project = createProject(t, {
      log_dir: 'logs',
      workers: {
        a: {
          command: `${untilFile('go')}; printf ${'x'.repeat(9000)}; ${untilFile('more')}; echo end; exec sleep 999`,
        },
      },
    });
    await project.start();
    const { state_dir, pid, standby_pid } = await project.status();
    const isCarried = () =>
      readdirSync(`${state_dir}/private/pipes`, { recursive: true }).some((name) => name.endsWith(',line'));
    kill(standby_pid, 'SIGSTOP');
    project.write('go', '');
    await until(() => isCarried() || project.lines('logs/a.log').length > 0);
    kill(pid);
    await until(() => !isAlive(pid));
    project.write('more', '');
    kill(standby_pid, 'SIGCONT');
    await until(() => project.lines('logs/a.log').at(-1)?.endsWith('end'));
    assert.equal(
      project
        .lines('logs/a.log')
        .map((line) => line.split(' ')[2])
        .join(''),
      `${'x'.repeat(9000)}end`,
    );
    await until(() => !isCarried());
  });

  test("a killed supervisor's hook may finish, and is ended if it hangs", async (t) => {
    const hook = (name, end) => ({
      command: `echo $$ > ${name}; ${end}`,
      events: ['supervisor_recovered'],
      timeout: '5s',
    });
    const project = createProject(t, {
      on_event: [hook('slow', `${untilFile('go')}; echo sent >> alerts`), hook('hung', 'exec sleep 999')],
      workers: { a: sleeper() },
    });
    await project.start();
    const { pid } = await outage(project, () => {});
    const [slow, hung] = await Promise.all(['slow', 'hung'].map((name) => until(() => Number(project.lines(name)[0]))));
    kill(pid);
    await successorOf(project, pid);
    project.write('go', '');
    await until(() => project.lines('alerts').length === 2);
    await until(() => !isAlive(slow) && !isAlive(hung));
  });

  test('each replaces the other, the workers stay, and a stop or SIGTERM leaves neither', async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ instances: 2 }) } });
    for (const end of [() => project.ok(['stop']), (pid) => kill(pid, 'SIGTERM')]) {
      await project.start();
      const first = await project.status();
      assert.deepEqual(project.standbys(), [first.standby_pid]);
      assert.match(readProc(first.standby_pid, 'cmdline'), /tsup-ervisor\0standby\0\S+supervisor\.yaml/);
      assert.ok(Number(/^Pss:\s+(\d+)/m.exec(readProc(first.standby_pid, 'smaps_rollup'))[1]) < 1024);
      const holdsLock = (pid) =>
        readdirSync(`/proc/${pid}/fdinfo`).some((fd) => /^lock/m.test(readProc(pid, `fdinfo/${fd}`)));
      assert.deepEqual([first.pid, first.standby_pid].map(holdsLock), [true, false]);

      kill(first.standby_pid);
      await until(async () => ![null, first.standby_pid].includes((await project.status()).standby_pid));
      // A config that is being edited is no business of a takeover.
      project.configure({ workers: { a: sleeper({ instances: 2 }), b: sleeper() } });
      kill(first.pid);
      const second = await successorOf(project, first.pid);
      project.configure({ workers: { a: sleeper({ instances: 2 }) } });
      assert.deepEqual(
        second.workers.map(({ pid }) => pid),
        first.workers.map(({ pid }) => pid),
      );
      await until(() => project.standbys().length === 1);
      await end(second.pid);
      await until(() => !isAlive(second.pid));
      assert.deepEqual(project.processes(), []);
    }
  });

  test('a supervisor that keeps dying is retried ever later, however young it dies, until a stop', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    await project.start();
    const [worker] = await project.pids();
    const isSupervisor = (pid) => /^tsup-ervisor |successor\.cjs/.test(readProc(pid, 'cmdline'));
    const delays = new Set();
    await until(() => {
      for (const pid of project.processes()) {
        if (isSupervisor(pid)) kill(pid);
        else if (project.standbys().includes(parentOf(pid)))
          delays.add(/^sleep\0(\d+)/.exec(readProc(pid, 'cmdline'))?.[1]);
      }
      return delays.has('4');
    });
    assert.deepEqual([...delays].filter(Boolean), ['1', '2', '4']);
    assert.ok(isAlive(worker));
    await project.ok(['stop']);
    await until(() => project.processes().length === 0, 2000);
  });

  test('the last words of what ends in the outage are logged, and a slot in it still runs', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    await project.start();
    const slot = new Date(Date.now() + 6000);
    project.configure({
      workers: { a: sleeper(), late: sleeper({ command: `${untilFile('go')}; rm go; echo goodbye` }) },
      jobs: { daily: { command: 'echo ran >> runs', schedule: `${slot.getSeconds()} ${slot.getMinutes()} * * * *` } },
    });
    await project.ok(['reload']);
    const { pid } = await project.worker('late');
    await outage(project, async () => {
      project.write('go', '');
      await until(() => !isAlive(pid) && Date.now() > slot.getTime() + 1000);
    });
    await until(async () => /goodbye/.test(await project.log('late')) && project.exists('runs'));
    assert.deepEqual(project.lines('runs'), ['ran']);
  });

  test('half a line that a kill has left in a log is not joined to the next', async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ command: 'while sleep 0.05; do echo whole; done' }) } });
    await project.start();
    const { log_file } = await project.worker('a');
    await outage(project, () => appendFileSync(log_file, 'half'));
    await until(() => /half.*whole/s.test(project.read(log_file)));
    assert.match(project.read(log_file), /^half$/m);
  });

  test('adopted processes end with their true exit codes', NEEDS_EXIT_INFO, async (t) => {
    const project = createProject(t, {
      workers: {
        once: sleeper({ command: `echo ran >> runs; ${untilFile('go')}`, restart: 'on-failure' }),
        bad: sleeper({ command: `${untilFile('go')}; exit 7`, restart: 'never' }),
        shot: sleeper({ restart: 'never' }),
      },
    });
    await project.start();
    const { workers } = await outage(project, () => {});
    project.write('go', '');
    kill(workers[2].pid, 'SIGSEGV');
    await until(async () => (await project.pids()).every((pid) => pid === null));
    assert.deepEqual(
      (await project.status()).workers.map(({ state, last_exit }) => [state, last_exit.code, last_exit.signal]),
      [
        ['stopped', 0, null],
        ['failed', 7, null],
        ['failed', null, 'SIGSEGV'],
      ],
    );
    assert.deepEqual(project.lines('runs'), ['ran']);
  });

  test('on any kernel, so do those that init has not collected yet, even if they end in the outage', async (t) => {
    const worker = (code) => sleeper({ command: `${untilFile('go')}; exit ${code}`, restart: 'never' });
    const project = createProject(t, { workers: { good: worker(0), bad: worker(7) } });
    const lazyInit =
      'import ctypes, subprocess, sys, time; ctypes.CDLL(None).prctl(36, 1); subprocess.run(sys.argv[1:]); time.sleep(1000)';
    const started = project.spawn(['start', '-d'], { wrap: ['python3', '-c', lazyInit] });
    await until(() => started.stdout.includes('ready'));
    const pids = await project.pids();
    await outage(project, async () => {
      project.write('go', '');
      await until(() => !pids.some(isAlive));
    });
    await until(async () => (await project.pids()).every((pid) => pid === null));
    assert.deepEqual(
      (await project.status()).workers.map(({ last_exit }) => last_exit.code),
      [0, 7],
    );
  });

  for (const [how, stop] of Object.entries({
    stop: (project) => project.spawn(['stop']),
    SIGTERM: (_, pid) => kill(pid, 'SIGTERM'),
  })) {
    test(`a ${how} that the supervisor does not live to finish is finished, in order`, async (t) => {
      const command = `trap '${untilFile('go')}; exit' TERM; while :; do sleep 0.02; done`;
      const project = createProject(t, { workers: { a: sleeper({ command, depends_on: 'db' }), db: sleeper() } });
      await project.start();
      const { pid, workers } = await project.status();
      const asking = stop(project, pid);
      await until(async () => (await project.worker('a')).state === 'stopping');
      asking.child?.kill('SIGKILL');
      kill(pid);
      await successorOf(project, pid);
      assert.ok(isAlive(workers[1].pid));
      project.write('go', '');
      await until(() => project.processes().length === 0);
    });
  }

  test("a shell's foreground command still gets its signal halfway through a stop that is carried on", async (t) => {
    const worker = 'import signal, sys, time; signal.signal(15, lambda *_: sys.exit()); print("up"); time.sleep(1000)';
    const command = `trap : TERM; python3 -c '${worker}'`;
    const project = createProject(t, { workers: { a: { command, ready: { log: '^up$' }, stop_timeout: '6s' } } });
    await project.start();
    const stop = project.spawn(['stop', 'a']);
    await until(() => stop.stdout.includes('waiting for'));
    await outage(project, () => {});
    assert.equal((await stop.done).code, 0, stop.stderr);
  });

  test('a reload that is waiting gets its answer from the next supervisor, which also sees a watched edit', async (t) => {
    const configOf = (V, others) => ({
      ...others,
      workers: { a: sleeper({ env: { V }, ready: { command: `test -e go${V}` } }) },
    });
    const project = createProject(t, configOf('1'), { go1: '', go3: '' });
    await project.start();
    project.configure(configOf('2', { watch_config: true }));
    const reload = project.spawn(['reload']);
    await until(async () => (await project.worker('a')).state === 'starting');
    await outage(project, () => {});
    project.write('go2', '');
    assert.equal((await reload.done).code, 0, reload.stderr);

    await outage(project, () => project.configure(configOf('3', { watch_config: true })));
    await until(async () => environmentOf((await project.worker('a')).pid).V === '3');
  });

  test('time in which the supervisor was frozen is no silence of a worker', async (t) => {
    const worker = sleeper({ command: 'while sleep 0.1; do echo alive; done', health: { silence: '2s' } });
    const project = createProject(t, { workers: { a: worker, b: worker } });
    await project.start();
    const { pid, workers } = await project.status();
    const frozen = [pid, -workers[1].pid];
    for (const one of frozen) process.kill(one, 'SIGSTOP');
    await sleep(3000);
    for (const one of frozen) process.kill(one, 'SIGCONT');
    await sleep(500);
    assert.deepEqual(
      await project.pids(),
      workers.map((one) => one.pid),
    );
  });

  for (const [who, killAll] of Object.entries({
    'the supervisor': outage,
    'both it and the standby': async (project, remove) => {
      await project.killSupervisor();
      remove();
      await project.start();
    },
  })) {
    test(`a worker that redirects its output gets no twin when the state is gone and ${who} dead`, async (t) => {
      const project = createProject(t, {
        workers: {
          a: sleeper({ command: 'exec sleep 1000 >> out.log 2>&1' }),
          b: sleeper({ command: 'sleep 1000 &> /dev/null; wait' }),
        },
      });
      await project.start();
      const { state_dir } = await project.status();
      const pids = await project.pids();
      await killAll(project, () => rmSync(state_dir, { recursive: true }));
      assert.deepEqual(await project.pids(), pids);
    });
  }
});
