import assert from 'node:assert/strict';
import { renameSync, symlinkSync } from 'node:fs';
import { describe, it } from 'node:test';
import { createProject } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';
import { envelope, range, redisClient, waitingKey } from './support.ts';

/** A worker `q` with a PHP handler in the release that `current` leads to. Its messages are from 1970. */
async function operated(t, queue, worker = {}, work = '') {
  const server = await startRedis(t);
  const redis = redisClient(t, server);
  const project = createProject(t, null);
  const q = {
    script: 'current/handler.php',
    queue: { name: 'q', ...queue },
    env: { DB_PASSWORD: 'hunter22' },
    ready: { after: '10ms' },
    min_uptime: '1s',
    stop_timeout: '20s',
    ...worker,
  };
  project.configure({ redis: server.url, on_event: [{ command: 'cat >> events' }], workers: { q } });
  const release = (name, code) => {
    project.write(
      `${name}/handler.php`,
      `<?php $n = fgets(STDIN); ${code} file_put_contents('notes', $n, FILE_APPEND);`,
    );
    symlinkSync(name, project.path('next'));
    renameSync(project.path('next'), project.path('current'));
  };
  release('first', work);
  const events = () => project.lines('events').map((line) => JSON.parse(line));
  return {
    project,
    redis,
    release,
    events,
    names: () => events().map(({ event }) => event),
    push: (count) => redis.lpush(waitingKey('q'), ...range(count).map((n) => envelope('q', n))),
    becomes: (code) => until(async () => (await project.cli(['status'])).code === code),
    /** Waits until the supervisor has looked at Redis so many more times, which it does once a second. */
    async readings(count) {
      const monitor = await redis.monitor();
      let seen = 0;
      monitor.on('monitor', (_time, [name], source) => (seen += name === 'INFO' && source === 'lua'));
      await until(() => seen >= count).finally(() => monitor.disconnect());
    },
  };
}

describe('a supervised queue', { concurrency: 4 }, () => {
  it('that is paused is shown, is not failing or scaled up, and is deployed as an empty one', async (t) => {
    const { project, push, release, names, readings } = await operated(
      t,
      { max_wait: '1m' },
      { instances: { min: 1, max: 4 } },
    );
    await project.ok(['queue', 'pause', 'q']);
    await push(10);
    await project.start();
    await readings(4);
    assert.match((await project.ok(['status'])).stdout, /^q +q +10 .* paused$/m);
    assert.match((await project.ok(['metrics'])).stdout, /queue_up\S+ 1$[\s\S]*queue_paused\S+ 1$/m);
    assert.deepEqual([(await project.pids()).length, names()], [1, []]);

    release('broken', 'if (');
    assert.match((await project.expect(1, ['reload'])).stderr, /Parse error/);
    release('second', '');
    await project.ok(['apply']);
    assert.deepEqual(project.lines('notes'), []);
    await project.ok(['queue', 'resume', 'q']);
    await until(async () => (await project.status()).queues[0].done_total === 10);
    assert.deepEqual(names(), ['reload_failed']);
  });

  it('whose handler is broken is not failing while it is paused, and has not recovered', async (t) => {
    const { project, push, becomes, names, readings } = await operated(t, {}, {}, 'if (!file_exists("up")) exit(1);');
    await project.start();
    await push(20);
    await becomes(1);
    await project.ok(['queue', 'pause', 'q']);
    await becomes(0);
    await readings(2);
    assert.deepEqual(names(), ['queue_failing']);
    project.write('up', '');
    await project.ok(['queue', 'resume', 'q']);
    await until(() => names().join() === 'queue_failing,recovered');
  });

  it('that is over max_wait is failing, alerts, scales up, keeps a good deploy, and recovers', async (t) => {
    const work = 'if (!file_exists("fast")) usleep(300000);';
    const { project, redis, push, release, becomes, events, names } = await operated(
      t,
      { max_wait: '1m' },
      { instances: { min: 1, max: 2 } },
      work,
    );
    await project.start();
    await push(1000);
    await becomes(1);
    assert.match(
      (await project.ok(['why', 'q'])).stdout,
      /is behind: a message of q has waited .*, over the max_wait of 1m/,
    );
    const { stdout } = await project.ok(['metrics']);
    assert.match(stdout, /worker_failing\S+ 1$[\s\S]*queue_up\S+ 1$[\s\S]*queue_oldest_wait_seconds\S+ \d{10}/m);
    await until(async () => (await project.pids()).length === 2);
    release('second', work);
    await project.ok(['reload']);
    assert.match((await project.expect(1, ['apply'])).stderr, /is behind/);
    const { deploy, workers } = await project.status();
    assert.deepEqual([deploy, workers[0].release, names()], [null, project.path('second'), ['queue_failing']]);
    assert.match(events()[0].text, /q is behind/);
    await redis.del(waitingKey('q'));
    await becomes(0);
    await until(() => names().join() === 'queue_failing,recovered');
  });

  it('at its rate is shown, is not failing or scaled up, and can be deployed', async (t) => {
    const { project, push, release, readings, names } = await operated(
      t,
      { rate: '2/1h' },
      { instances: { min: 0, max: 4 } },
    );
    await project.start();
    await push(50);
    await until(async () => (await project.status()).queues[0].rate_limited);
    const before = (await project.pids()).length;
    await readings(4);
    assert.ok((await project.pids()).length <= Math.min(before, 2));
    assert.match((await project.ok(['status'])).stdout, /^q +q +48 .* at its rate$/m);
    release('second', '');
    await project.ok(['reload']);
    assert.deepEqual([project.lines('notes').length, names()], [2, []]);
  });

  it('at its rate gives a new release a message before it is accepted', async (t) => {
    const { project, push, release } = await operated(t, { rate: '1/7s' }, { stop_timeout: '3s' });
    await project.start();
    await push(50);
    await until(() => project.lines('notes').length === 1);
    release('second', '$n = "second\\n";');
    await project.ok(['reload']);
    assert.equal(project.lines('notes').at(-1), 'second');
  });

  it('alerts once for new failed messages, without secrets, and counts them', async (t) => {
    const work = 'if ((int) $n < 3) { echo "declined for ", getenv("DB_PASSWORD"); exit(65); }';
    const { project, push, events, names, readings } = await operated(t, {}, {}, work);
    await project.start();
    await push(5);
    await until(() => events().length === 1);
    assert.match(
      events()[0].text,
      /a message of q is in the failed list: declined for \*\*\*\nSee: tsup-ervisor queue failed q$/,
    );
    await project.ok(['restart', '--supervisor']);
    await push(1);
    await until(async () => (await project.status()).queues[0].failed_total === 4);
    await readings(2);
    assert.deepEqual(names(), ['message_failed']);
    assert.match((await project.ok(['metrics'])).stdout, /finished_total\S+"done"\} 2\n.*"failed"\} 4$/m);
  });

  it('has its settings checked', async (t) => {
    const project = createProject(t, null);
    for (const [queue, cause] of [
      [{ name: 'q', rate: 100 }, /rate: expected .* such as 100\/1m, but found "100"/],
      [{ name: 'q', retry_delay: { min: '1m', max: '1s' } }, /"min" is higher than "max"/],
      [{ name: 'q', free_unique: true }, /one of "done", "failed"/],
      [{ list: 'q', max_wait: '1m' }, /do not say when they were sent/],
    ]) {
      project.configure({ redis: `unix://${project.path('none.sock')}`, workers: { q: { command: 'cat', queue } } });
      assert.match((await project.expect(2, ['check'])).stderr, cause);
    }
  });
});
