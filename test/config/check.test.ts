import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createProject } from '../support/project.ts';

test('all mistakes are reported at once, with exit 2, before anything starts', async (t) => {
  const project = createProject(
    t,
    'pidfile: x\nworkers:\n  fine: {command: touch started}\n  a:\n    comand: x\n    restart: no\n',
  );
  const { stderr } = await project.expect(2, ['start', '-d']);
  assert.deepEqual(stderr.match(/(?<=supervisor\.yaml:)\d+/g), ['1', '5', '6']);
  assert.ok(!project.exists('started'));
});

test('check --json fills in every default', async (t) => {
  const project = createProject(t, {
    workers: { a: { command: 'sleep "1 0"', memory_limit: '1.5 GiB', env: { camelCase: '1' } } },
  });
  const { a } = (await project.json(['check'])).workers;
  const expected = {
    argv: ['sleep', '1 0'],
    cwd: project.dir,
    env: { camelCase: '1' },
    instances: 1,
    restart: 'always',
    memory_limit_bytes: 1.5 * 2 ** 30,
    stop_signal: 'SIGTERM',
    stop_timeout_ms: 300_000,
    backoff: { min_ms: 100, max_ms: 30_000 },
  };
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, a[key]])), expected);
  assert.deepEqual([a.log.max_size_bytes, a.log.keep, a.log.timestamps], [50 * 2 ** 20, 5, true]);
});

test('check --json shows no value of an env file and no secret, wherever it ends up', async (t) => {
  const a = {
    command: ['sleep', '--dsn=${STORE}', '${WORKER_NAME}'],
    env: { COPY: '${PIN}', MODE: 'typed', API_KEY: 'hush-typed', REGION: '${REGION}' },
    health: { http: 'http://127.0.0.1/?t=${CHECK_TOKEN}' },
  };
  const project = createProject(
    t,
    { defaults: { env_file: '.env' }, on_event: { url: '${HOOK}' }, workers: { accounts: a } },
    { '.env': 'STORE=hush-store\nPIN=4711\nMODE=hush-overridden\nHOOK=http://127.0.0.1/hush\nUNUSED=hush\n' },
  );
  const settings = await project.json(['check'], { env: { CHECK_TOKEN: 'hush-token', REGION: 'europe-west' } });
  assert.doesNotMatch(JSON.stringify(settings), /hush|4711/);
  const { argv, env } = settings.workers.accounts;
  assert.deepEqual(argv, ['sleep', '--dsn=***', 'accounts']);
  assert.deepEqual([env.UNUSED, env.MODE, env.REGION], ['***', 'typed', 'europe-west']);
});

test("a command's script that is not there, which a build may yet make, is a warning", async (t) => {
  const project = createProject(t, { workers: { a: { command: 'node dist/main.js 2>&1' } } });
  assert.match((await project.ok(['check'])).stderr, /a: the script .*dist\/main\.js does not exist/);
});

test('show and check --json hide the same of a command', async (t) => {
  const a = {
    command: ['echo', '--password', 'abc123xyz', '${DB_PASSWORD:-fallbackpw}', '${STORE}', '--env=production'],
    env_file: '.env',
    health: { command: 'echo --token t' },
  };
  const project = createProject(t, { workers: { a } }, { '.env': 'STORE=hush\nAPP_ENV=production\n' });
  const { argv, health } = (await project.json(['check'])).workers.a;
  assert.deepEqual(argv, ['echo', '--password', '***', '***', '***', '--env=production']);
  assert.deepEqual(health.argv, ['echo', '--token', '***']);
  assert.deepEqual((await project.json(['show', 'a'])).a.command, argv);
});
