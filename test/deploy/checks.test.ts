import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { describe, test } from 'node:test';
import { createUser, NEEDS_ROOT } from '../support/accounts.ts';
import { freePort } from '../support/ports.ts';
import { environmentOf, isAlive, kill, readProc } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { eventsOf, holder, sleeper } from '../support/workers.ts';

const QUICK = { every: '100ms', timeout: '1s', failures: 2 };
const SERVER = `const { existsSync } = require('fs');
const timer = setInterval(() => existsSync('listen') && (clearInterval(timer), server.listen(process.argv[2], '127.0.0.1')), 20);
const server = require('http').createServer((_, response) => response.writeHead(existsSync('sick') ? 500 : 200).end());`;

describe('ready, health, depends_on and user', { concurrency: 3 }, () => {
  test('port, http and command readiness wait for what they name', async (t) => {
    const port = await freePort();
    const workers = {
      http: { script: 'server.cjs', args: [port], ready: { http: `http://127.0.0.1:${port}/` } },
      port: sleeper({ ready: { port, external: true } }),
      command: sleeper({ ready: { command: 'test -e listen' } }),
    };
    const project = createProject(t, { workers }, { 'server.cjs': SERVER });
    const start = project.spawn(['start', '-d']);
    await until(() => start.stdout.includes('waiting for'));
    assert.deepEqual(
      (await project.status()).workers.map(({ state }) => state),
      Array(3).fill('starting'),
    );
    project.write('listen', '');
    assert.equal((await start.done).code, 0);
  });

  test('a frozen worker fails its health check and is replaced; so is one that answers 500', async (t) => {
    const port = await freePort();
    const http = `http://127.0.0.1:${port}/`;
    const project = createProject(
      t,
      { workers: { a: { script: 'server.cjs', args: [port], ready: { port }, health: { http, ...QUICK } } } },
      { 'server.cjs': SERVER, listen: '' },
    );
    await project.start();
    const { pid } = await project.worker('a');
    kill(pid, 'SIGSTOP');
    await until(() => !isAlive(pid));
    await until(async () => (await project.cli(['status'])).code === 0);
    const frozen = (await project.exits('a')).at(-1);
    assert.deepEqual([frozen.reason, frozen.detail], ['unhealthy', 'no answer in time']);
    project.write('sick', '');
    await until(async () => (await project.exits('a'))[0].detail === 'HTTP status 500');
    await project.expect(1, ['status']);
  });

  test('a health command that hangs is timed out and leaves no process, even across a killed supervisor', async (t) => {
    const health = { command: 'setsid sleep 1001 & sleep 1002', every: '100ms', timeout: '2s', failures: 1 };
    const project = createProject(t, { workers: { a: sleeper({ health }) } });
    const hung = () => project.processes().filter((pid) => /^sleep.100[12]/.test(readProc(pid, 'cmdline')));
    await project.start();
    const exit = await until(async () => (await project.exits('a'))[0]);
    assert.deepEqual([exit.reason, exit.detail], ['unhealthy', 'timed out after 2s']);
    assert.ok(hung().length <= 2);
    await until(() => hung().length === 2);
    await project.killSupervisor();
    await project.ok(['stop']);
    assert.deepEqual(project.processes(), []);
  });

  test('silence is unhealthy, and output is not', async (t) => {
    const project = createProject(t, {
      workers: {
        a: sleeper({
          command: 'while :; do test -e quiet || echo busy; sleep 0.1; done',
          health: { silence: '1500ms' },
        }),
      },
    });
    await project.start();
    await until(async () => (await project.worker('a')).uptime_ms > 2500);
    assert.deepEqual(await project.exits('a'), []);
    project.write('quiet', '');
    assert.equal((await until(async () => (await project.exits('a'))[0])).detail, 'no output for 1.5s');
  });

  test('part of a line breaks a silence', async (t) => {
    const command = 'while :; do echo line; sleep 2.2; printf .; sleep 2.2; done';
    const project = createProject(t, { workers: { a: sleeper({ command, health: { silence: '3s' } }) } });
    await project.start();
    await until(async () => (await project.worker('a')).uptime_ms > 4500 || (await project.exits('a')).length > 0);
    assert.deepEqual(await project.exits('a'), []);
  });

  test('a dependent starts after its dependency is ready, and stops before it', async (t) => {
    const project = createProject(t, {
      workers: {
        app: holder({ depends_on: 'db' }),
        db: holder({ autostart: false, ready: { command: 'test -e go' } }),
      },
    });
    const start = project.spawn(['start', '-d']);
    await until(() => project.exists('ledger'));
    assert.deepEqual((await project.worker('app')).waiting_for, ['db']);
    project.write('go', '');
    assert.equal((await start.done).code, 0);
    const stop = project.spawn(['stop']);
    await until(() => stop.stdout.includes('waiting for'));
    assert.deepEqual(eventsOf(project, 'db.0'), ['began']);
    project.write('finish', '');
    await stop.done;
    assert.deepEqual(project.lines('ledger'), [
      'db.0 began',
      'app.0 began',
      'app.0 SIGTERM',
      'app.0 finished',
      'db.0 SIGTERM',
      'db.0 finished',
    ]);
  });

  test('a failing dependency is named, and its dependents follow once it works', async (t) => {
    const db = {
      command: 'test -e broken && exit 1; echo up; exec sleep 1000',
      ready: { log: 'up' },
      backoff: { max: '200ms' },
    };
    const project = createProject(
      t,
      { workers: { web: sleeper({ depends_on: 'app' }), app: sleeper({ depends_on: 'db' }), db } },
      { broken: '' },
    );
    assert.match((await project.expect(1, ['start', '-d'])).stderr, /app\.0: waits for db/);
    rmSync(project.path('broken'));
    await until(async () => (await project.worker('web')).state === 'running');
  });

  test(
    'user brings its real groups, HOME and USER, and one that we cannot become is an error',
    NEEDS_ROOT,
    async (t) => {
      const project = createProject(t, null);
      const user = createUser(t, project);
      const command = 'echo "$(id -un) $(id -Gn)" > /dev/stdout; exec sleep 1000';
      project.configure({
        defaults: { ready: { log: '.' } },
        workers: { a: { command, user: user.name }, b: { command, user: 'nobody' } },
      });
      await project.start();
      assert.match(await project.log('a'), new RegExp(` ${user.name} ${user.name} users\n$`));
      assert.match(await project.log('b'), / nobody nogroup\n$/);
      const { pid } = await project.worker('a');
      assert.deepEqual([environmentOf(pid).HOME, environmentOf(pid).USER], [user.home, user.name]);
      assert.match(readProc(pid, 'status'), new RegExp(`Uid:(\t${user.uid}){4}\n[^]*CapPrm:\t0+\n`));
      await project.ok(['stop']);
      assert.match(
        (await project.expect(2, ['start', '-d'], user.as)).stderr,
        /only root can run a process as "nobody"/,
      );
    },
  );

  test("a check command's output shows in the cause, without its secrets", async (t) => {
    const health = { command: 'echo "$API_TOKEN refused by mysql://app:hunter22@db"; exit 1', ...QUICK };
    const project = createProject(t, { workers: { a: sleeper({ health, env: { API_TOKEN: 'correct-horse' } }) } });
    await project.start();
    assert.equal(
      (await until(async () => (await project.exits('a'))[0])).detail,
      'exit 1: *** refused by mysql://app:***@db',
    );
  });

  test('each line that a person would call ready passes', async (t) => {
    const printers = {
      prompt: "printf 'now ready'",
      colour: String.raw`printf '\033[1;32mnow\033[0m ready\033(B\033[m \n'`,
      crlf: String.raw`printf 'now ready\r\n'`,
      progress: String.raw`printf '50%%\rnow ready\n'`,
      stderr: 'echo now ready >&2',
      split: "printf 'now re'; echo noise >&2; sleep 1.5; echo ady",
    };
    const workers = Object.fromEntries(
      Object.entries(printers).map(([name, print]) => [name, { command: `${print}; exec sleep 1000` }]),
    );
    const defaults = { ready: { log: '^now ready$', timeout: '15s' }, log: { stderr_file: 'errors' } };
    const project = createProject(t, { defaults, workers });
    await project.start();
    assert.deepEqual(new Set((await project.status()).workers.map(({ state }) => state)), new Set(['running']));
  });

  test('no pattern stalls the supervisor, and each still passes on its line', async (t) => {
    const words = 'loading all the configuration files of the application from the usual places';
    const command = `yes '${words}, ready' | head -n 2000; echo 'not ${words} ready'; until [ -e go ]; do sleep 0.05; done; echo 'so so ready'; exec sleep 1000`;
    const patterns = [
      String.raw`^(\w+ ?)+o ready$`,
      String.raw`^(\w+ ?){1,50}o ready$`,
      String.raw`^(?=(\w+ ?)+o ready$).*ready`,
      String.raw`^(\w+ ?)+\1ready$`,
    ];
    const workers = Object.fromEntries(patterns.map((log, index) => [`w${index}`, { command, ready: { log } }]));
    const project = createProject(t, { log_dir: 'logs', workers });
    const start = project.spawn(['start', '-d']);
    await until(() => Object.keys(workers).every((name) => project.read(`logs/${name}.log`).includes(' not ')));
    assert.deepEqual(new Set((await project.status()).workers.map(({ state }) => state)), new Set(['starting']));
    project.write('go', '');
    assert.equal((await start.done).code, 0);
  });

  test('a variable in a check reaches neither why, status, the log nor an alert', async (t) => {
    const port = await freePort();
    const ready = {
      log: { log: 'up ${HOOK} ${PIN_KEY}' },
      http: { http: `http://\${HOOK}.localhost:${port}/\${HOOK}` },
      port: { port: `\${HOOK}.localhost:${port}` },
      list: { command: ['sh', '-c', 'printf "cannot get $0 %0190d" 0; exit 1', '${HOOK}'] },
      string: { command: 'echo "cannot get $HOOK"; exit 1' },
      missing: { command: ['/no/${HOOK}'] },
    };
    const workers = Object.fromEntries(
      Object.entries(ready).map(([name, check]) => [
        name,
        { command: 'echo "GET /$HOOK"; exec sleep 1000', restart: 'never', ready: { ...check, timeout: '2s' } },
      ]),
    );
    const project = createProject(t, { on_event: { command: 'cat >> events' }, workers });
    const start = await project.expect(1, ['start', '-d'], { env: { HOOK: 'Correct-horse', PIN_KEY: 'zq7' } });
    await until(() => project.lines('events').length === 6);
    const exits = (await Promise.all(Object.keys(ready).map(project.exits))).flat();
    for (const { detail } of exits) assert.match(detail, /^never ready: /);
    const told = [
      start.stderr,
      exits,
      await project.status(),
      await project.log('tsup-ervisor'),
      project.read('events'),
    ];
    assert.doesNotMatch(JSON.stringify(told), /orse|zq7/);
  });
});
