import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { openLink } from '../../src/entries/queue-link.ts';
import { BIN } from '../support/project.ts';
import { until } from '../support/until.ts';
import { DELAYED, envelope, FAILED, gate, library, queueSpec, range, setUp, waitingKey } from './support.ts';

const MB = 2 ** 20;

/** Each script that Redis runs: the keys that it declares, and the commands that it calls. */
async function watchScripts(t, redis) {
  const monitor = await redis.monitor();
  t.after(() => monitor.disconnect());
  const scripts = [];
  monitor.on('monitor', (_time, [name, ...args], source) => {
    if (source === 'lua')
      scripts.at(-1).calls.push([name.toUpperCase(), ...args.slice(0, 3).map((arg) => arg.slice(0, 200))]);
    else if (/^eval/i.test(name)) scripts.push({ keys: args.slice(2, 2 + Number(args[1])), calls: [] });
  });
  return scripts;
}

describe('the work that Redis is given', { concurrency: 2 }, () => {
  it('touches only keys that are declared', async (t) => {
    const box = await setUp(t);
    const scripts = await watchScripts(t, box.redis);
    const { cli } = box;
    const send = (name, count, more) =>
      Promise.all(range(count).map((n) => box.queue.send(name, n, { unique: `${n}:${more?.delay}`, ...more })));
    await Promise.all([
      send('q', 2),
      send('a:b', 25, { delay: '1ms' }),
      send('idle', 3),
      send('idle', 3, { delay: '1h' }),
    ]);
    const doomed = box.consumer(box.handler('note(1); await gate();'), { concurrency: 2 });
    await until(() => box.notes().length === 2);
    const seen = [];
    await box.queue.subscribe('q', (n, { attempts }) => (attempts ? seen.push(n) : assert.fail()), {
      serial: true,
      retryDelay: '5ms',
      rate: '1/50ms',
      freeUnique: 'done',
    });
    await doomed.kill('SIGKILL');
    await box.queue.subscribe('a:b', () => Promise.reject(new library.Discard()));
    await until(async () => seen.length === 2 && (await box.redis.llen(FAILED)) === 25);
    await box.queue.unsubscribe('a:b');
    for (const args of [
      ['stats'],
      ['retry', String((await box.failed())[3].id)],
      ['retry', '--all'],
      ['pause', 'idle'],
      ['resume', 'idle'],
      ['peek'],
      ['cancel', (await box.queue.peek('idle'))[0].id],
      ['free', 'q', '0:undefined'],
      ['purge', 'idle'],
    ]) {
      assert.equal((await cli(...args)).code, 0);
    }
    await library
      .withLock('report', () => box.redis.del('{redis-queue}-lock:report'), { redis: box.server.url })
      .catch(String);
    assert.ok(scripts.length > 50);
    for (const { keys, calls } of scripts) {
      for (const [name, key] of calls)
        assert.ok(['TIME', 'INFO', 'SCAN'].includes(name) || keys.includes(key), `${name} ${key}`);
    }
  });

  // Counts scripts: on a busy machine the slow log would also measure the time that Redis was not running.
  it('comes in small pieces, however large the messages', async (t) => {
    const box = await setUp(t);
    const cli = (...args) => box.run([process.execPath, BIN, 'queue', ...args, '--redis', box.server.url]);
    const scriptCalls = async () => {
      const stats = await box.redis.info('commandstats');
      await box.redis.config('RESETSTAT');
      return [...stats.matchAll(/cmdstat_eval(?:sha)?:calls=(\d+)/g)].reduce(
        (sum, [, calls]) => sum + Number(calls),
        0,
      );
    };
    const large = (id) => envelope('q', 'x'.repeat(MB), { id });
    const steps = {
      async promote() {
        for (const id of range(60)) await box.redis.zadd(DELAYED, 1, large(id));
        await box.queue.subscribe('other', String);
        await until(async () => (await box.redis.llen(waitingKey('q'))) === 60);
        await box.queue.unsubscribe('other');
      },
      async claimAndFail() {
        await box.queue.subscribe('q', () => Promise.reject(new library.Discard()), { concurrency: 60 });
        await until(async () => (await box.redis.llen(FAILED)) === 60);
        await box.queue.unsubscribe('q');
      },
      stats: () => cli('stats'),
      retry: () => cli('retry', '--all'),
      purge: async () => assert.match((await cli('purge', 'q')).stdout, /Deleted 60 waiting/),
    };
    for (const [name, step] of Object.entries(steps)) {
      await step();
      assert.ok((await scriptCalls()) >= 60, name);
    }
  });

  it("returns a dead consumer's large messages in order, a few at a time", async (t) => {
    const box = await setUp(t);
    await box.push(range(12).map((n) => [n, 'x'.repeat(MB)]));
    const doomed = box.consumer(box.handler('note(1); await gate();'), { concurrency: 12 });
    await until(() => box.notes().length === 12);
    await doomed.kill('SIGKILL');
    const scripts = await watchScripts(t, box.redis);
    await box.queue.subscribe('other', String);
    await until(() => box.log.some((line) => line.endsWith('waiting again: 12.')));
    assert.deepEqual(
      (await box.waiting()).map(([n]) => n),
      range(12),
    );
    assert.equal(Math.max(...scripts.map(({ calls }) => calls.filter(([name]) => name === 'RPUSH').length)), 1);
  });

  it('includes no failed message when a worker is scaled', async (t) => {
    const box = await setUp(t);
    await box.redis.lpush(
      FAILED,
      range(400).map((id) => envelope('q', id)),
    );
    await box.push(range(3));
    const link = openLink(box.server.url);
    t.after(() => link.close());
    const { waiting, running, consumers } = await link.report(queueSpec({}));
    assert.deepEqual([waiting, running, consumers], [3, 0, []]);
    assert.doesNotMatch(await box.redis.info('commandstats'), /lrange/);
  });

  it('includes no large result once its memory is full', async (t) => {
    const { queue, redis, finished } = await setUp(t);
    const { opened, open } = gate();
    const ids = await Promise.all([10, MB].map((length) => queue.send('q', length, { track: true })));
    await queue.subscribe('q', (length) => opened.then(() => 'x'.repeat(length)));
    await redis.config('SET', 'maxmemory', '1');
    open();
    assert.deepEqual(await Promise.all(ids.map(finished)), [
      { state: 'done', result: 'x'.repeat(10), error: null },
      { state: 'done', result: null, error: 'its result could not be kept: Redis is out of memory' },
    ]);
  });
});
