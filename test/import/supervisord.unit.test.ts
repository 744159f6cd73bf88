import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { argvOf, assertNamed, assertRefused, imported } from './support.ts';

const program = (t, keys, options) => imported(t, { 'a.conf': `[program:a]\ncommand=sleep 9\n${keys}\n` }, options);

test('a Laravel worker keeps its limits, and each key that differs is named', (t) => {
  const result = imported(t, {
    'worker.conf': `[program:queue]
process_name=%(program_name)s_%(process_num)02d
command=php /srv/shop/artisan queue:work --tries=3 ; the default queue
directory=/srv/shop
autorestart=true
stopasgroup=true
numprocs=8
redirect_stderr=true
stdout_logfile=/var/log/queue-%(process_num)02d.log
stdout_logfile_maxbytes=1500KB
stdout_logfile_backups=3
stopsignal=QUIT
stopwaitsecs=3601
startsecs=5
startretries=7
stopwaitsec=1
`,
  });
  const { queue } = result.load();
  assert.deepEqual(queue.argv, ['php', '/srv/shop/artisan', 'queue:work', '--tries=3']);
  assert.deepEqual(
    [
      queue.cwd,
      queue.instances,
      queue.restart,
      queue.stopSignal,
      queue.stopTimeoutMs,
      queue.ready.afterMs,
      queue.maxRestarts,
    ],
    ['/srv/shop', 8, 'always', 'SIGQUIT', 3_601_000, 5000, null],
  );
  assert.deepEqual(queue.log, {
    file: '/var/log/queue.log',
    stderrFile: null,
    maxSizeBytes: 1_536_000,
    keep: 3,
    timestamps: false,
  });
  assertNamed(
    result,
    'process_name',
    'stopasgroup',
    'stdout_logfile',
    'startretries',
    'stopwaitsec:',
    '"stopwaitsecs"',
  );
});

for (const [keys, restart] of [
  ['', 'on-failure'],
  ['autorestart=unexpected', 'on-failure'],
  ['autorestart=False', 'never'],
  ['AutoRestart: 1', 'always'],
]) {
  test(`"${keys}" restarts ${restart}`, (t) => assert.equal(program(t, keys).load().a.restart, restart));
}

for (const [keys, file, stderrFile] of [
  ['stdout_logfile=AUTO', '/state/logs/a.log', null],
  ['stdout_logfile=/dev/stdout\nstdout_logfile_maxbytes=0\nstderr_logfile=/dev/fd/2', '/state/logs/a.log', null],
  ['stdout_logfile=NONE\nredirect_stderr=true', '/dev/null', null],
  ['stdout_logfile=NONE', '/state/logs/a.log', null],
  ['stdout_logfile=none\nstderr_logfile=/e.log', '/dev/null', '/e.log'],
  ['stdout_logfile=/o.log\nstderr_logfile=NONE', '/o.log', '/dev/null'],
  ['stdout_logfile=/o.log\nstderr_logfile=/e.log\nredirect_stderr=yes', '/o.log', null],
]) {
  test(`logs: ${keys.replaceAll('\n', ', ')}`, (t) => {
    const { log } = program(t, keys).load().a;
    assert.deepEqual([log.file, log.stderrFile], [file, stderrFile]);
  });
}

test('variables stay references, in numbers too', (t) => {
  const result = program(
    t,
    'command=pay --key=%(ENV_KEY)s 100%% $HOME ${X}\nenvironment=DSN="db://%(ENV_KEY)s@h"\nnumprocs=%(ENV_N)s\nstopwaitsecs=%(ENV_N)s\nautostart=%(ENV_ON)s',
    { env: { KEY: 'hunter2', N: '2', ON: 'true' } },
  );
  assert.doesNotMatch(result.yaml + result.notes, /hunter2/);
  const { a } = result.load({ KEY: 'new', N: '3', ON: 'false' });
  assert.equal(a.stdin, 'open');
  assert.deepEqual(a.argv, ['pay', '--key=new', '100%', '$HOME', '${X}']);
  assert.deepEqual([a.env.DSN, a.instances, a.stopTimeoutMs, a.autostart], ['db://new@h', 3, 3000, false]);
});

test('a variable that is not set is named', (t) => assertNamed(program(t, 'environment=A=%(ENV_ABSENT)s'), 'ABSENT'));

test('a command from a variable that is not set yet is split when it runs, and fails without it', (t) => {
  const result = program(t, 'command=%(ENV_CMD)s c');
  const [shell, ...args] = result.load().a.argv;
  const run = (env) => execFileSync(shell, args, { env, encoding: 'utf8', stdio: 'pipe' });
  assert.equal(run({ CMD: 'printf <%s> a *' }), '<a><*><c>');
  assert.throws(() => run({}), /CMD/);
  assertNamed(result, 'CMD: not set here');
});

test('process_num is WORKER_INSTANCE where that can say it, else there is a worker for each', (t) => {
  const numbered = (keys) => program(t, `command=serve %(process_num)02d\n${keys}`).load();
  assert.deepEqual(argvOf(numbered('numprocs=3').a, 2), ['serve', '02']);
  assert.deepEqual(argvOf(numbered('numprocs=3\nnumprocs_start=8000').a, 2), ['serve', '8002']);
  const words = (specs) => Object.values(specs).map(({ name, argv, instances }) => `${name} ${argv[1]} ${instances}`);
  assert.deepEqual(words(numbered('numprocs=2\nnumprocs_start=9')), ['a-9 09 1', 'a-10 10 1']);
  assert.equal(words(numbered('numprocs=11')).at(-1), 'a-10 10 1');
  const folders = Object.values(numbered('numprocs=2\ndirectory=/d%(process_num)s')).map(({ cwd }) => cwd);
  assert.deepEqual(folders, ['/d0', '/d1']);
});

test('priorities give the order and hold up nothing, and a group prefixes its members', (t) => {
  const result = imported(t, {
    'a.conf': `[program:web]\ncommand=a\n[program:db]\ncommand=a\npriority=1\n[program:tool]\ncommand=a\npriority=2\nautostart=false
[group:g]\nprograms=two, one\npriority=5\n[program:one]\ncommand=a %(group_name)s\npriority=1\n[program:two]\ncommand=a`,
  });
  const specs = result.load();
  const order = Object.values(specs).map(({ name, dependsOn }) => `${name}<${dependsOn}`);
  assert.deepEqual(order, ['db<', 'tool<', 'g:one<', 'g:two<', 'web<']);
  assert.deepEqual(specs['g:one'].argv, ['a', 'g']);
  assertNamed(result, 'priority', '[group:g]');
});

test('includes follow globs, and each file has its own %(here)s', (t) => {
  const result = imported(t, {
    'main.conf':
      '[supervisord]\nminfds=9\n[include]\nfiles=conf.d/*.conf\n  *.conf absent/*.ini\n[inet_http_server]\nport=1',
    'conf.d/a.conf': '[program:a]\ncommand=%(here)s/run\n[eventlistener:memmon]\ncommand=memmon',
    'conf.d/.hidden.conf': '[program:hidden]\ncommand=x',
    'conf.d/b.conf.bak': '[program:b]\ncommand=x',
  });
  assert.deepEqual(
    Object.values(result.load()).map(({ argv }) => argv),
    [[join(result.folder, 'conf.d/run')]],
  );
  assertNamed(result, 'minfds', 'absent/*.ini', 'inet_http_server', 'eventlistener:memmon');
});

test('a file saved on Windows reads the same', (t) => {
  const text = '[program:a]\ncommand=run é\n  --more\nstopwaitsecs=9\n';
  for (const saved of [`\ufeff${text.replaceAll('\n', '\r\n')}`, Buffer.from(`\ufeff${text}`, 'utf16le')]) {
    const { a } = imported(t, { 'a.conf': saved }).load();
    assert.deepEqual([a.argv, a.stopTimeoutMs], [['run', 'é', '--more'], 9000]);
  }
});

for (const [text, line, cause] of [
  ['command=x', 1, /expected a section/],
  ['[program:a\ncommand=x', 1, /ends with \]/],
  ['[program:a]\ncommand=x\n--flag', 3, /KEY=value/],
  ['\n[program:a]\nuser=x', 2, /command: .* needs one/],
  ['[program:a]\ncommand=sh -c "a ; b"', 2, /quote is never closed/],
  ['[program:a]\ncommand=date +%F', 2, /percent sign as %%/],
  ['[program:a]\ncommand=x %(HOME)s', 2, /%\(ENV_NAME\)s/],
  ['[program:a]\ncommand=x\nnumprocs=many', 3, /whole number/],
  ['[program:a]\ncommand=x\nenvironment=A=me@host,B=2', 3, /quotes/],
  ['[program:a]\ncommand=x\nstopsignal=STOP', 1, /stop_signal/],
  ['[group:g]\nprograms=a', 2, /no \[program:a\]/],
  ['[supervisord]\nnodaemon=true', 1, /nothing to import/],
  [Buffer.from('[program:a]\ncommand=caf\xe9', 'latin1'), 2, /UTF-8/],
]) {
  test(`refuses ${JSON.stringify(String(text))}`, (t) => assertRefused(t, { 'a.conf': text }, line, cause));
}

test('a mistake in an included file is blamed on that file', (t) =>
  assertRefused(
    t,
    { 'main.conf': '[include]\nfiles=b.ini', 'b.ini': '[program:b]\ncommand=x\nautostart=maybe' },
    3,
    /true or false/,
  ));
