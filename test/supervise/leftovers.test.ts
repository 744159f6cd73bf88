import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { freePort } from '../support/ports.ts';
import { createProject } from '../support/project.ts';
import { until } from '../support/until.ts';

const FILES = {
  'up.php': '<?php $all = stream_get_contents(STDIN); sleep(3); file_put_contents("uploaded", $all);',
  'pool.py':
    'import multiprocessing as mp\nif __name__ == "__main__":\n  with mp.get_context("spawn").Pool(1) as p: p.map(abs, [1])',
};
const bash = (script) => ['bash', '-c', script];

describe('what a run leaves behind at exit 0', { concurrency: 4 }, () => {
  for (const script of ['seq 3 | tee >(php up.php) > local', 'seq 3 > local; php up.php < local &']) {
    test(`finishes, in a job: ${script}`, async (t) => {
      const project = createProject(t, { jobs: { a: { command: bash(script) } } }, FILES);
      await project.start();
      await project.ok(['run', 'a']);
      assert.equal(project.read('uploaded'), '1\n2\n3\n');
    });
  }

  for (const daemon of [
    'setsid tail -f /dev/null > /dev/null 2>&1 &',
    `redis-server --bind 127.0.0.1 --port PORT --save '' &`,
  ])
    test(`is not waited for long if it is a daemon: ${daemon}`, async (t) => {
      const command = daemon.replace('PORT', String(await freePort()));
      const project = createProject(t, { jobs: { a: { command } } });
      await project.start();
      await project.ok(['run', 'a']);
      assert.match((await project.exits('a'))[0].detail, /left behind had to be stopped/);
    });

  for (const [when, settings] of Object.entries({
    'half of stop_timeout': { stop_timeout: '3s' },
    "the job's timeout": { timeout: '1s' },
  })) {
    test(`is signalled at ${when}`, async (t) => {
      const project = createProject(t, { jobs: { a: { command: 'tail -f /dev/null &', ...settings } } });
      await project.start();
      await project.ok(['run', 'a']);
      assert.match((await project.exits('a'))[0].detail, /left behind had to be stopped/);
    });
  }

  test('is signalled at once by a stop that names the job', async (t) => {
    const project = createProject(t, { jobs: { a: { command: '(sleep 0.5; touch left; tail -f /dev/null) &' } } });
    await project.start();
    const run = project.spawn(['run', 'a']);
    await until(() => project.exists('left'));
    await project.ok(['stop', 'a']);
    await run.done;
  });

  for (const command of [
    'python3 pool.py',
    bash('(while sleep 60; do touch beat; done) & trap "kill $!" EXIT; sleep 0.2'),
    'seq 3 | php up.php &',
  ]) {
    test(`does not make a daemon of a one-off: ${command}`, async (t) => {
      const project = createProject(t, { workers: { a: { command, restart: 'on-failure' } } }, FILES);
      await project.start();
      await until(async () => (await project.worker('a')).state === 'stopped');
      await project.ok(['status']);
      assert.equal((await project.exits('a'))[0].detail, null);
    });
  }

  test('does if it stays, and why says that the worker is stopped', async (t) => {
    const a = { command: 'nohup tail -f /dev/null &', restart: 'on-failure', min_uptime: '2s' };
    const project = createProject(t, { workers: { a } });
    assert.match((await project.expect(1, ['start', '-d'])).stderr, /it daemonizes/);
    assert.match((await project.ok(['why', 'a'])).stdout, /^a is stopped until the next start: .*it daemonizes/);
  });
});
