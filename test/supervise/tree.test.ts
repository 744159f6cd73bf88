import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { describe, test } from 'node:test';
import { createUser, NEEDS_ROOT } from '../support/accounts.ts';
import { isAlive, kill, readProc } from '../support/processes.ts';
import { BIN, createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const sleepersOf = (project) => project.processes().filter((pid) => /^sleep.100\d/.test(readProc(pid, 'cmdline')));

describe('processes that lose the mark', { concurrency: 3 }, () => {
  const LITTER = 'sleep 1001 & (setsid sleep 1002 &); (setsid env -i sleep 1003 >/dev/null 2>&1 &); exec sleep 1000';

  async function assertNotDoubled(project, count, killMain = async (pid) => kill(pid)) {
    await project.start();
    await until(() => sleepersOf(project).length === count);
    const [first, pid] = [sleepersOf(project), Number(project.read('main'))];
    await killMain(pid);
    await until(() => ![0, pid].includes(Number(project.read('main'))));
    assert.deepEqual(first.filter(isAlive), []);
    await until(() => sleepersOf(project).length === count);
    await project.ok(['stop']);
    assert.deepEqual(project.processes(), []);
  }

  function underSu(t, options, script) {
    const project = createProject(t, null);
    const { name } = createUser(t, project);
    project.write('w.sh', script);
    const command = `echo $$ > main; exec su ${options} ${name} -c 'cd ${project.dir}; exec sh w.sh'`;
    project.configure({ workers: { a: sleeper({ command }) } });
    return project;
  }

  for (const options of ['', '-']) {
    test(`a killed "su ${options}" leaves nothing behind`, NEEDS_ROOT, (t) =>
      assertNotDoubled(underSu(t, options, LITTER), 4),
    );
  }

  test('nor does one that is killed while there is no supervisor', NEEDS_ROOT, async (t) => {
    const project = underSu(t, '-', LITTER);
    await assertNotDoubled(project, 4, async (pid) => {
      await project.killSupervisor();
      kill(pid);
      await project.start();
    });
  });

  test('nor does a crash under it, of a worker whose child has only the session left', NEEDS_ROOT, async (t) => {
    const project = underSu(t, '-', 'exec python3 w.py');
    const worker = `import os, subprocess as s, time
while not os.path.exists("crash"): time.sleep(0.02)
os.remove("crash")
open("child", "w").write(str(s.Popen(["sleep", "1001"], env={}, stdout=s.DEVNULL, stderr=s.DEVNULL).pid))`;
    project.write('w.py', worker);
    await project.start();
    await until(async () => (await project.worker('a')).uptime_ms > 1000);
    project.write('crash', '');
    await until(async () => (await project.worker('a')).restarts === 1);
    assert.equal(isAlive(Number(project.read('child'))), false);
  });

  test('a worker that resets its own limits leaves nothing behind', async (t) => {
    const files = { 'w.sh': `#!/bin/bash\necho $$ > main; ulimit -x unlimited; ${LITTER}` };
    await assertNotDoubled(createProject(t, { workers: { a: sleeper({ command: 'bash w.sh' }) } }, files), 4);
  });
});

describe('a supervisor that a job starts for another project', { concurrency: 2 }, () => {
  for (const limit of [{}, { memory_limit: '1GB' }]) {
    test(`lives on, with ${JSON.stringify(limit)}`, async (t) => {
      const other = createProject(t, { workers: { b: sleeper({ ready: { after: '1500ms' } }) } });
      const command = `cd ${other.dir} && HOME=${other.home} ${process.execPath} ${BIN} start -d`;
      const project = createProject(t, {
        workers: { a: sleeper(limit) },
        jobs: { deploy: { command, schedule: '0 0 1 1 *', env: { TEST_PROJECT: other.base } } },
      });
      await project.start();
      await project.ok(['run', 'deploy']);
      await project.ok(['stop']);
      const { running, workers } = await other.status();
      assert.deepEqual([running, workers[0].state, workers[0].restarts], [true, 'running', 0]);
    });
  }
});

test("a tree's CPU time has that of children that have ended, once", async (t) => {
  const burn = `php -r 'do { $u = getrusage(); } while ($u["ru_utime.tv_usec"] + $u["ru_stime.tv_usec"] < 300000); touch("burnt"); while (!file_exists("go")) usleep(20000);'`;
  const command = `${burn}; ${burn}; touch done; exec sleep 1000`;
  const project = createProject(t, { workers: { a: sleeper({ command }) } });
  await project.start();
  await until(() => project.exists('burnt'));
  const first = (await project.worker('a')).cpu_seconds;
  project.write('go', '');
  await until(() => project.exists('done'));
  const { cpu_seconds, cpu_percent } = await project.worker('a');
  assert.ok(first >= 0.27 && cpu_seconds >= 0.56 && cpu_seconds < 0.85, `${first} s, then ${cpu_seconds} s`);
  assert.ok(cpu_percent > 0);
});

test('1,100 children are measured within 1,024 descriptors', async (t) => {
  const command = 'for i in $(seq 1100); do sleep 1001 & done; touch forked; wait';
  const project = createProject(t, { workers: { a: sleeper({ command, memory_limit: '8GB' }) } });
  await project.start({ wrap: ['prlimit', '--nofile=1024:1024'] });
  await until(() => project.exists('forked'));
  const { uptime_ms } = await project.worker('a');
  await until(async () => (await project.worker('a')).uptime_ms > uptime_ms + 1500);
  const { pid, workers, log_file } = await project.status();
  assert.ok(workers[0].memory_bytes > 50 * 2 ** 20);
  assert.ok(readdirSync(`/proc/${pid}/fd`).length < 100);
  await project.ok(['stop']);
  assert.deepEqual(project.processes(), []);
  assert.doesNotMatch(project.read(log_file), /EMFILE|internal error/);
});

test('at the process limit, a supervisor still measures, checks, reloads and stops', NEEDS_ROOT, async (t) => {
  const health = { port: 'localhost:1', every: '100ms', failures: 10_000 };
  const project = createProject(t, {
    pid_file: 'pid',
    on_event: [{ command: 'true' }],
    workers: { a: sleeper({ memory_limit: '1GB' }), b: sleeper({ health }) },
  });
  const { as, uid, gid } = createUser(t, project);
  await project.start(as);
  const pid = Number(project.read('pid'));
  execFileSync('prlimit', [`--pid=${pid}`, '--nproc=1:'], { uid, gid });

  const { workers } = await project.status(as);
  assert.ok(workers.every(({ memory_bytes }) => memory_bytes > 0));
  kill(workers[0].pid);
  await until(async () => /EAGAIN/.test((await project.cli(['why', 'a'], as)).stdout));
  await project.cli(['reload'], as);
  assert.equal((await project.status(as)).pid, pid);
  await project.ok(['stop'], as);
});
