import assert from 'node:assert/strict';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { forInstance } from '../../src/core/spec.ts';
import { assertNamed, assertRefused, imported } from './support.ts';

const app = (t, keys, options, files = {}) =>
  imported(
    t,
    { 'pm2.json': JSON.stringify({ apps: [{ name: 'a', script: 'a.js', ...keys }] }), 'a.js': '', ...files },
    options,
  );

test('every file type gives the same worker', (t) => {
  const body = "{ name: 'a', script: 'a.js', args: '-n 2', kill_timeout: 1500, env: { N: 10 }, }";
  const files = {
    'ecosystem.config.js': `console.log('noise'); setInterval(() => {}, 99); module.exports = { apps: [${body}] }`,
    'ecosystem.config.cjs': `module.exports = ${body}`,
    'ecosystem.config.mjs': `export default { apps: [${body}] }`,
    'named.mjs': `export const apps = [${body}]`,
    'pm2.json': `\ufeff// a comment\r\n[${body}]`,
    'pm2.yml': 'x: &x {kill_timeout: 1500}\napps:\n  - <<: *x\n    script: a.js\n    args: -n 2\n    env: {N: 10}',
  };
  for (const [name, text] of Object.entries(files)) {
    const { load, folder, yaml } = imported(t, { [name]: text });
    const { a } = load();
    assert.deepEqual(
      [a.argv, a.stopSignal, a.stopTimeoutMs, a.env.N],
      [[join(folder, 'a.js'), '-n', '2'], 'SIGINT', 1500, '10'],
      name,
    );
    assert.doesNotMatch(yaml, /noise/);
  }
});

for (const [keys, argv] of [
  [{ script: 'npm', args: 'run queue' }, ['npm', 'run', 'queue']],
  [{ script: 'php', args: ['artisan', 'a b', 3] }, ['php', 'artisan', 'a b', '3']],
  [{ script: 'php artisan queue:work' }, ['php', 'artisan', 'queue:work']],
  [{ script: 'a && b $X' }, ['bash', '-c', 'a && b $X']],
  [{ script: 'artisan', interpreter: 'php', interpreterArgs: '-d x=1' }, ['php', '-d', 'x=1', '@/artisan']],
  [
    { node_args: ['--expose-gc'], args: `"a b" --n="c d" $X` },
    ['node', '--expose-gc', '@/a.js', 'a b', '--n="c d"', '$X'],
  ],
  [{ interpreter: 'none' }, ['@/a.js']],
  [{ script: 'w.sh' }, ['bash', '@/w.sh']],
  [{ script: 'w.py', cwd: 'sub', interpreter: 'venv/bin/python' }, ['@/sub/venv/bin/python', '@/sub/w.py']],
  [{ script: 'bin/www' }, ['node', '@/bin/www']],
]) {
  test(`runs ${JSON.stringify(keys)}`, (t) => {
    const { load, folder } = app(t, keys, {}, { artisan: '<?php', 'bin/www': 'require("x")' });
    assert.deepEqual(
      load().a.argv,
      argv.map((word) => word.replace('@', folder)),
    );
  });
}

test('--env lays its variables over env, and those over the deploy section', (t) => {
  const files = {
    'a.json': JSON.stringify({
      apps: {
        name: 'a',
        script: 'a.js',
        env: { A: 'env', B: 'env', J: { k: [1] } },
        env_live: { B: 'live' },
        env_test: {},
      },
      deploy: { live: { env: { A: 'deploy', C: 'deploy' } } },
    }),
  };
  const result = imported(t, files, { envName: 'live' });
  const { A, B, C, J } = result.load().a.env;
  assert.deepEqual([A, B, C, J], ['env', 'live', 'deploy', '{"k":[1]}']);
  assertNamed(result, 'env_test', 'deploy');
  assertNamed(imported(t, files), 'env_live', '--env');
  assert.throws(() => imported(t, files, { envName: 'lvie' }), { exitCode: 2, message: /env_lvie.*"live", "test"/ });
});

for (const [keys, instances, listen, source = '', files = {}] of [
  [{ instances: 3, exec_mode: 'fork', env: { PORT: 80 } }, 3, []],
  [{ instances: 'max', script: 'w.php' }, availableParallelism(), []],
  [{ instances: 4, exec_mode: 'cluster' }, 1, [], 'app.listen(config.where)'],
  [{ instances: '4' }, 4, [], 'consume()'],
  [
    { instances: 4, env: { PORT: 80 } },
    4,
    ['[::]:80'],
    "require('./app')",
    { 'app.js': 'app.listen(process.env.PORT)' },
  ],
  [{ instances: 4, exec_mode: 'cluster', env: { PORT: 80 } }, 4, [], 'consume()'],
  [{ instances: 4, env: { PORT: 80, HOST: '127.0.0.1' } }, 4, ['127.0.0.1:80'], 'app.listen(port, process.env.HOST)'],
  [
    { instances: 4, env: { PORT: 80, M_PORT: 81 } },
    4,
    ['[::]:80', '127.0.0.1:81'],
    'a.listen(port); m.listen(process.env.M_PORT, "localhost")',
  ],
  [{ instances: 4, env: { PORT: 80 } }, 4, ['[::]:81'], 'app.listen(81)'],
  [
    { instances: 4, env: { PORT: 80 } },
    4,
    ['[::]:80', '[::]:9100'],
    'app.listen(port); metrics.listen({ port: 9100 })',
  ],
  [{ instances: 4, args: 'start -p 3005' }, 4, ['[::]:3005'], 'serve()'],
  [{ exec_mode: 'cluster' }, 1, ['[::]:3000'], 'app.listen(process.env.PORT || 3000)'],
  [{ instances: 4 }, 4, ['[::]:8080'], 'app.listen(process.env.PORT || 3000)', { '.env': 'PORT=8080' }],
  [{ instances: 4 }, 4, ['127.0.0.1:3000'], 'const port = 3000; app.listen(port, "127.0.0.1")'],
]) {
  test(`${JSON.stringify(keys)} ${source} has ${instances} instances on ${listen}`, (t) => {
    const result = app(t, keys, {}, { 'a.js': source, ...files });
    const { a } = result.load();
    assert.deepEqual([a.instances, a.listen.map(({ address }) => address)], [instances, listen]);
    if (keys.instances === 4) assertNamed(result, 'cluster');
  });
}

test('wait_ready waits for the message, and for no less than a minute', (t) => {
  const readyOf = (keys) => app(t, { wait_ready: true, ...keys }).load().a.ready;
  assert.deepEqual(readyOf({ listen_timeout: 3000 }), { kind: 'notify', timeoutMs: 60_000 });
  assert.deepEqual(readyOf({ listen_timeout: 90_000, min_uptime: 5000 }), { kind: 'notify', timeoutMs: 90_000 });
  assert.equal(readyOf({ script: 'w.php' }).kind, 'after');
});

test('increment_var counts up', (t) => {
  const ports = (first) =>
    Object.values(
      app(t, { exec_mode: 'fork', instances: 2, increment_var: 'PORT', env: { PORT: first } }).load(),
    ).flatMap(({ instances, env }) =>
      Array.from({ length: instances }, (_, n) => forInstance(`${env.NODE_APP_INSTANCE}:${env.PORT}`, n)),
    );
  assert.deepEqual(ports(3000), ['0:3000', '1:3001']);
  assert.deepEqual(ports(3009), ['0:3009', '1:3010']);
});

test('cron_restart makes a job of an app that nothing else restarts, and otherwise restart_at', (t) => {
  for (const keys of [{ autorestart: false }, { stop_exit_codes: [0], autostart: false }])
    assert.equal(app(t, { cron_restart: '*/5 * * * *', ...keys }).load().a.job.schedule, '*/5 * * * *');
  for (const [keys, restart] of [
    [{}, 'always'],
    [{ stop_exit_codes: [0] }, 'on-failure'],
  ]) {
    const { a } = app(t, { cron_restart: '0 3 * * *', ...keys }).load();
    assert.deepEqual(
      [a.job, a.restart, a.restartAt, a.stdin],
      [null, restart, [{ schedule: '0 3 * * *', timezone: null }], 'open'],
    );
  }
});

test('watch and ignore_watch start at the cwd, and an app without autorestart waits for a save', (t) => {
  const result = app(t, { cwd: 'sub', watch: ['lib'], ignore_watch: ['tmp', 'lib/x', '\\.md$'] });
  const { cwd, watch } = result.load().a;
  assert.deepEqual(watch, {
    paths: [{ base: `${cwd}/lib`, glob: null }],
    ignoredNames: ['tmp'],
    ignoredPaths: [{ base: `${cwd}/lib/x`, glob: null }],
  });
  assertNamed(result, 'ignore_watch');
  const { a } = app(t, { watch: true, autorestart: false }).load();
  assert.deepEqual([a.watch.paths[0].base, a.restart, a.maxRestarts], [a.cwd, 'on-failure', 0]);
});

test('limits, delays and logs are carried over, and the rest is named', (t) => {
  const left = { watch_delay: 1, max_restarts: 3, gid: 'x', frobnicate: 1 };
  const result = app(t, {
    ...left,
    max_memory_restart: '1500M',
    restart_delay: 4000,
    cwd: 'sub',
    output: 'o.log',
    error_file: 'NULL',
    time: true,
    autostart: false,
  });
  const { a } = result.load();
  assert.deepEqual([a.memoryLimitBytes, a.backoff, a.autostart], [1500 * 2 ** 20, { minMs: 4000, maxMs: 4000 }, false]);
  assert.deepEqual(
    [a.log.file, a.log.stderrFile, a.log.timestamps],
    [join(result.folder, 'sub/o.log'), '/dev/null', true],
  );
  assertNamed(result, ...Object.keys(left), 'restart_delay');
  assert.deepEqual(app(t, { exp_backoff_restart_delay: 200 }).load().a.backoff, { minMs: 200, maxMs: 15_000 });
  assert.equal(app(t, { autorestart: false }).load().a.restart, 'never');
});

for (const [name, text, line, cause] of [
  ['a.json', '{"apps": [\n{"script": "a.js"\n"name": 1}]}', 3, /invalid character/],
  ['a.yml', 'apps:\n  - script: a.js\n\tname: a', 3, /tabs/],
  ['a.js', 'module.exports = {\n  apps: [,\n  }', 3, /SyntaxError/],
  ['a.mjs', 'export default {\n  apps: [,\n  }', 3, /SyntaxError/],
  ['a.js', '\nrequire("absent");', 2, /Cannot find module 'absent'/],
  ['a.js', 'process.exit(0)', 1, /it exited/],
  ['a.json', '{"apps": [\n{"name": "a"}]}', 2, /no "script"/],
  ['a.json', '{"script": "a.js",\n"max_memory_restart": "lots"}', 2, /a size/],
  ['a.json', '{"script": "a.js",\n"cron_restart": "61 * * * *"}', 2, /cron schedule/],
  ['a.json', '{"script": "a.js",\n"args": ["\\u0000"]}', 2, /NUL/],
  ['package.json', '{"name": "shop"}', 1, /"apps"/],
]) {
  test(`refuses ${name} with ${JSON.stringify(text)}`, (t) => assertRefused(t, { [name]: text }, line, cause));
}
