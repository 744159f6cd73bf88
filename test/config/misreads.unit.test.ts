import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir, userInfo } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { loadConfig } from '../../src/config/load.ts';

const dir = realpathSync(mkdtempSync(join(tmpdir(), 'tsup-misreads-')));
after(() => rmSync(dir, { recursive: true }));
mkdirSync(join(dir, 'sub/node_modules/.bin'), { recursive: true });
for (const file of ['w.js', 'sub/node_modules/.bin/tool']) writeFileSync(join(dir, file), '', { mode: 0o755 });
writeFileSync(join(dir, 'typo'), '#!/usr/bin/env phpp\n', { mode: 0o755 });
symlinkSync('w.js', join(dir, 'link.log'));

/** Does what `check` does, for one worker with these lines. */
function check(lines, envFile = '') {
  const body = /^(command|script):/m.test(lines) ? lines : `command: sleep 1\n${lines}`;
  const file = join(dir, 'supervisor.yaml');
  writeFileSync(file, `workers:\n  a:\n${body.replace(/^/gm, '    ')}\n`);
  writeFileSync(join(dir, '.env'), envFile);
  const loaded = loadConfig({
    file,
    env: { PATH: process.env.PATH, HOME: '/h', low: '1' },
    stateDir: join(dir, 'state'),
  });
  loaded.assertRunnable(loaded.config.specs);
  loaded.assertWorkable();
  return loaded.config.specs[0];
}

for (const [lines, cause] of [
  ['command: >\n  node w.js\n    --queue=mail', /:3: .*command of its own/],
  ['command: >\n  node\n    w.js', /command of its own/],
  ['command: |\n  node w.js\n  --queue=mail', /command of its own/],
  ['command: >\n  node w.js \\\n  --queue=mail', /joins these lines itself/],
  ['command: node w.js\\\n  mail', /joins these lines itself/],
  ['command: node w.js \\ --queue=mail', /only as its last character/],
  ['command: |\n  node w.js \\ \n  mail', /only as its last character/],
  ['command: >\n  node w.js # the worker\n  --queue=mail', /# would hide/],
  ['command: cd sub node w.js', /cd takes one folder/],
  ...['cd sub', 'set -e', 'export V=1', '. ./.env', 'umask 002', 'true && ulimit -n 99', "trap 'a; b' EXIT"].map(
    (line) => [`command: >\n  ${line}\n  node w.js`, /take the next as its arguments/],
  ),
  ['command: export V=1\n  A=1 node w.js', /"export" would take the next/],
  ['command:\n- sh\n- -c\n- >\n  set -e\n  node w.js', /"set" would take the next/],
  ['command: |\n  #!/usr/bin/python3\n  pass', /can name only sh/],
  ['command: [dash, -c, "echo $${HOME:0:4}"]', /does not know bash's/],
  ['command: |\n  #!/bin/dash\n  echo "${HOME/a/b}"', /does not know bash's/],
  ['command: [dash, -c, "echo {1..3}"]', /does not know bash's/],
  ['env:\n  V: &Xy7pq', /:5: .*leave this empty/],
  ['env:\n  V: #abc123\n  W: 1', /:5: .*leave this empty/],
  ['command:\n- echo\n- #fff\n- x', /leave this empty/],
  ['command: node w.js --color #fff --x', /takes this # for a comment/],
  ['env: {V: "${UNSET:-~/x}"}', /~ is not filled in/],
  ['command: node w.js \u2013queue=mail', /long dash/],
  ['command: node w.js --name=\u201ca b\u201d', /curly/],
  ['command: [node, w.js, --queue=high,low]', /quote an argument that has a comma/],
  ['command:\n- node\n- w.js\n- --queue mail', /:6: each item is one argument/],
  ['command: [node, w.js, --dir=$HOME]', /write \$\{HOME\}/],
  ['command: [node, w.js, --dir=~/x]', /~ is not filled in/],
  ['env: {QUEUES: high,low}', /quote a value that has a comma/],
  ['env:\n  DSN: >\n    mysql://h/db', /:5: .*line break; write >-/],
  ['env: {PATH: /usr/bin:$PATH}', /:4: .*write \$\{PATH\}, or \$\$/],
  ['env: {A: x$low}', /write \$\{low\}/],
  ['env: {A: $NOT_SET/x}', /^(?!.*NOT_SET).*write \$\{NAME\}/],
  ['env: {A: $(hostname)}', /no shell runs/],
  ['env: {A: "${B:-${HOME}}"}', /default cannot hold a variable/],
  ['env: {PATH: "${PATH}:~/bin"}', /~ is not filled in/],
  ['env: {A: ~}', /~ is not filled in/],
  ['log: {file: $HOME/w.log}', /write \$\{HOME\}/],
  ['log: {file: ~deploy/w.log}', /your own home/],
  ['log: {file: "%(program_name)s.log"}', /supervisord's/],
  ['command: phpp w.php >> out.log', /:3: .*phpp is not on the PATH/],
  ['command: cd sub && A=1 nice -n 5 phpp w.php', /phpp is not on the PATH/],
  ['command: node w.js | teee log', /teee is not on the PATH/],
  ['command: [bash, -c, "node w.js; phpp"]', /phpp is not on the PATH/],
  ['command: cd gone && node w.js', /gone does not exist/],
  ['command: node w.js > gone/out.log', /gone does not exist/],
  ['command: node w.js %(process_num)s', /the shell cannot read this/],
  ['command: exec ${CMD?}', /CMD is not set/],
  ['command: phpp "$(date)"', /phpp is not on the PATH/],
  ['command: node w.js &', /remove the &/],
  ['command: ./typo', /phpp, from the #! line/],
  ['script: typo', /phpp is not on the PATH/],
  ['env:\n  A:\u00a0b', /:5: .*no-break/],
  ['command: tool', /tool is not on the PATH/],
  ['health: {command: curll -f x}', /:4: .*curll is not on the PATH/],
  ['log: {file: w.js/a.log}', /:4: .*w\.js is not a folder/],
  ['log: {stderr_file: sub}', /sub is a folder/],
  ['log: {file: link.log}', /is a symlink/],
  ['essential: true', /:4: .*never ends for good/],
  ['node_args: --inspect', /Did you mean "interpreter"/],
  ['execMode: cluster', /Did you mean "listen"/],
  ['cron_restart: "0 4 * * *"', /Did you mean "restart_at"/],
  ['env_production: {A: 1}', /no profiles/],
])
  test(`refused: ${JSON.stringify(lines)}`, () => assert.throws(() => check(lines), cause));

for (const [lines, last] of [
  ['command: >\n  node w.js\n  --queue=mail', '--queue=mail'],
  ['command: |\n  node w.js \\\n    --queue=mail', 'exec node w.js \\\n  --queue=mail'],
  ['command: >\n  while true; do\n    node w.js\n  done', 'while true; do\n  node w.js\ndone'],
  ["command: |\n  # it's text\n  cat <<END\n    - a\n  END", "# it's text\ncat <<END\n  - a\nEND"],
  ['command: [sh, -c, "echo $HOME ~/x"]', 'echo $HOME ~/x'],
  ['command: [node, w.js, $$HOME, $~/x]', '~/x'],
  ['command: [node,w.js,-v]', '-v'],
  ['command: node w.js -v # loud\nenv:\n  V: # none', '-v'],
  [
    'command: >\n  set -e;\n  export A=1\n  B=2 &&\n  cd sub\n  && node ../w.js',
    'set -e; export A=1 B=2 && cd sub && node ../w.js',
  ],
  ['command: test -x /no/such && /no/such', 'test -x /no/such && /no/such'],
  ['command: "[ -x /no/such ] && /no/such"', '[ -x /no/such ] && /no/such'],
  ['command: echo \'${A/a/b}\' "{1..3}" ${A:-1}', 'exec echo \'${A/a/b}\' "{1..3}" ${A:-1}'],
  ['command: [nice, sh, -c, "echo ${HOME}"]', 'echo /h'],
  ['command: . ./venv && own-tool', '. ./venv && own-tool'],
  ['command: sh build && ./built', 'sh build && ./built'],
  ['command: A=${B:-x y} node w.js', 'A=${B:-x y} node w.js'],
  ['command: optional || sleep 1', 'optional || sleep 1'],
  ['command: tool > /dev/null 2>&1\ncwd: sub', 'exec tool > /dev/null 2>&1'],
  ['cwd: >\n  sub\nessential: true\nmax_restarts: 3\nlog: {file: new/a.log}', '1'],
])
  test(`accepted: ${JSON.stringify(lines)}`, () => assert.equal(check(lines).argv.at(-1), last));

test('passwords with a dollar stay as they are, in the config and in an env file', () => {
  for (const password of [
    'pa$word',
    'Pa$W0RD',
    '$2y$10$NQo8uLOickgx2',
    '$argon2id$v=19$m=64',
    'a$',
    'x$(y',
    '$toString',
  ]) {
    const { env } = check(`env_file: .env\nenv:\n  A: ${password}`, `B=${password}\nC="${password}"`);
    assert.deepEqual(env, { A: password, B: password, C: password });
  }
});

test('an env file reads two backslashes in double quotes as one', () =>
  assert.equal(check('env_file: .env', String.raw`A="App\\Models\\new"`).env.A, String.raw`App\Models\new`));

for (const value of [
  '$A/hunter',
  '"$NOT_SET hunter"',
  '${X-hunter}',
  '${X:-${A}hunter}',
  '"$(hunter)"',
  '`hunter`',
  '~/hunter',
  '${X:-~/hunter}',
  '${X:-"hunter b"}',
  'hunter V_B=2',
  'hunter \\',
  '"hunter\\Models\\new"',
  '"hunter\\temp"',
])
  test(`an env file with ${value} is refused, without its value`, () =>
    assert.throws(
      () => check('env_file: .env', `A=1\nB=${value}\n`),
      ({ message }) => /^(?!.*hunter).*\.env:2: B: /.test(message),
    ));

const outputOf = ({ argv, env }) =>
  execFileSync(argv[0], argv.slice(1), { env: { PATH: process.env.PATH, ...env }, encoding: 'utf8' });

test("a variable in a shell's script stays text", () => {
  const envFile = `V="hi; echo 'EXECUTED'"`;
  for (const script of ['echo ${V}', 'echo "${V}"', "echo '${V}'"]) {
    const spec = check(`env_file: .env\ncommand: [sh, -c, ${JSON.stringify(script)}]`, envFile);
    assert.equal(outputOf(spec), "hi; echo 'EXECUTED'\n");
  }
  for (const shell of ['bash, -euo, pipefail, -c', '/usr/bin/env, bash, -e, -c'])
    assert.equal(outputOf(check(`env_file: .env\nenv: {V: own}\ncommand: [${shell}, 'echo \${V}']`, envFile)), 'own\n');
  const nested = JSON.stringify("X=$(echo '${V}'); echo $X");
  assert.equal(outputOf(check(`env_file: .env\ncommand: [sh, -c, ${nested}]`, 'V=8000')), '8000\n');
  const asScript = check('env_file: .env\nscript: /bin/sh\nargs: [-c, "echo ${V}"]', envFile);
  assert.equal(outputOf(asScript), "hi; echo 'EXECUTED'\n");
  assert.throws(() => check('env_file: .env\ncommand: [nice, sh, -c, "echo ${V}"]', envFile), /value of V as code/);
  assert.throws(() => check('command: [sh, -c, "echo ${V}"]'), /V is not set/);
});

test('a block runs in the shell of its #! line', () =>
  assert.equal(outputOf(check('command: |\n  #!/usr/bin/env bash\n  set -euo pipefail\n  echo {1..3}')), '1 2 3\n'));

test('pipefail is refused where sh lacks it', () => {
  const attempt = () => check('command: set -euo pipefail; node w.js');
  if (spawnSync('/bin/sh', ['-c', 'set -o pipefail']).status === 0) attempt();
  else assert.throws(attempt, /does not know bash's pipefail/);
});

test("${HOME} is that of the worker's user, and ${PWD} the config's folder", () => {
  const { username, homedir } = userInfo();
  const { argv, env } = check(
    `user: ${username}\nenv_file: .env\ncommand: [echo, "\${HOME}"]`,
    'A=${HOME}\nB=${PWD}/data',
  );
  assert.deepEqual([argv[1], env.A, env.B], [homedir, homedir, `${dir}/data`]);
});

test('an error about a path does not repeat a secret in it', () => {
  for (const line of ['V=postgres://u:hunter2secret@h/db', 'V=postgres://u:hunt@h/db', 'V_TOKEN=hunter2secret'])
    assert.throws(
      () => check(`env_file: .env\ncwd: \${${line.split('=')[0]}}`, line),
      ({ message }) => /does not exist/.test(message) && !message.includes('hunt'),
    );
});
