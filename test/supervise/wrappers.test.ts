import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { createUser, NEEDS_ROOT } from '../support/accounts.ts';
import { kill, readProc } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';

/** It writes all the time, as a reader that has gone would kill it. */
const WORKER = `<?php
function record($event) { file_put_contents(__DIR__ . '/ledger', "$event\\n", FILE_APPEND); }
pcntl_async_signals(true);
$stopping = false;
foreach ([SIGTERM, SIGINT] as $signal) pcntl_signal($signal, function () use (&$stopping) { $stopping = true; record('signal'); });
record('began');
while (!($stopping && file_exists(__DIR__ . '/finish'))) { echo "working\\n"; usleep(50000); }
echo "last words\\n";
record('finished');`;

const FILES = {
  'w.php': WORKER,
  'package.json': JSON.stringify({ scripts: { start: 'php w.php', piped: 'php w.php | cat' } }),
  '.npmrc': 'update-notifier=false',
  'forward.py':
    'import signal, subprocess, os\nchild = subprocess.Popen(["php", "w.php"])\ndef stop(*_): child.terminate(); os._exit(0)\nsignal.signal(signal.SIGTERM, stop)\nopen("armed", "w")\nchild.wait()',
  'plain.cjs': 'require("child_process").spawn("php", ["w.php"], { stdio: "inherit" })',
  composer:
    '<?php pcntl_signal(SIGTERM, function () {}); $p = proc_open("php w.php", [1 => ["pipe", "w"]], $pipes); while (!feof($pipes[1])) echo fgets($pipes[1]);',
};

function setUp(t, command, settings = {}) {
  return createProject(t, { workers: { a: { command, ready: { after: '50ms' }, ...settings } } }, FILES);
}

/** `jobMs` is the time in which a wrapper, or a second signal, could do its harm. */
async function assertStopsWell(project, jobMs = 500) {
  await project.start();
  await until(() => project.read('ledger').includes('began'));
  const stop = project.spawn(['stop']);
  await until(() => project.read('ledger').includes('signal'));
  await sleep(jobMs);
  project.write('finish', '');
  assert.equal((await stop.done).code, 0, stop.stderr);
  assert.doesNotMatch(stop.stdout, /died of/);
  assert.deepEqual(project.lines('ledger'), ['began', 'signal', 'finished']);
  assert.deepEqual(project.processes(), []);
}

const bash = (script) => ['bash', '-c', script];

describe('a job is finished, on one signal', { concurrency: 4 }, () => {
  for (const command of [
    'php w.php 2>&1 | tee -a out',
    'php w.php | cat | tr a a | tee out; true',
    'php w.php | while read -r line; do echo "$line" >> out; done',
    'php w.php | (cat > held; sleep 1.5; mv held out)',
    'mkfifo p; cat p > out & php w.php > p',
    'timeout 999 sh -c "php w.php | tee out"',
    'dumb-init sh -c "php w.php | tee out"',
    bash('php w.php > >(cat > out) 2>&1'),
    `php w.php | php -r '$all = stream_get_contents(STDIN); sleep(2); file_put_contents("out", $all);'`,
    bash('{ cat > out; true; } < <(php w.php)'),
    bash('exec > >(tee out); php w.php; true'),
    bash('php w.php | tee >(cat > out) > /dev/null'),
  ]) {
    test(`with all its output: ${command}`, async (t) => {
      const project = setUp(t, command);
      await assertStopsWell(project, 1500);
      assert.equal(project.lines('out').at(-1), 'last words');
    });
  }

  test('and gzip ends its file, also on SIGINT', async (t) => {
    const project = setUp(t, 'php w.php | gzip > out.gz; true', { stop_signal: 'SIGINT' });
    await assertStopsWell(project);
    assert.match(gunzipSync(readFileSync(project.path('out.gz'))).toString(), /last words\n$/);
  });

  for (const command of [
    'echo job | php w.php | cat',
    'env A=1 nice ionice -c3 nohup stdbuf -oL chpst -o 99 setpriv --nnp php w.php',
    'setsid --wait php w.php',
    'flock lock -c "php w.php"',
    ['time', 'php', 'w.php'],
    'echo w.php | xargs php',
    'tini -sg -- php w.php',
    'script -qec "true; php w.php; true" /dev/null',
    'npm run piped',
    'npx -c "php w.php"',
    'php ./composer',
    'cp composer composer.phar; exec php -d memory_limit=-1 composer.phar',
    'node plain.cjs',
    'python3 forward.py',
    `trap 'kill $!; exit' TERM; php w.php & wait`,
    `trap 'sleep 0.2; kill $child; exit' TERM; php w.php & child=$!; wait`,
    `trap 'kill -INT $!; exit' TERM; php w.php & wait`,
    `trap 'trap "" TERM; kill 0; exit' TERM; (php w.php; true) & wait`,
    `trap 'kill $!; wait' TERM; php w.php & wait`,
    `trap exit TERM; php w.php & wait`,
    bash(`trap 'echo bye' EXIT; php w.php; true`),
    'while true; do php w.php; done',
    'strace -f -o /dev/null php w.php',
    `trap 'kill $!; wait' TERM; timeout -k 0.1 999 php w.php & wait`,
    bash('while read -r line; do echo "$line"; done < <(php w.php)'),
    bash('out=$(php w.php); echo "$out"'),
    bash('shopt -s lastpipe; php w.php | while read -r line; do echo "$line"; done'),
    ['php', '-r', 'passthru("php w.php | cat");'],
    ['php', '-r', 'exec("php w.php");'],
    ['python3', '-c', 'from subprocess import *\nfor l in Popen(["php", "w.php"], stdout=PIPE).stdout: print(l)'],
    ['python3', '-c', 'import pty; pty.spawn(["php", "w.php"])'],
    ['node', '-e', 'require("child_process").spawn("php", ["w.php"]).stdout.pipe(process.stdout)'],
  ]) {
    test(`under ${command}`, (t) => assertStopsWell(setUp(t, command)));
  }

  test('under a timeout that would kill it soon after a signal', (t) =>
    assertStopsWell(setUp(t, 'timeout -k 0.1 999 php w.php')));

  test('under a shell that puts its trap off, after half of stop_timeout', (t) =>
    assertStopsWell(setUp(t, `trap 'echo bye' TERM; php w.php; true`, { stop_timeout: '8s' })));

  test('behind a writer, when it does not end with its input', (t) =>
    assertStopsWell(setUp(t, 'yes | php w.php', { stop_timeout: '8s' })));

  test('under a program that ignores the signal', (t) => {
    const script = 'import signal, subprocess; signal.signal(15, signal.SIG_IGN); subprocess.run(["php", "w.php"])';
    return assertStopsWell(setUp(t, ['python3', '-c', script], { stop_timeout: '8s' }));
  });

  test('under a relay with leave_children', (t) =>
    assertStopsWell(setUp(t, 'cd . && flock lock php w.php', { leave_children: true })));

  for (const command of [
    'su USER -c "exec php w.php"',
    'su - USER -c "cd DIR && PHP w.php | cat"',
    'runuser -u USER -- php w.php',
    `su USER -c "exec php w.php" & trap "kill $!; wait" TERM; wait`,
  ]) {
    test(`under ${command}, which kills two seconds after a signal`, NEEDS_ROOT, async (t) => {
      const project = setUp(t, 'true');
      const { name } = createUser(t, project);
      const filled = command.replace('USER', name).replace('DIR', project.dir).replace('PHP', 'env PATH=$PATH php');
      project.configure({ workers: { a: { command: filled, ready: { after: '50ms' } } } });
      await assertStopsWell(project, 2500);
    });
  }
});

for (const [name, command] of Object.entries({
  'a reader that outlives its input': 'sleep 1000 | sleep 1001',
  'a ring of pipes': 'mkfifo a b; sleep 1000 < a > b & sleep 1001 > a < b',
})) {
  test(`${name} still gets the signal`, async (t) => {
    const project = setUp(t, command, { stop_timeout: '8s' });
    await project.start();
    await project.ok(['stop']);
    assert.deepEqual(project.processes(), []);
  });
}

describe('a stop ends without SIGKILL', { concurrency: 4 }, () => {
  // Not `signal.pause()`, which sleeps for ever if the signal has come just before it.
  const AWAIT_SIGNAL = `got = []; signal.signal(15, lambda *_: got.append(1)); record("began")
while not got: time.sleep(0.01)`;

  async function ledgerOfStop(t, command, script) {
    const project = setUp(t, command, { stop_timeout: '8s' });
    project.write(
      'w.py',
      `import signal, subprocess, time\ndef record(event): open("ledger", "a").write(event + "\\n")\n${script}`,
    );
    await project.start();
    await until(() => project.read('ledger').includes('began'));
    await project.ok(['stop']);
    assert.deepEqual(project.processes(), []);
    return project.lines('ledger');
  }

  test('of a worker that reads all that its child writes, and hangs up on another', async (t) => {
    const script = `signal.signal(15, lambda *_: record("signal"))
dump, endless = (subprocess.Popen(c, shell=True, stdout=subprocess.PIPE) for c in ["sleep 2; seq 99999", "exec yes"])
record("began")
record(str(len(dump.stdout.readlines())))
endless.stdout.close()
record(str(endless.wait()))`;
    assert.deepEqual(await ledgerOfStop(t, ['python3', 'w.py'], script), ['began', 'signal', '99999', '-13']);
  });

  test('of a worker that writes more than a pipe holds once its reader is dead', async (t) => {
    const script = `${AWAIT_SIGNAL}\nprint("x" * 2**22); record("finished")`;
    assert.deepEqual(await ledgerOfStop(t, 'out=$(python3 w.py)', script), ['began', 'finished']);
  });

  test('of a loop whose trap does not end it', async (t) => {
    const script = `${AWAIT_SIGNAL}\ntime.sleep(0.5); record("finished")`;
    // By its path: a shim such as pyenv's runs scripts of its own, and picks another Python if one of them is signalled.
    const command = bash(`trap 'rm -f lock' EXIT INT TERM; while true; do /usr/bin/python3 w.py; sleep 0.2; done`);
    assert.match((await ledgerOfStop(t, command, script)).join(), /^began,finished(,began,finished)?$/);
  });

  for (const command of [
    `trap 'rm -f lock' TERM; python3 w.py; true`,
    `trap 'kill $!; sleep 0.2' TERM; python3 w.py & wait`,
    bash(`trap 'kill $!' TERM; python3 w.py & wait`),
  ]) {
    test(`of a worker in sigwait, on one signal, under ${command}`, async (t) => {
      const script = `signal.pthread_sigmask(signal.SIG_BLOCK, {15}); record("began"); signal.sigwait({15})
record("again" if signal.sigtimedwait({15}, 1) else "finished")`;
      assert.deepEqual(await ledgerOfStop(t, command, script), ['began', 'finished']);
    });
  }
});

test('a helper that is watched for a forwarded signal gets its other signals, and its exit reaches its parent', async (t) => {
  const helper = `trap 'echo usr1 >> ledger' USR1; trap 'echo term >> ledger' TERM; echo $$ > helper
until [ -e finish ]; do sleep 0.05; done; exit 7`;
  const project = setUp(t, `trap 'touch heard' TERM; sh helper.sh & wait $!; wait $!; echo $? > code`);
  project.write('helper.sh', helper);
  await project.start();
  const pid = await until(() => Number(project.read('helper')));
  const stop = project.spawn(['stop']);
  await until(() => project.exists('heard'));
  kill(pid, 'SIGSTOP');
  await until(() => /^State:\tt/m.test(readProc(pid, 'status')));
  kill(pid, 'SIGCONT');
  kill(pid, 'SIGUSR1');
  await until(() => project.read('ledger'));
  project.write('finish', '');
  assert.equal((await stop.done).code, 0);
  assert.deepEqual([project.read('ledger'), project.read('code')], ['usr1\n', '7\n']);
});

test('check refuses a setsid that would exit at once, and says what to do', async (t) => {
  for (const command of ['setsid php w.php', 'cd . && exec nice -n 5 setsid php w.php > out', 'true; setsid -f php']) {
    assert.match((await setUp(t, command).expect(2, ['check'])).stderr, /setsid would exit at once; remove it/);
  }
  await setUp(t, 'setsid php w.php', { leave_children: true }).ok(['check']);
});

test('a user who could not signal what sudo starts is sent to "user", except for a job', NEEDS_ROOT, async (t) => {
  const project = setUp(t, 'cd . && sudo -u www-data php w.php');
  const { as } = createUser(t, project);
  assert.match((await project.expect(2, ['start', '-d'], as)).stderr, /use "user" in place of sudo/);
  project.configure({ jobs: { a: { command: 'cd . && su -c true', schedule: '0 0 * * *' } } });
  await project.ok(['check'], as);
});
