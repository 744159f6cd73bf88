import assert from 'node:assert/strict';
import { existsSync, mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { describe, it } from 'node:test';
import { kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';
import { envelope, FAILED, range, redisClient, waitingKey } from './support.ts';

const HANDLERS = {
  process: `<?php $n = fgets(STDIN); WORK file_put_contents(getenv('NOTES'), $n, FILE_APPEND);`,
  lines: `<?php
    $answers = fopen('php://fd/3', 'w');
    while ($message = json_decode(fgets(STDIN), true)) {
      WORK
      file_put_contents(getenv('NOTES'), "$message[data]\\n", FILE_APPEND);
      fwrite($answers, json_encode(['ref' => $message['ref']]) . "\\n");
    }`,
};
const NEEDS_DATABASE = `if (file_exists(getenv('NOTES') . '.down')) throw new Exception('no database at ' . getenv('DB_PASSWORD'));`;

/** A worker `q` whose handler is in the release that `current` leads to. */
async function deployed(t, handler, serverArgs = []) {
  const server = await startRedis(t, serverArgs);
  const redis = redisClient(t, server);
  const project = createProject(t, null);
  const env = { NOTES: project.path('notes'), DB_PASSWORD: 'hunter22' };
  const q = {
    script: 'current/handler.php',
    queue: { name: 'q', handler, retry_delay: '10ms' },
    env,
    min_uptime: '3s',
    stop_timeout: '8s',
  };
  project.configure({ redis: server.url, on_event: [{ command: 'cat >> events' }], workers: { q } });
  const release = (name, work) => {
    project.write(`${name}/handler.php`, HANDLERS[handler].replace('WORK', work));
    symlinkSync(name, project.path('next'));
    renameSync(project.path('next'), project.path('current'));
  };
  release('first', NEEDS_DATABASE);
  return {
    project,
    server,
    redis,
    release,
    push: (count) => redis.lpush(waitingKey('q'), ...range(count).map((n) => envelope('q', n))),
    events: () => project.lines('events').map((line) => JSON.parse(line)),
    becomes: (code) => until(async () => (await project.cli(['status'])).code === code),
    finishes: (count) => until(() => new Set(project.lines('notes')).size === count),
  };
}

describe('a queue worker that gets no work done', { concurrency: 3 }, () => {
  it('is failing, says why and alerts, and recovers unaided', async (t) => {
    const { project, redis, push, events, becomes, finishes } = await deployed(t, 'process');
    await project.start();
    project.write('notes.down', '');
    await push(150);
    await becomes(1);
    assert.match((await project.ok(['why', 'q'])).stdout, /^q\.0 gets no message done: .*no database at \*\*\*/);
    assert.match((await project.ok(['metrics'])).stdout, /worker_failing\S+ 1$[\s\S]*queue_up\S+ 0$/m);
    await project.expect(1, ['reload']);
    renameSync(project.path('notes.down'), project.path('up'));
    await finishes(150);
    await becomes(0);
    await until(() => events().length === 2);
    assert.deepEqual(
      [events().map(({ event }) => event), await redis.llen(FAILED)],
      [['queue_failing', 'recovered'], 0],
    );
    assert.doesNotMatch(project.read('events'), /hunter22/);
  });

  for (const [handler, work, backlog, cause] of [
    ['process', 'if (', 1, /Parse error/],
    ['process', 'die("no database");', 40, /not JSON: no database/],
    ['process', 'if (', 0, /Parse error/],
    ['process', 'usleep(500000); throw new Exception("timed out");', 40, /timed out/],
    ['process', 'sleep(1000);', 40, /got no message done within its stop_timeout of 8s/],
    ['process', 'throw new Exception("no table");', 2, /has failed every message: .*no table/],
    ['lines', 'if (', 0, /Parse error/],
    ['lines', 'throw new Exception("no table");', 40, /no table/],
    ['lines', 'echo "no table"; exit(255);', 40, /no table/],
  ]) {
    it(`is rolled back (${handler}, ${work} and ${backlog} messages)`, async (t) => {
      const { project, redis, release, push } = await deployed(t, handler);
      await project.start();
      const [before] = await project.pids();
      release('second', work);
      const reloading = project.expect(1, ['reload']);
      // Not through `status`, which on a busy machine can take as long as the trial.
      await until(() => !existsSync(`/proc/${before}`));
      if (backlog > 0) await push(backlog);
      assert.match((await reloading).stderr, cause);
      await until(async () => project.lines('notes').length + (await redis.llen(FAILED)) === backlog);
      assert.ok((await redis.llen(FAILED)) <= 10);
      const { deploy, workers } = JSON.parse((await project.ok(['status', '--json'])).stdout);
      assert.deepEqual([deploy.state, workers[0].release], ['rolled_back', project.path('first')]);
    });
  }

  it('is rolled back if a lines handler dies with code 0 before its first message', async (t) => {
    const { project, release } = await deployed(t, 'lines');
    await project.start();
    release('second', '');
    project.write('second/handler.php', '<?php die("no database");');
    assert.match((await project.expect(1, ['reload'])).stderr, /Before its first message/);
  });

  it('is not taken for one whose first job outlasts min_uptime', async (t) => {
    const { project, release, push } = await deployed(t, 'process');
    await project.start();
    const [before] = await project.pids();
    release('second', 'sleep(5);');
    const reloading = project.ok(['reload']);
    await until(async () => (await project.pids())[0] !== before);
    await push(1);
    await reloading;
    assert.deepEqual(project.lines('notes'), ['0']);
  });

  it('is failing while it is frozen', async (t) => {
    const { project, becomes } = await deployed(t, 'process');
    await project.start();
    await project.ok(['apply']);
    const [pid] = await project.pids();
    kill(pid, 'SIGSTOP');
    await becomes(1);
    assert.match((await project.worker('q')).problem, /is not consuming/);
    kill(pid, 'SIGCONT');
    await becomes(0);
  });

  it('is failing while Redis is a replica, cannot save, or evicts', async (t) => {
    const { project, server, redis, events, becomes } = await deployed(t, 'process');
    const error = async () => JSON.parse((await project.expect(1, ['status', '--json'])).stdout).queues[0].error;
    await project.start();
    const other = await startRedis(t);
    await redis.replicaof('127.0.0.1', other.port);
    assert.match(await error(), /takes no writes: .*READONLY/);
    assert.match((await project.ok(['metrics'])).stdout, /queue_up\S+ 0$/m);
    await until(() => events()[0]?.event === 'queue_failing');
    await redis.replicaof('NO', 'ONE');
    await becomes(0);

    // A folder in the place of its snapshot.
    rmSync(`${server.dir}/dump.rdb`, { force: true });
    mkdirSync(`${server.dir}/dump.rdb`);
    await redis.config('SET', 'save', '3600 1');
    await redis.bgsave();
    await becomes(1);
    assert.match(await error(), /takes no writes: .*MISCONF/);
    await redis.config('SET', 'save', '');
    await becomes(0);

    await redis.set('cache', 'x', 'EX', 1000);
    await redis.config('SET', 'maxmemory-policy', 'volatile-lru');
    for (const limit of [1, 0]) await redis.config('SET', 'maxmemory', limit);
    await until(async () => /has evicted keys/.test(await error()));
    await redis.config('SET', 'maxmemory-policy', 'noeviction');
    await becomes(0);
  });

  it('is foreseen by check and start, for a Redis that can evict or does not persist', async (t) => {
    const { project, redis } = await deployed(t, 'process', ['--maxmemory-policy', 'allkeys-lru']);
    for (const command of [['check'], ['start', '-d']]) {
      const { stderr } = await project.ok(command);
      assert.match(stderr, /^warning: Redis can evict.*allkeys-lru.*\nwarning: Redis does not persist.*\n$/);
    }
    await redis.config('SET', 'maxmemory-policy', 'noeviction');
    await redis.config('SET', 'appendonly', 'yes');
    assert.equal((await project.ok(['check'])).stderr, '');
  });
});
