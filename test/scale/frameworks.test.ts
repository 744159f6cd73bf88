import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { promisify } from 'node:util';
import { createProject, fixture, ROOT } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';

const PROVIDERS = [
  'Bus\\Bus',
  'Cache\\Cache',
  'Database\\Database',
  'Filesystem\\Filesystem',
  'Foundation\\Providers\\ConsoleSupport',
  'Queue\\Queue',
  'Redis\\Redis',
];

function laravelFiles({ port }) {
  const config = {
    app: `['env' => 'production', 'providers' => [${PROVIDERS.map((name) => `Illuminate\\${name}ServiceProvider::class`)}]]`,
    cache: "['default' => 'array', 'stores' => ['array' => ['driver' => 'array']]]",
    logging: "['default' => 'stderr', 'channels' => ['stderr' => ['driver' => 'errorlog']]]",
    database: `['redis' => ['options' => ['prefix' => 'shop_database_'], 'default' => ['host' => '127.0.0.1', 'port' => ${port}]]]`,
    queue:
      "['default' => 'redis', 'connections' => ['redis' => ['driver' => 'redis', 'queue' => 'default', 'retry_after' => 90]]]",
  };
  const files = Object.entries(config).map(([name, value]) => [`config/${name}.php`, `<?php return ${value};`]);
  return { ...Object.fromEntries(files), 'bootstrap/cache/keep': '' };
}

const FRAMEWORKS = {
  Laravel: (redis) => ({
    files: laravelFiles(redis),
    env: { PHP_LIBRARIES: `${join(ROOT, '.programs/root/usr/share/php')}:/usr/share/php` },
    command: ['php', fixture('artisan.php'), 'queue:work', '--sleep=1'],
    list: 'shop_database_queues:default',
    send: ['php', fixture('artisan.php'), 'burst'],
  }),
  Celery: (redis) => ({
    files: {},
    env: { BROKER: redis.url, PYTHONPATH: fixture(''), PYTHONDONTWRITEBYTECODE: '1', C_FORCE_ROOT: '1' },
    command: [
      '/usr/bin/python3',
      ...'-m celery -A celery_tasks worker -c 1 --without-mingle --without-gossip -n w${WORKER_INSTANCE}'.split(' '),
    ],
    list: 'celery',
    send: ['/usr/bin/python3', fixture('celery_tasks.py')],
  }),
};

async function started(t, framework) {
  const redis = await startRedis(t);
  const { files, env, command, list, send } = FRAMEWORKS[framework](redis);
  const instances = { min: 0, max: 3, per_instance: 2, backlog: { list, every: '300ms' } };
  const project = createProject(t, { redis: redis.url, workers: { orders: { command, env, instances } } }, files);
  await project.start();
  const options = { cwd: project.dir, env: { ...project.env, ...env } };
  return { project, send: (...args) => promisify(execFile)(send[0], [...send.slice(1), ...args], options) };
}

describe('scaling by the backlog of a real framework', { concurrency: 2 }, () => {
  for (const framework of Object.keys(FRAMEWORKS)) {
    test(`${framework}: a burst scales up, scaling down cuts no job, and each runs once`, async (t) => {
      const { project, send } = await started(t, framework);
      assert.deepEqual(await project.pids(), []);
      await send('9');
      await until(() => project.lines('begun').length === 3);
      await until(async () => (await project.status()).scaling[0].backlog === 6);

      const scale = project.spawn(['scale', 'orders', '1']);
      await until(
        async () => (await project.status()).workers.filter(({ state }) => state === 'stopping').length === 2,
      );
      project.write('finish', '');
      assert.equal((await scale.done).code, 0);
      await until(() => project.lines('done').length >= 9);
      await project.ok(['stop']);
      const all = Array.from({ length: 9 }, (_, index) => index + 1);
      for (const name of ['begun', 'done'])
        assert.deepEqual(
          project
            .lines(name)
            .map(Number)
            .sort((a, b) => a - b),
          all,
        );
    });
  }

  test('a delayed Laravel job wakes a worker that has scaled to nothing', async (t) => {
    const { project, send } = await started(t, 'Laravel');
    project.write('finish', '');
    await send('1', '2');
    await until(() => project.exists('done'));
  });
});
