import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { queueProject } from '../queue/supervised-support.ts';
import { waitingKey } from '../queue/support.ts';
import { isAlive, kill, readProc } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';
import { eventsOf, holder, sleeper } from '../support/workers.ts';

/** As systemd ends a scope. */
function logOut(pids) {
  for (const signal of ['SIGTERM', 'SIGCONT', 'SIGHUP']) for (const pid of pids) kill(pid, signal);
}

const hasEnded = (project) => until(() => project.processes().length === 0);
const WAIT = 'echo began >> notes; until [ -e gate ]; do sleep 0.05 || exit 9; done; echo finished >> notes';
const WAIT_IN_NODE = `const fs = require('fs');
  const work = async () => { fs.appendFileSync('notes', 'began\\n');
    while (!fs.existsSync('gate')) await new Promise((resolve) => setTimeout(resolve, 20));
    fs.appendFileSync('notes', 'finished\\n'); };`;
const FILES = {
  'module.cjs': `${WAIT_IN_NODE} module.exports = work;`,
  'process.cjs': `${WAIT_IN_NODE} fs.readFileSync(0); work();`,
  'process.php': `<?php fgets(STDIN); file_put_contents('notes', "began\\n");
    while (!file_exists('gate')) usleep(20000); file_put_contents('notes', "finished\\n", FILE_APPEND);`,
};
const HANDLERS = {
  'a module': { script: 'module.cjs' },
  'a Node process': { script: 'process.cjs', queue: { name: 'q', handler: 'process' } },
  'a PHP process': { command: 'php process.php', queue: { name: 'q', handler: 'process' } },
  'a serial shell script': {
    command: ['sh', '-c', `read -r m; ${WAIT}`],
    queue: { name: 'q', handler: 'process', serial: true },
  },
  'a lines handler': {
    command: ['sh', '-c', `while read -r m; do ${WAIT}; echo '{"result":1}' >&3; done`],
    queue: { name: 'q', handler: 'lines' },
  },
};

describe('at a logout', { concurrency: 3 }, () => {
  for (const [name, worker] of Object.entries(HANDLERS)) {
    test(`${name} finishes its message, and takes no other`, async (t) => {
      const { project, push, redis } = await queueProject(t, worker, FILES);
      await project.start();
      await push([1, 2]);
      await until(() => project.exists('notes'));
      const { log_file } = await project.status();
      logOut(project.processes());
      await until(() => project.read(log_file).includes('stopping: got SIGTERM'));
      project.write('gate', '');
      await hasEnded(project);
      assert.deepEqual(project.lines('notes'), ['began', 'finished']);
      assert.equal(await redis.llen(waitingKey('q')), 1);
      assert.doesNotMatch(project.read(log_file), /exit [1-9]|SIGHUP|SIGKILL/);
    });
  }

  for (const order of ['in turn', 'both at once']) {
    test(`the supervisor neither reloads nor signals again, with the signals ${order}`, async (t) => {
      // The witness has its own stop signal, which it gets when the others would.
      const workers = { a: holder(), witness: holder({ stop_signal: 'SIGQUIT' }) };
      const project = createProject(t, { workers });
      await project.start();
      const { pid, log_file, workers: rows } = await project.status();
      project.configure({ workers: { ...workers, added: sleeper() } });
      logOut(rows.map((row) => row.pid));
      await until(() => eventsOf(project, 'a.0').length === 3);
      if (order === 'both at once') {
        kill(pid, 'SIGSTOP');
        await until(() => /^State:\tT/m.test(readProc(pid, 'status')));
        for (const signal of ['SIGTERM', 'SIGHUP', 'SIGCONT']) kill(pid, signal);
      } else logOut([pid]);
      await until(() => eventsOf(project, 'witness.0').includes('SIGQUIT'));
      project.write('finish', '');
      await hasEnded(project);
      assert.deepEqual(eventsOf(project, 'a.0').sort(), ['SIGHUP', 'SIGTERM', 'began', 'finished']);
      assert.doesNotMatch(project.read(log_file), /added|reload/);
      assert.match((await project.ok(['watchdog'])).stdout, /started the supervisor/);
    });
  }

  test('if the supervisor alone gets both, its workers are still told to stop before they are killed', async (t) => {
    const project = createProject(t, { workers: { a: holder({ stop_timeout: '6s' }), b: sleeper() } }, { finish: '' });
    await project.start();
    const { pid, workers } = await project.status();
    logOut([pid]);
    await until(() => !isAlive(workers[1].pid));
    await hasEnded(project);
    assert.deepEqual(eventsOf(project, 'a.0'), ['began', 'SIGTERM', 'finished']);
  });
});

test("what a handler has left behind does not hold up a stop, though it has the handler's shield", async (t) => {
  const command = ['sh', '-c', 'read -r m; setsid sleep 1000 >/dev/null 2>&1 & echo left > notes'];
  const { project, push } = await queueProject(t, {
    command,
    stop_timeout: '20s',
    queue: { name: 'q', handler: 'process' },
  });
  await project.start();
  await push([1]);
  await until(() => project.exists('notes'));
  await project.ok(['stop']);
  assert.deepEqual(project.processes(), []);
});

for (const handler of ['process', 'lines']) {
  test(`behind its shield, a ${handler} handler that cannot start costs no attempt`, async (t) => {
    const { project, push, redis } = await queueProject(t, { command: './handler', queue: { name: 'q', handler } });
    project.write('handler', '#!/bin/sh\n', 0o755);
    await project.start();
    await project.ok(['stop', 'q']);
    project.write('handler', '#!/no/such/interpreter\n');
    await push([1]);
    const before = await redis.lrange(waitingKey('q'), 0, -1);
    await project.cli(['start', 'q']);
    await until(async () => (await project.log('q')).includes('Cannot start the handler ./handler: ENOENT'));
    await project.ok(['stop']);
    assert.deepEqual(await redis.lrange(waitingKey('q'), 0, -1), before);
  });
}

test('a variable that a shell cannot name gets through the shield', async (t) => {
  const { project, push } = await queueProject(
    t,
    { script: 'h.cjs', env: { 'spring.profile': 'live' }, queue: { name: 'q', handler: 'process' } },
    {
      'h.cjs':
        "fs = require('fs'); fs.readFileSync(0); fs.writeFileSync('notes', process.env['spring.profile'] + '\\n');",
    },
  );
  await project.start();
  await push([1]);
  assert.equal(await until(() => project.read('notes')), 'live\n');
});
