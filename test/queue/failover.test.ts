import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { SERVERS } from '../support/redis.ts';
import { until } from '../support/until.ts';
import { FAILED, range, redisClient, setUp } from './support.ts';
import { startCluster, startSentinel } from './topologies.ts';

/** Sends without a break, every third message with a delay, and consumes. */
async function startLoad(box, url) {
  const [producer, idle] = [box.newQueue({}, url), box.newQueue({}, url)];
  const load = { queued: [], refused: [], handled: [], idle, running: true };
  await idle.send('unread', 0);
  for (const _ of range(2)) await box.newQueue({}, url).subscribe('q', (n) => load.handled.push(n), { concurrency: 4 });
  const sending = (async () => {
    for (let n = 0; load.running; n++) {
      await producer.send('q', n, { track: n % 10 === 0, delay: n % 3 ? 0 : '300ms' }).then(
        () => load.queued.push(n),
        (error) => error.uncertain || load.refused.push(n),
      );
      await sleep(2);
    }
  })();
  load.flows = () => {
    const last = load.queued.at(-1) ?? 0;
    return until(() => load.handled.filter((n) => n > last).length > 100, 60_000);
  };
  /** All that was queued is handled, but for what Redis itself may have lost. Nothing that was refused is. */
  load.finish = async (mayBeLost = () => false) => {
    await load.flows();
    load.running = false;
    await sending;
    await until(() => {
      const handled = new Set(load.handled);
      return load.queued.every((n) => handled.has(n) || mayBeLost(n));
    });
    assert.ok(!load.refused.some((n) => load.handled.includes(n)));
  };
  await load.flows();
  return load;
}

/** Kills a master once its replica has all that was sent so far. Returns which messages the replica may lack. */
async function kill(t, master, load) {
  const client = redisClient(t, master);
  const replicated = load.queued.at(-1);
  await client.set('{redis-queue}-test', 1);
  await client.wait(1, 0);
  await master.stop('SIGKILL');
  const last = load.queued.at(-1) + 1;
  return (n) => n > replicated && n <= last;
}

describe('under load', { concurrency: 3 }, () => {
  for (const program of SERVERS) {
    it(`the slot moves to another node, key by key (${program})`, async (t) => {
      const box = await setUp(t);
      const nodes = await startCluster(t, 2, 0, program);
      const [from, to] = [nodes.owner, nodes.find((node) => node !== nodes.owner)];
      const load = await startLoad(box, from.url);
      await to.cli('cluster', 'setslot', nodes.slot, 'importing', from.id);
      await from.cli('cluster', 'setslot', nodes.slot, 'migrating', to.id);
      const source = redisClient(t, from);
      await until(async () => {
        const [key] = await source.cluster('GETKEYSINSLOT', nodes.slot, 1);
        if (key) await source.migrate('127.0.0.1', to.port, key, 0, 5000);
        return !key;
      });
      for (const node of [to, from]) await node.cli('cluster', 'setslot', nodes.slot, 'node', to.id);
      await load.finish();
      assert.deepEqual([load.refused, await to.cli('llen', FAILED)], [[], '0']);
      assert.deepEqual(
        load.handled.toSorted((a, b) => a - b),
        range(load.queued.length),
      );
    });

    it(`the Cluster master is killed, and the URL names no other node (${program})`, async (t) => {
      const box = await setUp(t);
      const nodes = await startCluster(t, 3, 1, program);
      const load = await startLoad(box, nodes.owner.url);
      await load.finish(await kill(t, nodes.owner, load));
      await load.idle.send('unread', 1);
      assert.equal(await nodes.at(-1).cli('llen', FAILED), '0');
    });

    it(`Sentinel replaces a master that is killed (${program})`, async (t) => {
      const box = await setUp(t);
      const { master, replica, url } = await startSentinel(t, program);
      const load = await startLoad(box, url);
      await load.finish(await kill(t, master, load));
      await load.idle.send('unread', 1);
      assert.equal(await replica.cli('llen', FAILED), '0');
    });

    it(`a planned failover takes a sender off the old master, which still takes writes (${program})`, async (t) => {
      const box = await setUp(t);
      const { replica, sentinel, url } = await startSentinel(t, program);
      const queue = box.newQueue({}, url);
      await queue.send('before', 0);
      const events = redisClient(t, sentinel);
      await events.subscribe('+switch-master');
      const switched = new Promise((resolve) => events.once('message', resolve));
      await sentinel.cli('sentinel', 'failover', 'shop');
      await switched;
      await replica.cli('ping');
      await queue.send('after', 1);
      assert.equal(await replica.cli('llen', '{redis-queue}-waitingafter'), '1');
    });
  }
});
