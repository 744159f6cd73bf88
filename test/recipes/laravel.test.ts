import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { startRedis } from '../support/redis.ts';
import { CURRENT } from '../support/releases.ts';
import { until } from '../support/until.ts';
import { assertKeepsItsPromises, assertScalesByBacklog, blockOf, createShop } from './support.ts';

const migration = (name, code) => ({
  [`database/migrations/2027_01_01_000000_${name}.php`]: `<?php return new class extends Illuminate\\Database\\Migrations\\Migration { function up() { ${code} } };`,
});
const RECORDED_MIGRATION = migration('recorded', "work('migration');");
const scriptOf = (heading, shop) => blockOf(heading, 'sh').replaceAll('/srv/shop', shop.dir);

async function laravel(t, edit = undefined) {
  const files = { 'bootstrap/cache/keep': '' };
  const shop = createShop(t, 'Laravel', 'laravel', { redis: await startRedis(t), files, edit });
  for (const name of ['shop.sqlite', 'storage/framework/keep']) shop.write(name, '');
  return { shop, send: (words) => shop.sh(`php artisan send ${words}`) };
}

async function started(t, files = {}, edit = undefined) {
  const { shop, send } = await laravel(t, edit);
  shop.release('r1', files);
  await shop.start(CURRENT);
  return { shop, send };
}

function fromZero({ workers: { orders } }) {
  Object.assign(orders.instances, { min: 0, max: 3, per_instance: 2 });
  orders.instances.backlog.every = '300ms';
}

describe('the recipe for Laravel', { concurrency: 3 }, () => {
  test('finishes its job at a deploy and a stop, and survives a broken release', async (t) => {
    const { shop, send } = await laravel(t);
    await assertKeepsItsPromises(shop, send);
  });

  test('a burst scales up, scaling down cuts no job, and each runs once', async (t) => {
    const { shop, send } = await laravel(t, fromZero);
    await assertScalesByBacklog(shop, 'orders', send);
  });

  test('a delayed job wakes a worker that has scaled to nothing', async (t) => {
    const { shop, send } = await started(t, {}, fromZero);
    shop.finish('a');
    await send('a --delay=2');
    await until(() => shop.exists('done'));
  });

  test("memory_limit comes before Laravel's own, and lets the job finish", async (t) => {
    const { shop, send } = await started(t);
    await send('leak');
    await shop.begun('leak');
    await until(async () => (await shop.workers('orders'))[0].state === 'stopping');
    shop.finish('leak');
    const [exit] = await until(async () => {
      const { exits } = await shop.json(['why', 'orders'], CURRENT);
      return exits.length > 0 && exits;
    });
    assert.equal(exit.code, 0);
    assert.deepEqual(shop.jobs('done'), ['leak r1']);
  });

  test('after a failed migration, the deploy script leaves the old workers and symlink', async (t) => {
    const { shop } = await started(t);
    const [before] = await shop.workers('orders');
    shop.release('42', migration('bad', "app('db')->statement('alter table missing add x');"));
    await shop.sh('ln -sfn releases/r1 current', '.');
    const script = scriptOf('Switch, and go back on a failure', shop);
    await assert.rejects(shop.sh(script, '.'), ({ stdout, stderr }) => /no such table: missing/.test(stdout + stderr));
    assert.equal((await shop.sh('readlink current', '.')).stdout, 'releases/r1\n');
    assert.equal((await shop.workers('orders'))[0].pid, before.pid);
    await shop.ok(['status'], CURRENT);
  });

  test('after an update in place, restart migrates before a new worker starts', async (t) => {
    const { shop } = await started(t);
    const [before] = await shop.workers('orders');
    for (const [file, code] of Object.entries(RECORDED_MIGRATION)) shop.write(`current/${file}`, code);
    const restart = shop.spawn(['restart', 'migrate', 'orders'], CURRENT);
    await shop.begun('migration');
    assert.ok([before.pid, null].includes((await shop.workers('orders'))[0].pid));
    shop.finish('migration');
    assert.equal((await restart.done).code, 0);
    assert.notEqual((await shop.workers('orders'))[0].pid, before.pid);
  });

  test('a background task of the scheduler holds up no deploy, and a stop waits for it', async (t) => {
    const { shop } = await started(t, { scheduled: '' }, ({ jobs }) => {
      jobs.scheduler.schedule = '*/2 * * * * *';
    });
    await shop.begun('nightly');
    shop.release('r2');
    const reload = shop.spawn(['reload'], CURRENT);
    await until(() => reload.code !== undefined);
    assert.equal(reload.code, 0, reload.stdout + reload.stderr);

    const stop = shop.spawn(['stop'], CURRENT);
    await until(async () => (await shop.workers('orders')).every(({ pid }) => !pid));
    assert.equal(stop.code, undefined);
    shop.finish('nightly');
    assert.equal((await stop.done).code, 0);
    assert.deepEqual(shop.jobs('done'), ['nightly r1']);
  });

  test('in the maintenance pause, the migration runs after the old job and before the new one', async (t) => {
    const { shop, send } = await started(t);
    await send('a b');
    await shop.begun('a');
    shop.release('r2', RECORDED_MIGRATION);
    for (const id of ['migration', 'b']) shop.finish(id);
    const maintenance = shop.sh(scriptOf('Pause for maintenance', shop));
    await until(async () => (await shop.workers('orders'))[0].state === 'stopping');
    shop.finish('a');
    await maintenance;
    await until(() => shop.jobs('done').length === 3);
    assert.deepEqual(shop.jobs('done'), ['a r1', 'migration r2', 'b r2']);
  });
});
