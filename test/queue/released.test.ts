import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { CONSUMER_VARIABLE } from '../../src/core/queue-spec.ts';
import { BIN } from '../support/project.ts';
import { releasedPackage } from '../support/released.ts';
import { until } from '../support/until.ts';
import { FAILED, library, queueSpec, range, setUp } from './support.ts';

const folder = releasedPackage();
const released = createRequire(import.meta.url)(join(folder, 'dist/index.cjs'));

/** A Redis, with the same means for the released version as for this one. */
async function setUpBoth(t) {
  const queues = [];
  t.after(() => Promise.all(queues.map((queue) => queue.close())));
  const box = await setUp(t);
  const { url } = box.server;
  const cli =
    (bin) =>
    async (...args) =>
      (await box.run([process.execPath, bin, 'queue', ...args, '--redis', url])).stdout;
  queues.push(new released.Queue(url, { log: String }));
  const old = {
    ...released,
    queue: queues[0],
    cli: cli(join(folder, 'bin/tsup-ervisor.cjs')),
    consumer: (file) =>
      box.start([process.execPath, join(folder, 'dist/consumer.cjs'), file], {
        [CONSUMER_VARIABLE]: JSON.stringify({ redisUrl: url, queue: queueSpec({}), stopSignal: 'SIGTERM' }),
      }),
  };
  return { box, old, new: { ...library, queue: box.queue, cli: cli(BIN), consumer: box.consumer } };
}

describe('beside the released version', { concurrency: true }, () => {
  it('a pause says that an old consumer does not heed it', async (t) => {
    const { box, old } = await setUpBoth(t);
    await old.queue.subscribe('q', String);
    const { code, stderr } = await box.cli('pause', 'q');
    assert.deepEqual([code, /version 0.1 go on taking its messages/.test(stderr)], [1, true]);
  });

  for (const [first, second] of [
    ['old', 'new'],
    ['new', 'old'],
  ]) {
    it(`what the ${first} one sent, held when it died, or failed is finished by the ${second}`, async (t) => {
      const { box, [first]: one, [second]: other } = await setUpBoth(t);
      const send = (version, n) => version.queue.send('q', n, { unique: `n:${n}`, delay: n === 3 ? '50ms' : 0 });
      const ids = await Promise.all(range(4).map((n) => send(one, n)));
      assert.deepEqual(await Promise.all(range(4).map((n) => send(other, n))), ids);
      const doomed = one.consumer(box.handler('if (data === 0) throw new Discard("no"); note(data); await gate();'));
      await until(async () => box.notes().length === 1 && (await other.queue.result(ids[1])).state === 'running');
      assert.match(await other.cli('stats'), /^q +[12] +1 +[01] +1 +1$/m);
      await doomed.kill('SIGKILL');
      await other.cli('retry', '--all');
      await other.queue.subscribe('q', (n) => BigInt(n) + 2n ** 64n);
      for (const [n, id] of ids.entries()) {
        await until(async () => (await one.queue.result(id)).result === BigInt(n) + 2n ** 64n);
      }
      assert.equal(await box.redis.llen(FAILED), 0);
    });

    it(`a lock of the ${first} one keeps the ${second} out`, async (t) => {
      const { box, [first]: one, [second]: other } = await setUpBoth(t);
      const options = { redis: box.server.url, ttl: '4s' };
      const intrude = () =>
        assert.rejects(other.withLock('report', assert.fail, { ...options, wait: '5s' }), other.LockHeld);
      await one.withLock('report', intrude, options);
      assert.equal(await other.withLock('report', () => 'ran', options), 'ran');
    });

    it(`a serial turn passes in order from the ${first} one to the ${second}`, async (t) => {
      const { box, [first]: one, [second]: other } = await setUpBoth(t);
      await box.push(range(200));
      const events = [];
      const handler = async (n) => {
        events.push(n);
        if (n === 0) await other.queue.subscribe('q', handler, { serial: true });
        if (n === 100) void one.queue.unsubscribe('q');
        await sleep(2);
        events.push(n);
      };
      await one.queue.subscribe('q', handler, { serial: true });
      await until(() => events.length === 400);
      assert.deepEqual(
        events,
        range(200).flatMap((n) => [n, n]),
      );
    });
  }

  it('both share a queue with retries, and run each attempt once', async (t) => {
    const both = await setUpBoth(t);
    const runs = [];
    for (const name of ['old', 'new']) {
      const handler = async (n, { attempts }) => {
        await sleep(1);
        runs.push({ name, run: `${n}:${attempts}` });
        if (n % 50 === 0 && attempts === 0) throw new Error('again');
      };
      await both[name].queue.subscribe('q', handler, { retryDelay: '10ms', concurrency: 2 });
    }
    await both.box.push(range(1000));
    await until(() => runs.length >= 1020);
    assert.deepEqual([new Set(runs.map(({ run }) => run)).size, new Set(runs.map(({ name }) => name)).size], [1020, 2]);
  });
});
