import assert from 'node:assert/strict';
import { mkdirSync, symlinkSync } from 'node:fs';
import { describe, test } from 'node:test';
import { ROOT } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { CURRENT } from '../support/releases.ts';
import { until } from '../support/until.ts';
import { assertKeepsItsPromises, assertScalesByBacklog, blockOf, createShop } from './support.ts';

describe('the recipes for workers', { concurrency: 3 }, () => {
  test('Celery', async (t) => {
    const shop = createShop(t, 'Celery', 'celery', { redis: await startRedis(t) });
    const send = (id) => shop.sh(`.venv/bin/python shop.py ${id}`, 'releases/r1');
    await assertKeepsItsPromises(shop, send, () => until(() => shop.jobs('ticks').includes('tick r2')));
  });

  test('Celery, with instances that follow its backlog', async (t) => {
    const redis = await startRedis(t);
    const edit = (config) => {
      const { celery } = config.workers;
      celery.command += ' --concurrency 1 --without-mingle --without-gossip -n w${WORKER_INSTANCE}@%h';
      celery.instances = { min: 0, max: 3, per_instance: 2, backlog: { list: 'celery', every: '300ms' } };
      Object.assign(config, { redis: redis.url, workers: { celery } });
    };
    const shop = createShop(t, 'Celery', 'celery', { redis, edit });
    await assertScalesByBacklog(shop, 'celery', (ids) => shop.sh(`.venv/bin/python shop.py ${ids}`));
  });

  test('Symfony Messenger', async (t) => {
    const redis = await startRedis(t);
    const shop = createShop(t, 'Symfony Messenger', 'symfony', { redis });
    await assertKeepsItsPromises(shop, (id) => shop.sh(`php bin/console send ${id}`, 'releases/r1'));
    assert.match(await redis.cli('xinfo', 'consumers', 'messages', 'symfony'), /^messenger-[01]$/m);
  });

  test('A Node worker', async (t) => {
    const shop = createShop(t, 'A Node worker', 'node', { files: { 'worker.mjs': blockOf('A Node worker', 'js') } });
    for (const folder of ['orders', 'node_modules']) mkdirSync(shop.path(folder));
    symlinkSync(ROOT, shop.path('node_modules/tsup-ervisor'));
    await assertKeepsItsPromises(shop, (id) => shop.write(`orders/${id}`, ''));

    shop.release('r4', { 'job.mjs': "export function work() { throw new Error('no card'); }" });
    await shop.start(CURRENT);
    shop.write('orders/c', '');
    await until(async () => (await shop.workers('orders')).some(({ crashes }) => crashes > 0));
  });
});
