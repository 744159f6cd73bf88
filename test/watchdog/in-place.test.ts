import assert from 'node:assert/strict';
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { NEEDS_ROOT } from '../support/accounts.ts';
import { isAlive, kill, parentOf, readProc } from '../support/processes.ts';
import { createProject, ROOT } from '../support/project.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const UPGRADE = ['restart', '--supervisor'];
const GATE = 'until test -e go; do sleep 0.02; done';

/** Another installation, with one of its bundles edited. */
function install(project, bundle, edit) {
  const root = join(project.base, `other-${Math.random()}`);
  for (const name of ['bin', 'dist', 'package.json']) cpSync(join(ROOT, name), join(root, name), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(root, 'node_modules'));
  const file = join(root, 'dist', bundle);
  writeFileSync(file, edit(readFileSync(file, 'utf8')));
  return { bin: join(root, 'bin/tsup-ervisor.cjs') };
}

describe('restart --supervisor', { concurrency: 3 }, () => {
  for (const [place, { args, wrap = [], needs = {} }] of Object.entries({
    'in the background': { args: ['start', '-d'] },
    'in the foreground': { args: ['start'] },
    'as PID 1': { args: ['start'], wrap: ['unshare', '--pid', '--fork', '--mount-proc'], needs: NEEDS_ROOT },
  })) {
    test(`${place}, it keeps its pid, its children, their exit codes and their output`, needs, async (t) => {
      const project = createProject(t, {
        workers: {
          a: sleeper(),
          brief: sleeper({
            command: 'echo "words of $$"; echo $$ >> runs; sleep 0.03; exit 7',
            backoff: { min: '1ms', max: '1ms' },
          }),
        },
      });
      const started = project.spawn(args, { wrap });
      const pid = await until(() => project.processes().find((one) => /^tsup-ervisor /.test(readProc(one, 'cmdline'))));
      const options = { wrap: wrap.length ? ['nsenter', `-t${pid}`, '--pid', '--mount', `--wd=${project.dir}`] : [] };
      const before = await until(async () => {
        const status = await project.status(options);
        return status.workers[0].pid && status;
      });
      const newer = install(project, 'daemon.cjs', (text) => text.replaceAll('supervisor stopped', 'newer stopped'));
      for (let round = 0; round < 4; round += 1) await project.ok(UPGRADE, { ...options, ...newer });

      const after = await project.status(options);
      assert.deepEqual([after.pid, after.workers[0].pid], [before.pid, before.workers[0].pid]);
      assert.equal(after.standby_pid !== null, args.includes('-d'));
      assert.equal(project.standbys().length, args.includes('-d') ? 1 : 0);
      await project.ok(['stop', 'brief'], options);
      const [journal, log] = [project.read(after.log_file), project.read(after.workers[1].log_file)];
      assert.doesNotMatch(journal, /unknown|internal error|had died/);
      for (const run of project.lines('runs').slice(0, -1)) {
        assert.equal(log.split(`words of ${run}\n`).length, 2);
        assert.match(journal, new RegExp(`\\(pid ${run}\\) ended: exit 7`));
      }
      kill(pid, 'SIGTERM');
      if (!args.includes('-d')) assert.equal((await started.done).code, 0);
      await until(() => project.processes().length === 0);
      assert.match(args.includes('-d') ? project.read(after.log_file) : started.stdout, /newer stopped/);
    });
  }

  test('a run and a deploy that are waiting get all their output and their true answer', async (t) => {
    const configOf = (V) => ({
      workers: {
        migrate: { command: `echo $V >> migrated; test $V = 1 || ${GATE}`, env: { V }, restart: 'never' },
        a: sleeper({ depends_on: 'migrate', env: { V } }),
      },
      jobs: {
        count: { command: 'n=0; until test -e go; do echo $((n += 1)); sleep 0.002; done; echo "of $n"; exit 5' },
      },
    });
    const project = createProject(t, configOf('1'));
    await project.start();
    const run = project.spawn(['run', 'count']);
    await until(() => run.stdout);
    project.configure(configOf('2'));
    const reload = project.spawn(['reload', '--json']);
    await until(() => project.lines('migrated').length === 2);
    await Promise.all([project.ok(UPGRADE), project.ok(UPGRADE)]);
    await project.ok(UPGRADE);
    project.write('go', '');

    assert.equal((await run.done).code, 5, run.stderr);
    const lines = run.stdout.trimEnd().split('\n');
    assert.deepEqual(lines, [...lines.slice(1).map((_, index) => `${index + 1}`), `of ${lines.length - 1}`]);
    assert.equal((await reload.done).code, 0, reload.stderr);
    assert.equal(JSON.parse(reload.stdout).changed, true);
    assert.deepEqual(project.lines('migrated'), ['1', '2']);
  });

  test("a worker's helper that is watched during a stop runs on, and a hook is waited for", async (t) => {
    const helper = `trap : TERM; echo up; ${GATE}; echo finished > ledger`;
    const worker = `import signal, subprocess; signal.signal(15, lambda *_: None); subprocess.run(["sh", "-c", "${helper}"])`;
    const project = createProject(t, {
      on_event: [{ command: 'echo $$ > hook; exec sleep 1000', timeout: '2s' }],
      workers: { a: { command: ['python3', '-c', worker], ready: { log: '^up$' }, stop_timeout: '30s' } },
      jobs: { bad: { command: 'false' } },
    });
    await project.start();
    const stop = project.spawn(['stop', 'a']);
    await until(() => stop.stdout.includes('waiting for'));
    await project.expect(1, ['run', 'bad']);
    await until(() => project.read('hook'));
    await project.ok(UPGRADE);
    assert.ok(!isAlive(Number(project.read('hook'))));
    project.write('go', '');
    assert.equal((await stop.done).code, 0, stop.stderr);
    assert.deepEqual(project.lines('ledger'), ['finished']);
  });

  test('a version that cannot start is refused, and the old one runs on', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    await project.start();
    const { pid, workers, standby_pid } = await project.status();
    for (const [bundle, edit, cause] of [
      ['daemon.cjs', (text) => text.replace('require("koffi")', 'require("no-such-module")'), /no-such-module/],
      ['daemon.cjs', (text) => text.slice(0, 5000), /cannot start \(exit 1/],
      ['upgraded.cjs', () => '', /it does nothing/],
    ])
      assert.match((await project.expect(1, UPGRADE, install(project, bundle, edit))).stderr, cause);
    const after = await project.status();
    assert.deepEqual([after.pid, after.standby_pid, parentOf(workers[0].pid)], [pid, standby_pid, pid]);
  });

  /** A version that passes its trial, and then waits where Node has no signal handlers yet. */
  const slowToStart = (project) =>
    install(
      project,
      'upgraded.cjs',
      (text) =>
        `if (process.argv[2] !== 'trial') { require('fs').writeFileSync(${JSON.stringify(project.path('gap'))}, ''); for (;;); }\n${text}`,
    );

  test('if the new version dies after all, the standby brings back the old one', async (t) => {
    const project = createProject(t, { workers: { a: sleeper() } });
    await project.start();
    const { pid, workers } = await project.status();
    const upgrade = project.spawn(UPGRADE, slowToStart(project));
    await until(() => project.exists('gap'));
    kill(pid);
    assert.equal((await upgrade.done).code, 1);
    await until(async () => (await project.status()).running);
    assert.deepEqual(await project.pids(), [workers[0].pid]);
  });

  test('a SIGTERM in the moment between the versions still stops all gracefully', async (t) => {
    const command = "trap 'echo finished > ledger; exit' TERM; while :; do sleep 0.02; done";
    const project = createProject(t, { workers: { a: sleeper({ command }) } });
    const { pid } = project.spawn(['start']);
    await until(async () => (await project.status()).workers[0].state === 'running');
    project.spawn(UPGRADE, slowToStart(project));
    await until(() => project.exists('gap'));
    kill(pid, 'SIGTERM');
    await until(() => !isAlive(pid) && project.processes().length === 0);
    assert.deepEqual(project.lines('ledger'), ['finished']);
  });
});
