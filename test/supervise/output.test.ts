import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { describe, test } from 'node:test';
import { isAlive, kill, readProc } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { releasedCli } from '../support/released.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const once = (command, settings = {}) => ({ command, restart: 'never', ...settings });
const finished = (project) => until(async () => (await project.status()).workers.every(({ last_exit }) => last_exit));
const textOf = (line) => line.replace(/^\S+ \S+ /, '');

describe('output', { concurrency: 2 }, () => {
  test('rotation loses nothing, keeps files under their size, and never mixes instances', async (t) => {
    const command = 'seq -f "$WORKER_INSTANCE-%g-é€" 20000';
    const project = createProject(t, {
      log_dir: 'logs',
      workers: {
        a: once(command, { instances: 3, log: { max_size: '200KB', keep: 50 } }),
        b: once('seq 20000', { log: { max_size: '10KB', keep: 2 } }),
      },
    });
    await project.start();
    await finished(project);
    const names = readdirSync(project.path('logs'));
    assert.deepEqual(names.filter((name) => name.startsWith('b.')).sort(), ['b.log', 'b.log.1', 'b.log.2']);
    const files = names
      .filter((name) => name.startsWith('a.'))
      .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }));
    for (const file of files) assert.ok(statSync(project.path(`logs/${file}`)).size <= 200 * 1024);
    const lines = files.flatMap((file) => project.lines(`logs/${file}`));
    for (const instance of [0, 1, 2]) {
      const expected = Array.from({ length: 20_000 }, (_, index) => `${instance}-${index + 1}-é€`);
      assert.deepEqual(lines.filter((line) => line.includes(` a.${instance} `)).map(textOf), expected);
    }
  });

  test('a worker that is chatty and quiet by turns loses no line, and has none cut', async (t) => {
    const script = `const { writeSync } = require('node:fs');
      const pause = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
      for (let line = 1; line <= 900; line += 1) {
        writeSync(1, line % 7 ? line + '\\n' : String(line));
        pause(line % 300 ? 1 : 120);
        if (line % 7 === 0) writeSync(1, '\\n');
      }`;
    const project = createProject(t, { log_dir: 'logs', workers: { a: once(['node', '-e', script]) } });
    await project.start();
    await finished(project);
    const lines = project.lines('logs/a.log');
    assert.deepEqual(
      lines.map(textOf),
      Array.from({ length: 900 }, (_, index) => String(index + 1)),
    );
  });

  test('a line in pieces stays whole, an unfinished one shows, and /dev/stdout opens', async (t) => {
    const command = String.raw`printf 'a\342'; sleep 0.05; printf '\202\254b\n'; echo '$& err' > /dev/stderr; echo out > /dev/stdout; printf 'waiting\342\202'; until [ -e go ]; do sleep 0.05; done; printf '\254'`;
    const project = createProject(t, { log_dir: 'logs', workers: { a: once(command) } });
    await project.start();
    await until(() => project.lines('logs/a.log').length === 4);
    project.write('go', '');
    await finished(project);
    assert.deepEqual(project.lines('logs/a.log').map(textOf), ['a€b', '$& err', 'out', 'waiting', '€']);
  });

  test('binary output passes unchanged, and a 100 MB line is cut between characters', async (t) => {
    const huge = ['php', '-r', 'for ($i = 0; $i < 3500; $i++) echo str_repeat("€", 10000);'];
    const log = { timestamps: false, max_size: '1GB' };
    const project = createProject(t, {
      log_dir: 'logs',
      workers: { binary: once('cat bytes', { log }), huge: once(huge, { log }) },
    });
    const bytes = Buffer.from([...Array(256).keys(), 10]);
    project.write('bytes', bytes);
    await project.start();
    await finished(project);
    assert.deepEqual(readFileSync(project.path('logs/binary.log')), bytes);
    const lines = project.lines('logs/huge.log');
    assert.ok(lines.every((line) => line.length < 2 ** 20 && !/[^€]/.test(line)));
    assert.equal(
      lines.reduce((sum, line) => sum + line.length, 0),
      35_000_000,
    );
  });

  test('stderr can have a file of its own, and a deleted log comes back', async (t) => {
    const command = 'while :; do echo out; echo err >&2; sleep 0.1; done';
    const project = createProject(t, {
      workers: { a: sleeper({ command, log: { file: 'out.log', stderr_file: 'errors/err.log' } }) },
    });
    await project.start();
    await until(() => project.read('out.log') && project.read('errors/err.log'));
    rmSync(project.path('errors'), { recursive: true });
    await until(() => project.read('errors/err.log'));
    assert.deepEqual([...new Set(project.lines('out.log').map(textOf))], ['out']);
    assert.deepEqual([...new Set(project.lines('errors/err.log').map(textOf))], ['err']);
  });

  test('a log_dir that cannot be written is an error before anything starts', async (t) => {
    const project = createProject(t, { log_dir: 'file/logs', workers: { a: once('touch started') } }, { file: '' });
    assert.match((await project.expect(1, ['start', '-d'])).stderr, /cannot write logs: .*log_dir/);
    assert.ok(!project.exists('started'));
  });

  for (const how of ['stalled', 'closed']) {
    test(`a ${how} stdout never stalls supervision`, async (t) => {
      const project = createProject(t, {
        log_dir: 'logs',
        workers: { flood: once('seq 1000000; echo last'), a: sleeper() },
      });
      const supervisor = project.spawn(['start']);
      if (how === 'closed') supervisor.child.stdout.destroy();
      else supervisor.child.stdout.pause();
      await until(async () => (await project.worker('flood')).last_exit);
      assert.ok(project.read('logs/flood.log').endsWith(' last\n'));
      kill((await project.worker('a')).pid);
      await until(async () => (await project.worker('a')).restarts === 1);
      await project.ok(['stop']);
      supervisor.child.stdout.resume();
      assert.equal((await supervisor.done).code, 0);
    });
  }

  test('a slow reader of the foreground gets the last lines too', async (t) => {
    const project = createProject(t, {
      log_dir: 'logs',
      workers: { a: once('seq 30000; exit 3', { essential: true }) },
    });
    const wrap = ['sh', '-c', '"$@" | { until grep -qs "supervisor stopped" "$0"; do sleep 0.1; done; sleep 1; cat; }'];
    const log = project.path('logs/tsup-ervisor.log');
    const { stdout } = await project.cli(['start'], { wrap: [...wrap, log] });
    assert.equal(stdout.match(/\| \d+$/gm).length, 30_000);
    assert.match(stdout, / 30000\n.*exit 3.*supervisor stopped\n$/s);
  });

  test('stdout and stderr are write-only, so asyncio does not take them for closed', async (t) => {
    const script = `import asyncio, fcntl, os, sys
async def main():
    pipe, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, sys.stdout)
    for line in [b"unfinished ", b"line\\n", b"%d %d\\n" % tuple(fcntl.fcntl(fd, fcntl.F_GETFL) & 3 for fd in (1, 2))]:
        pipe.write(line)
        await asyncio.sleep(0.1)
asyncio.run(main())`;
    const a = once(['/usr/bin/python3', '-c', script], { log: { file: 'out', stderr_file: 'err' } });
    const project = createProject(t, { workers: { a } });
    await project.start();
    await finished(project);
    assert.deepEqual(project.lines('out').map(textOf), ['unfinished line', '1 1']);
  });

  const WRITER = `import os, sys, time
if sys.argv[1] == "closes": os.closerange(3, 65536)
print("up")
while not os.path.exists("go"): time.sleep(0.02)
print("out"); print("err", file=sys.stderr)
open("written", "w"); time.sleep(1000)`;
  for (const how of ['keeps', 'closes', 'released']) {
    const who = how === 'released' ? 'of the released version' : `that ${how} its other descriptors`;
    test(`a worker ${who} writes on while the supervisor is dead`, async (t) => {
      const log = { file: 'out', stderr_file: 'err' };
      const a = { command: ['/usr/bin/python3', '-c', WRITER, how], ready: { log: 'up' }, log };
      const project = createProject(t, { workers: { a } });
      const options = how === 'released' ? releasedCli() : {};
      await project.start(options);
      const [pid] = await project.pids(options);
      const standIns = readdirSync('/proc').filter((other) => readProc(other, 'cmdline').endsWith(`done\0${pid}\0`));
      assert.equal(standIns.length, how === 'closes' ? 1 : 0);
      await project.killSupervisor(options);
      project.write('go', '');
      await until(() => project.exists('written'));
      await project.ok(['watchdog']);
      await until(() => project.lines('out').map(textOf).at(-1) === 'out' && project.lines('err').length === 1);
      assert.deepEqual(await project.pids(), [pid]);
      await project.ok(['stop']);
      await until(() => !standIns.some(isAlive));
    });
  }

  test('the pipes stay within 16 MB through a reload, and an adoption without the stored config', async (t) => {
    const deaf = (instances) => sleeper({ command: 'trap "" TERM; exec sleep 1000', instances });
    const project = createProject(t, { workers: { a: deaf(16) } });
    const SUM = 'import fcntl, sys; print(sum(fcntl.fcntl(open(f"/proc/{p}/fd/1"), 1032) for p in sys.argv[1:]))';
    const megabytes = (pids) => Number(execFileSync('/usr/bin/python3', ['-c', SUM, ...pids])) / 2 ** 20;
    await project.start();
    assert.equal(megabytes(await project.pids()), 16);
    project.configure({ workers: { a: deaf(32) } });
    await project.ok(['reload']);
    const [pids, { state_dir }] = [await project.pids(), await project.status()];
    assert.equal(megabytes(pids), 16);
    await project.killSupervisor();
    for (const file of ['setup.json', 'state.json']) rmSync(`${state_dir}/private/${file}`);
    project.configure({ workers: { a: sleeper(), b: sleeper() } });
    await project.ok(['stop', 'b']);
    assert.ok(megabytes(pids) <= 16);
  });

  test("run passes on a job's bytes exactly, to a slow reader too, and keeps its stderr out of them", async (t) => {
    const command = `printf 'a\\342'; echo warning >&2; sleep 1.3; cat bytes; head -c 20000000 /dev/zero`;
    const bytes = randomBytes(3e6);
    const jobs = { dump: { command, log: { file: '/dev/null' } }, both: { command: 'echo 1; echo 2 >&2; printf 3' } };
    const project = createProject(t, { jobs }, { bytes });
    const { stderr } = await project.ok(['run', 'dump'], { wrap: ['sh', '-c', '"$@" | (sleep 3; cat > copy)', '-'] });
    const expected = Buffer.concat([Buffer.from([97, 0o342]), bytes, Buffer.alloc(2e7)]);
    assert.ok(readFileSync(project.path('copy')).equals(expected));
    assert.equal(stderr, 'warning\n');
    assert.equal((await project.ok(['run', 'both'], { wrap: ['sh', '-c', '"$@" 2>&1', '-'] })).stdout, '1\n2\n3');
  });

  test('run exits 1 if its output does not reach the file whole', async (t) => {
    const project = createProject(t, { jobs: { dump: { command: 'seq 1000' } } });
    await project.start();
    for (const script of ['exec "$@" > /dev/full', 'trap "" XFSZ; ulimit -f 1; exec "$@" > cut'])
      assert.match(
        (await project.expect(1, ['run', 'dump'], { wrap: ['sh', '-c', script, '-'] })).stderr,
        /output is incomplete/,
      );
  });

  test('the last output is masked before it is cut, also where a pause splits a secret', async (t) => {
    const key = generateKeyPairSync('rsa', { modulusLength: 4096 }).privateKey.export({ type: 'pkcs8', format: 'pem' });
    const command = 'seq 5000; head -n -3 key.pem; printf "\\ncorrect-"; sleep 1.3; echo horse; exit 1';
    const a = once(command, { env: { API_TOKEN: 'correct-horse' } });
    const project = createProject(t, { workers: { a } }, { 'key.pem': key });
    await project.cli(['start', '-d']);
    await finished(project);
    assert.deepEqual((await project.exits('a'))[0].output.slice(-3), ['5000', '***', '***']);
  });
});
