import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { describe, test } from 'node:test';
import { shellQuote } from '../../src/core/text.ts';
import { NEEDS_ROOT } from '../support/accounts.ts';
import { freePort } from '../support/ports.ts';
import { isAlive, kill, parentOf } from '../support/processes.ts';
import { BIN, createProject } from '../support/project.ts';
import { CURRENT, release } from '../support/releases.ts';
import { openTerminal } from '../support/terminal.ts';
import { until } from '../support/until.ts';
import { eventsOf, holder, sleeper } from '../support/workers.ts';

const EXEC = `${shellQuote(process.execPath)} ${shellQuote(BIN)} exec`;
const untilState = (project, label, state) =>
  until(async () => {
    const row = await project.worker(label);
    return row.state === state && row;
  });

describe('exec', { concurrency: 3, timeout: 90_000 }, () => {
  test('runs a command as a run would be, with or without a supervisor', async (t) => {
    const project = createProject(t, null);
    const config = (V) => ({
      workers: { m: { command: 'true', restart: 'never' }, a: sleeper({ env: { V }, instances: 2, depends_on: 'm' }) },
    });
    release(project, 'r1', config('one'));
    const script = 'echo "$(pwd -P) $V $WORKER_INSTANCE $FROM $1 $(cat)"; yes | head -0; exit 7';
    const show = async () => {
      const options = { ...CURRENT, input: 'in', env: { FROM: 'caller' } };
      const run = await project.expect(7, ['exec', 'a.1', '--', 'sh', '-c', script, 'sh', '$V; *'], options);
      return run.stdout + run.stderr;
    };
    assert.equal(await show(), `${project.path('releases/r1')} one 1 caller $V; * in\n`);
    await project.start({ ...CURRENT, env: { FROM: 'start' } });
    release(project, 'r2', config('two'));
    const unmigrated = `${project.path('releases/r1')} one 1 start $V; * in\n`;
    assert.equal(await show(), unmigrated);
    assert.match((await project.expect(1, ['exec', 'm'], CURRENT)).stderr, /cannot be held/);
    await project.killSupervisor(CURRENT);
    assert.equal(await show(), unmigrated);
    assert.equal((await project.cli(['exec', 'a', '--', 'sh', '-c', 'kill -USR1 $$'], CURRENT)).signal, 'SIGUSR1');
    assert.match((await project.expect(127, ['exec', 'a', '--', 'nope'], CURRENT)).stderr, /nope: not found/);
    for (const words of [['--'], ['sh', '-c', 'ls']]) await project.expect(2, ['exec', 'a', ...words], CURRENT);
  });

  test('runs as the user', NEEDS_ROOT, async (t) => {
    const project = createProject(t, { log_dir: 'logs', workers: { a: sleeper({ user: 'nobody' }) } });
    const { stdout } = await project.ok(['exec', 'a', '--', 'sh', '-c', 'echo $(id -un) $(id -G) $USER']);
    assert.equal(stdout, 'nobody 65534 nobody\n');
  });

  test('holds an instance for a debugger, through Ctrl-Z, until Ctrl-C', async (t) => {
    const code = 'import sys, time\nif sys.stdin.isatty(): breakpoint()\nprint("working")\ntime.sleep(1000)\n';
    const workers = { a: { command: '/usr/bin/python3 a.py', ready: { log: 'working' } } };
    const project = createProject(t, { workers }, { 'a.py': code });
    const [{ press, shows }] = await Promise.all([openTerminal(project), project.start()]);
    await press(`${EXEC} a`, 'Enter');
    await shows(/a\.0 is held/, /\(Pdb\)/);
    await press('C-z');
    await shows(/Stopped/);
    assert.match((await project.ok(['status'])).stdout, /a\.0 +held .* by exec \(pid \d+\)/);
    await project.expect(75, ['exec', 'a']);
    await press('fg', 'Enter', '6 * 7', 'Enter');
    await shows(/42$/m);
    await press('import signal; signal.signal(2, signal.SIG_DFL); print(6 * 8)', 'Enter');
    await shows(/48$/m);
    await press('C-c');
    await untilState(project, 'a', 'running');
    await press('echo code $?', 'Enter');
    await shows(/code 130/);
  });

  test('a hold outlasts a deploy and its supervisor, and ends with its terminal', async (t) => {
    const project = createProject(t, { workers: { a: holder() } });
    const [{ press, tmux }] = await Promise.all([openTerminal(project), project.start()]);
    const events = () => eventsOf(project, 'a.0').filter((event) => event !== 'SIGHUP');
    await press(`${EXEC} a`, 'Enter');
    await until(() => events().includes('SIGTERM'));
    await project.ok(['restart', '--supervisor']);
    project.write('finish.0', '');
    await until(() => events().length === 4);
    const { held_by: pid } = await untilState(project, 'a', 'held');
    rmSync(project.path('finish.0'));

    project.configure({ workers: { a: holder({ env: { V: 'new' } }) } });
    assert.match((await project.expect(1, ['reload'])).stderr, /a: was not tried, as exec held/);
    await project.killSupervisor();
    await project.start();
    assert.equal((await project.worker('a')).held_by, pid);
    kill(Number(await tmux('display', '-p', '#{pid}')));
    await until(() => events().includes('SIGTERM', 4));
    assert.ok(isAlive(pid));
    project.write('finish', '');
    await untilState(project, 'a', 'running');
    const life = ['began', 'SIGTERM', 'finished'];
    assert.deepEqual(events(), [...life, ...life, 'began']);
  });

  test('what a killed exec has left is stopped first, also with no supervisor before', async (t) => {
    const project = createProject(t, {
      workers: { a: holder({ script: undefined, command: `node ${holder().script}; true` }) },
    });
    const held = project.spawn(['exec', 'a']);
    await until(() => held.stdout === 'up\n');
    await project.start();
    assert.ok(project.processes().some((pid) => parentOf(pid) === held.pid));
    kill(held.pid);
    await until(() => eventsOf(project, 'a.0').includes('SIGTERM'));
    assert.equal((await project.worker('a')).state, 'held');
    project.write('finish', '');
    await untilState(project, 'a', 'running');
    assert.deepEqual(eventsOf(project, 'a.0'), ['began', 'SIGTERM', 'finished', 'began']);
  });

  test('a server gets its port, or beside other instances one of its own, and stop ends it', async (t) => {
    const code =
      "require('http').createServer((_, r) => r.end(String(process.pid))).listen(process.env.PORT, () => console.log('up'));";
    const port = await freePort();
    const api = { script: 'api.cjs', listen: port, instances: 2, ready: { http: `http://127.0.0.1:${port}/` } };
    const project = createProject(t, { workers: { api } }, { 'api.cjs': code });
    const pidAt = async (at) =>
      Number(await (await fetch(`http://127.0.0.1:${at}`, { headers: { connection: 'close' } })).text());
    await project.start();
    const first = project.spawn(['exec', 'api']);
    const [, own] = await until(() => first.stdout && /listens on 127.0.0.1:(\d+)/.exec(first.stderr));
    assert.equal(await pidAt(own), first.pid);
    const second = project.spawn(['exec', 'api']);
    await until(() => second.stdout);
    assert.equal(await pidAt(port), second.pid);
    await project.ok(['stop']);
    assert.deepEqual([(await first.done).code, (await second.done).code], [0, 0]);
  });

  test('a held worker is stopped as one when a deploy makes it a job', async (t) => {
    const project = createProject(t, { workers: { a: sleeper({ command: 'echo in; exec sleep 1000' }) } });
    await project.start();
    const held = project.spawn(['exec', 'a']);
    await until(() => held.stdout);
    project.configure({ jobs: { a: { command: 'true', stop_timeout: 'never' } } });
    await project.ok(['reload']);
    assert.equal((await held.done).signal, 'SIGTERM');
  });

  test('a held job has no other run', async (t) => {
    const project = createProject(t, { jobs: { j: { command: 'echo in; cat', schedule: '0 0 1 1 *' } } });
    const [{ press, shows }] = await Promise.all([openTerminal(project), project.start()]);
    await press(`${EXEC} j`, 'Enter');
    await shows(/^in$/m);
    await project.expect(75, ['run', 'j']);
    await press('C-d');
    await until(async () => (await project.job('j')).state === 'idle');
    await project.ok(['run', 'j']);
  });
});
