import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../support/until.ts';
import { envelope, FAILED, gate, range, setUp, waitingKey } from './support.ts';

const ROUND_TRIP_MS = 60;

async function setUpDistant(t) {
  const slow = gate();
  t.after(slow.open);
  const box = await setUp(t);
  const url = await box.distantUrl(ROUND_TRIP_MS);
  const held = async () => {
    const keys = await box.redis.keys('*-held:*');
    return (await Promise.all(keys.map((key) => box.redis.hlen(key)))).reduce((sum, count) => sum + count, 0);
  };
  return { ...box, url, slow, held, far: () => box.newQueue({}, url) };
}

describe('a consumer that is far from Redis', { concurrency: 3 }, () => {
  it('takes many messages in each request, also when it is serial, and keeps their order through retries', async (t) => {
    const { far, push, redis } = await setUpDistant(t);
    await push(range(600));
    const runs = [];
    const fails = (n) => n % 200 === 150;
    const handler = async (n, { attempts }) => {
      runs.push(n);
      await sleep(1);
      assert.ok(!fails(n) || attempts > 0);
    };
    await far().subscribe('q', handler, { serial: true, retryDelay: '1ms' });
    await until(() => runs.length >= 603);
    assert.deepEqual(
      runs,
      range(600).flatMap((n) => (fails(n) ? [n, n] : n)),
    );
    const claims = Number(/cmdstat_hincrby:calls=(\d+)/.exec(await redis.info('commandstats'))[1]);
    assert.ok(claims < 200, `${claims} requests`);
  });

  it('leaves slow jobs to the others, and to one that joins, when its handler turns slow', async (t) => {
    const { far, push, slow, held, waiting } = await setUpDistant(t);
    await push(range(400));
    const started = [[], [], []];
    const subscribe = (index) =>
      far().subscribe('q', (n) => (n < 300 ? sleep(2) : started[index].push(n) && slow.opened), { concurrency: 2 });
    await Promise.all([subscribe(0), subscribe(1)]);
    await until(async () => started.flat().length === 4 && (await held()) === 4);
    await subscribe(2);
    await until(async () => started[2].length === 2 && (await held()) === 6);
    assert.deepEqual(
      started.map(({ length }) => length),
      [2, 2, 2],
    );
    assert.equal((await waiting()).filter((n) => n >= 300).length, 94);
  });

  it('claims nothing ahead of a handler that has finished nothing', async (t) => {
    const { far, push, slow, redis } = await setUpDistant(t);
    await push(range(9));
    let started = 0;
    for (const _ of range(3)) await far().subscribe('q', () => ++started && slow.opened, { concurrency: 3 });
    await until(() => started === 9);
    assert.doesNotMatch(await redis.info('commandstats'), /rpush/);
  });

  it('starts an urgent message before those that it claimed earlier', async (t) => {
    const { far, push, redis } = await setUpDistant(t);
    await push(range(2000));
    const runs = [];
    let claimedBefore = 0;
    const handler = async (n) => {
      runs.push(n);
      if (runs.length === 200) {
        const replies = await redis
          .multi()
          .lpush(waitingKey('high'), envelope('high', 'urgent'))
          .llen(waitingKey('q'))
          .exec();
        claimedBefore = 2000 - replies[1][1];
      }
      await sleep(2);
    };
    await far().subscribe(['high', 'q'], handler);
    await until(() => runs.includes('urgent'));
    assert.ok(runs.indexOf('urgent') <= claimedBefore, `${runs.indexOf('urgent')} of ${claimedBefore}`);
    assert.deepEqual(
      runs.filter((n) => n !== 'urgent'),
      range(runs.length - 1),
    );
  });

  for (const how of ['pause', 'stop']) {
    it(`gives back in order what it has not started at a ${how}, and repeats nothing`, async (t) => {
      const { far, queue, push, held, waiting } = await setUpDistant(t);
      await push(range(3000));
      const [runs, consumer] = [[], far()];
      await consumer.subscribe('q', (n) => runs.push(n) && sleep(5), { concurrency: 2 });
      await until(async () => (await held()) > 20);
      await (how === 'pause' ? queue.pause('q') : consumer.close());
      await until(async () => (await held()) === 0);
      const left = await waiting();
      assert.ok(left.length > 0);
      assert.deepEqual([...runs, ...left], range(3000));
    });
  }

  for (const [what, options, hitch] of [
    ['slow jobs', {}, () => sleep(600)],
    ['the retries of a serial queue', { serial: true, retryDelay: '1ms' }, ({ attempts }) => assert.ok(attempts > 0)],
  ]) {
    it(`fetches each message only a few times, though ${what} make it give back`, async (t) => {
      const { far, push, redis } = await setUpDistant(t);
      await push(range(4000).map((n) => [n, 'x'.repeat(1000)]));
      await redis.config('RESETSTAT');
      let reached = 0;
      const handler = ([n], message) => {
        reached = n;
        return n % 100 === 99 && n < 1000 ? hitch(message) : null;
      };
      await far().subscribe('q', handler, options);
      await until(() => reached === 3999, 90_000);
      const bytes = Number(/total_net_output_bytes:(\d+)/.exec(await redis.info('stats'))[1]);
      assert.ok(bytes < 2 * 4000 * 1100, `${bytes} bytes`);
    });
  }

  it('claims nothing ahead under a rate', async (t) => {
    const { far, push, slow, redis } = await setUpDistant(t);
    await push(range(200));
    let started = 0;
    await far().subscribe('q', () => ++started > 60 && slow.opened, { rate: '100/1h', concurrency: 5 });
    await until(() => started === 65);
    assert.deepEqual([await redis.llen('{redis-queue}-starts:q'), await redis.llen(waitingKey('q'))], [65, 135]);
  });

  it('loses nothing when it is killed, and blames none of what it claimed ahead', async (t) => {
    const box = await setUpDistant(t);
    await box.push([...range(150), 'poison', ...range(150).map((n) => 150 + n)]);
    const handler = box.handler(
      `if (data === 'poison') process.kill(process.pid, 'SIGKILL'); await sleep(3); note(data);`,
    );
    const start = () => box.consumer(handler, { concurrency: 2, maxAttempts: 0 }, box.url);
    let consumer = start();
    await until(async () => {
      if (!consumer.running) consumer = start();
      return new Set(box.notes()).size === 300 && (await box.redis.llen(FAILED)) > 0;
    }, 90_000);
    assert.deepEqual(
      (await box.failed()).map(({ data }) => data),
      ['poison'],
    );
  });
});
