import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { openLink } from '../../src/entries/queue-link.ts';
import { LEASE_MS, SERIAL_LEASE_MS } from '../../src/queue/store/lease.ts';
import { watchKeys } from '../../src/queue/store/lull.ts';
import { Store } from '../../src/queue/store/store.ts';
import { SERVERS } from '../support/redis.ts';
import { until } from '../support/until.ts';
import { DELAYED, envelope, queueSpec, range, setUp, startProxy, waitingKey } from './support.ts';
import { startCluster, startSentinel } from './topologies.ts';

const LEASES = '{redis-queue}-leases';

async function setUpIdle(t, serverArgs) {
  const box = await setUp(t, serverArgs);
  const calls = async (name) =>
    Number(new RegExp(`cmdstat_${name}:calls=(\\d+)`).exec(await box.redis.info('commandstats'))?.[1] ?? 0);
  return {
    ...box,
    calls,
    /** Until no consumer has sent a heartbeat for two seconds. */
    resting: () => until(async () => (await calls('get')) > 0 && !(await box.redis.exists('{redis-queue}-pulse'))),
  };
}

describe('an idle consumer', { concurrency: true }, () => {
  for (const [kind, options] of Object.entries({ plain: {}, serial: { serial: true }, paused: {} })) {
    it(`keeps its lease with a few commands, and still hears a plain push (${kind})`, async (t) => {
      const { queue, redis, calls, resting, push } = await setUpIdle(t);
      const seen = [];
      if (kind === 'paused') await Promise.all([queue.pause('q'), push([1])]);
      await redis.zadd(DELAYED, 4e9, envelope('q', 'much later'));
      await queue.subscribe('q', (n) => seen.push(n), options);
      await resting();
      await redis.config('RESETSTAT');
      await until(async () => (await calls('zadd')) >= 3);
      // A machine that stalls may cause a heartbeat or two.
      assert.ok((await calls('evalsha')) <= 5, await redis.info('commandstats'));
      assert.equal((await queue.stats('q')).consumers, 1);
      await (kind === 'paused' ? queue.resume('q') : push([1]));
      await until(() => seen.length === 1);
    });
  }

  it('is told of a push and of a resume, and does not wait for its next look', async (t) => {
    const { queue, redis, push } = await setUpIdle(t);
    const monitor = await redis.monitor();
    t.after(() => monitor.disconnect());
    const events = [];
    monitor.on('monitor', (_time, [name, key = ''], source) => {
      if (/^(exists|hmget)$/i.test(name) && source !== 'lua' && !key.endsWith('delayed')) events.push('look');
      if (name === 'HSET' && key.includes('held:')) events.push('claim');
    });
    /** What follows a change that is made just after a look. */
    const after = async (change) => {
      events.length = 0;
      await until(() => events.includes('look'));
      await change();
      await until(() => events.includes('claim'));
      return events.slice(0, events.indexOf('claim'));
    };
    await queue.subscribe('q', String);
    await until(() => events.includes('look'));
    assert.deepEqual(await after(() => push([1])), ['look']);
    await until(() => events.at(-1) === 'look');
    await queue.pause('q');
    events.length = 0;
    await push([2]);
    await until(() => events.includes('look'));
    assert.deepEqual(await after(() => queue.resume('q')), ['look']);
  });

  it('moves a delayed message that a producer adds while it rests', async (t) => {
    const { queue, redis, resting } = await setUpIdle(t);
    const ranAtMs = [];
    await redis.zadd(DELAYED, 'inf', envelope('q', 'never'));
    await queue.subscribe('q', () => ranAtMs.push(Date.now()));
    await resting();
    const dueAtMs = Date.now() + 500;
    await redis.zadd(DELAYED, dueAtMs / 1000, envelope('q', 1));
    await until(() => ranAtMs.length === 1);
    assert.ok(ranAtMs[0] >= dueAtMs);
  });

  it('stands by without asking, and takes a serial turn when its holder stops or dies', async (t) => {
    const box = await setUpIdle(t);
    const holder = () => box.redis.hget('{redis-queue}-turns', 'q');
    const start = () => box.consumer(box.handler('note(data); await gate();'), { serial: true });
    const first = start();
    const firstId = await until(holder);
    const second = start();
    await box.consumersJoined(2);
    await box.resting();
    await first.kill('SIGTERM');
    await until(async () => ![null, firstId].includes(await holder()));
    start();
    await box.consumersJoined(2);
    await box.resting();
    await box.push([1]);
    await until(() => box.notes().length === 1);
    await second.kill('SIGKILL');
    await until(() => box.notes().length === 2);
    assert.deepEqual(box.notes(), ['1', '1']);
  });

  it('that stood by still waits for the holder after Redis has lost its data', async (t) => {
    const box = await setUpIdle(t);
    const holder = box.consumer(box.handler(''), { serial: true });
    await until(() => box.redis.exists('{redis-queue}-turns'));
    const ranAtMs = [];
    await box.queue.subscribe('q', () => ranAtMs.push(Date.now()), { serial: true });
    await box.resting();
    holder.signal('SIGSTOP');
    const lostAtMs = Date.now();
    await box.redis.flushall();
    await box.push([1]);
    await until(() => ranAtMs.length === 1);
    assert.ok(ranAtMs[0] >= lostAtMs + SERIAL_LEASE_MS - 100, `after ${ranAtMs[0] - lostAtMs} ms`);
  });

  it('is not sent a message that another takes', async (t) => {
    const { newQueue, queue, redis, resting } = await setUpIdle(t);
    let runs = 0;
    await Promise.all(range(8).map(() => newQueue().subscribe('q', () => runs++)));
    await resting();
    await redis.config('RESETSTAT');
    await queue.send('q', 'x'.repeat(1e6));
    await until(() => runs === 1);
    assert.ok(Number(/total_net_output_bytes:(\d+)/.exec(await redis.info('stats'))[1]) < 1.2e6);
  });

  it("recovers a dead consumer's messages with no further grace", async (t) => {
    const box = await setUpIdle(t);
    await box.queue.subscribe('other', String);
    await box.resting();
    await until(async () => (await box.calls('zcount')) >= 3);
    const monitor = await box.redis.monitor();
    t.after(() => monitor.disconnect());
    const lateMs = [];
    // One that died before its first heartbeat, so no pulse has been kept.
    const endMs = Date.now() + LEASE_MS;
    monitor.on('monitor', (_time, [name, key, since]) => {
      if (name === 'SET' && key.endsWith('pulse')) lateMs.push(Number(since) + 3000 - endMs);
    });
    const lanes = [{ queue: 'q', key: waitingKey('q'), bare: false }];
    await box.redis.hset('{redis-queue}-consumers', 'dead', JSON.stringify({ lanes }));
    await box.redis.hset('{redis-queue}-held:dead:1', 1, envelope('q', 7));
    await box.redis.zadd(LEASES, endMs, 'dead');
    await until(async () => (await box.waiting()).length === 1);
    assert.ok(lateMs[0] <= 0, `the grace ended ${lateMs[0]} ms after the lease`);
  });

  it('joins again after Redis was emptied or restarted, and after its connections were dropped in silence', async (t) => {
    const box = await setUpIdle(t);
    const proxy = await startProxy(t, box.server.port);
    const seen = [];
    await box.newQueue({}, proxy.url).subscribe('q', (n) => seen.push(n));
    const restart = () => box.server.stop().then(box.server.start);
    for (const [n, upset] of [() => box.redis.flushall(), proxy.drop, restart].entries()) {
      await box.resting();
      await upset();
      await box.redis.zadd(DELAYED, 1, envelope('q', n));
      await until(() => seen.length > n);
      await box.consumersJoined(1);
    }
    assert.deepEqual(seen, range(3));
  });

  it('blocks on the list and keeps its heartbeat where it may not be told of changes', async (t) => {
    const { redis, newQueue, server, push, calls, log } = await setUpIdle(t);
    await redis.acl('SETUSER', 'shop', 'on', '>secret', '~*', '+@all', '-client');
    const seen = [];
    await newQueue({}, `redis://shop:secret@127.0.0.1:${server.port}`).subscribe('q', (n) => seen.push(n));
    await until(async () => (await redis.info('clients')).includes('blocked_clients:1'));
    await push([1]);
    await redis.zadd(DELAYED, 1, envelope('q', 2));
    await until(() => seen.length === 2);
    assert.deepEqual([seen, log, (await calls('blmove')) > 0], [[1, 2], [], true]);
  });
});

describe('word of a change', { concurrency: 2 }, () => {
  const places = {
    async Cluster(t, program) {
      const nodes = await startCluster(t, 2, 0, program);
      return { url: nodes.find((node) => node !== nodes.owner).url, master: nodes.owner };
    },
    Sentinel: startSentinel,
  };
  for (const program of SERVERS) {
    for (const [name, start] of Object.entries(places)) {
      it(`comes through ${name}, as does that of a lost connection (${program})`, async (t) => {
        const { url, master } = await start(t, program);
        const changes = [];
        const store = new Store(url, queueSpec({}), 0, (key) => changes.push(key));
        t.after(() => store.connection.close());
        assert.equal(await watchKeys(store, [waitingKey('q')]), true);
        await master.cli('lpush', waitingKey('q'), 1);
        await until(() => changes.at(-1) === waitingKey('q'));
        await master.cli('client', 'kill', 'type', 'normal');
        await until(() => changes.at(-1) === null);
      });
    }
  }
});

describe("a supervisor's report on an idle queue", { concurrency: true }, () => {
  const changes = {
    'a push': [(box) => box.push([1]), ({ waiting }) => waiting === 1],
    'a message that falls due': [(box) => box.queue.send('q', 1, { delay: '300ms' }), ({ waiting }) => waiting === 1],
    'a pause': [(box) => box.queue.pause('q'), ({ states }) => states[0].isPaused],
    'a consumer that joins': [(box) => box.queue.subscribe('q', String), ({ consumers }) => consumers.length === 1],
  };

  async function setUpReports(t) {
    const box = await setUpIdle(t);
    const link = openLink(box.server.url);
    t.after(() => link.close());
    return { ...box, report: () => link.report(queueSpec({})) };
  }

  for (const [name, [change, shows]] of Object.entries(changes)) {
    it(`is read twice, and again after ${name}`, async (t) => {
      const box = await setUpReports(t);
      for (const _ of range(20)) assert.ok(!shows(await box.report()));
      assert.equal(await box.calls('hmget'), 2);
      await change(box);
      await until(async () => shows(await box.report()));
    });
  }

  it('shows that a lease has run out, and that it is back', async (t) => {
    const box = await setUpReports(t);
    const consumer = box.consumer(box.handler(''));
    await box.resting();
    for (const _ of range(5)) assert.equal((await box.report()).consumers.length, 1);
    consumer.signal('SIGSTOP');
    await until(async () => (await box.report()).consumers.length === 0);
    consumer.signal('SIGCONT');
    await until(async () => (await box.report()).consumers.length === 1);
  });
});
