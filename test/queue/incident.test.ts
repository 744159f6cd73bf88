import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { until } from '../support/until.ts';
import { DELAYED, envelope, FAILED, gate, library, range, setUp, waitingKey } from './support.ts';

const discard = () => Promise.reject(new library.Discard('no'));
const statsOf = async (cli) => JSON.parse((await cli('stats', '--json')).stdout).queues;

describe('pausing a queue', { concurrency: 3 }, () => {
  for (const serial of [false, true]) {
    it(`lets running messages finish, starts no other, and leaves other queues alone (serial: ${serial})`, async (t) => {
      const { cli, queue, push, waiting } = await setUp(t);
      const [seen, first] = [[], gate()];
      t.after(first.open);
      await push(range(3));
      await queue.subscribe(['q', 'other'], (n) => seen.push(n) && first.opened, { serial });
      await until(() => seen.length === 1);
      assert.equal((await cli('pause', 'q')).stdout, 'q is paused, on all hosts. Still running: 1 message.\n');
      first.open();
      // It has the lower priority, so it runs only if q is passed over.
      for (const _ of range(2)) await queue.send('other', 'x');
      await until(async () => (await queue.stats('other')).doneTotal === 2);
      assert.deepEqual(
        [seen, await waiting()],
        [
          [0, 'x', 'x'],
          [1, 2],
        ],
      );
      assert.match((await cli('stats')).stdout, /^other .*\d\nq .* paused$/m);
      assert.match((await cli('resume', 'qq')).stdout, /^qq was not paused. Paused: q.$/m);
      await cli('resume', 'q');
      await until(() => seen.length === 5);
      assert.deepEqual(seen.slice(3), [1, 2]);
    });
  }

  it('holds for a consumer that starts later, on a plain list, and in a full Redis', async (t) => {
    const { cli, redis, consumer, handler, notes, queue } = await setUp(t);
    await redis.rpush('orders', 1, 2);
    await redis.config('SET', 'maxmemory', 1);
    assert.equal((await cli('pause', 'list:orders')).code, 0);
    await redis.config('SET', 'maxmemory', 0);
    consumer(handler('note(data);'), { list: 'orders' });
    // It has asked for messages once it no longer calls itself unproven.
    await until(async () => (await redis.hvals('{redis-queue}-consumers')).some((one) => !one.includes('unproven')));
    const [{ paused, waiting, oldest_wait_ms }] = await statsOf(cli);
    assert.deepEqual([paused, waiting, oldest_wait_ms, notes()], [true, 2, null, []]);
    await queue.resume('list:orders');
    await until(() => notes().length === 2);
  });

  it('says when the name may be wrong', async (t) => {
    const { cli } = await setUp(t);
    assert.match((await cli('pause', 'odrers')).stdout, /no consumer and no waiting message/);
    assert.deepEqual(
      (await statsOf(cli)).map(({ name, paused }) => [name, paused]),
      [['odrers', true]],
    );
  });
});

describe('peek', { concurrency: 2 }, () => {
  it('shows the next messages in order, as text that is harmless, and changes nothing', async (t) => {
    const { cli, queue, redis, push } = await setUp(t);
    await push(['\x1b[2J', ...range(3000)]);
    await redis.zadd(DELAYED, ...range(2500).flatMap((id) => [3e9, envelope('other', 0, { id })]));
    await redis.zadd(DELAYED, 4e9, '{"id":"late","queue":"q","data":9007199254740993}');
    const { stdout } = await cli('peek', 'q', '-n', '2');
    assert.match(
      stdout,
      /^0 {2}q {2}waiting.*\n.*"\\u001b\[2J"\n1 .*\n.*\nlate {2}q {2}delayed, due in .*\n.*9007199254740993\nThere are more/,
    );
    const all = JSON.parse((await cli('peek', '--json')).stdout);
    assert.deepEqual(
      [all.length, all[1].message.data, all[20].state, all[20].due_at],
      [40, 0, 'delayed', new Date(3e12).toJSON()],
    );
    assert.deepEqual((await queue.peek('q', { limit: 1000 })).slice(-2), [
      { id: '999', state: 'waiting', dueAt: null, attempts: 0, data: 998 },
      { id: 'late', state: 'delayed', dueAt: new Date(4e12), attempts: 0, data: 9007199254740993n },
    ]);
    assert.equal(await redis.llen(waitingKey('q')), 3001);
    assert.match((await cli('peek', '-n', '1001')).stderr, /1 to 1000/);
  });

  it('shows the values of a plain list, and what is no message', async (t) => {
    const { cli, redis } = await setUp(t);
    assert.deepEqual(
      [(await cli('peek')).stdout, (await cli('peek', '--json')).stdout],
      ['No waiting or delayed messages.\n', '[]\n'],
    );
    await redis.rpush('orders', '{"data":1}', 'junk');
    assert.deepEqual(
      JSON.parse((await cli('peek', 'list:orders', '--json')).stdout).map(({ raw }) => raw),
      ['{"data":1}', 'junk'],
    );
  });
});

describe('cancel', { concurrency: 3 }, () => {
  for (const args of [
    ['cancel', '0'],
    ['purge', 'q'],
  ]) {
    it(`${args[0]} ends the wait of a serial queue for the retry of that message`, async (t) => {
      const { cli, queue, push, waiting } = await setUp(t);
      const seen = [];
      await push(['bad']);
      queue.subscribe('q', (data) => seen.push(data) && data === 'bad' && Promise.reject(new Error('no')), {
        serial: true,
        retryDelay: '1h',
      });
      await until(async () => seen.length === 1 && (await waiting()).length === 1);
      assert.equal((await cli(...args)).code, 0);
      await push(['good']);
      await until(() => seen.includes('good'));
    });
  }

  it('removes a waiting or delayed message, ends its state and frees its key', async (t) => {
    const { cli, queue, push, redis } = await setUp(t);
    await push(range(3000));
    const ids = [await queue.send('q', 'a', { unique: 'a' }), await queue.send('q', 'b', { unique: 'b', delay: '1h' })];
    await push(range(3000));
    for (const id of [...ids, ids[0]]) {
      assert.deepEqual(await cli('cancel', id), { code: 0, stdout: `Message ${id} is cancelled.\n`, stderr: '' });
      assert.deepEqual(await queue.result(id), { state: 'failed', result: null, error: 'cancelled' });
    }
    assert.deepEqual([await redis.llen(waitingKey('q')), await redis.exists(DELAYED, FAILED)], [6000, 0]);
    assert.notEqual(await queue.send('q', 'a', { unique: 'a' }), ids[0]);
  });

  it('says why it is too late', async (t) => {
    const { cli, queue, redis } = await setUp(t);
    const last = gate();
    t.after(last.open);
    for (const track of [true, false]) {
      const name = `q${track}`;
      const ids = await Promise.all(range(3).map((n) => queue.send(name, n, { track })));
      let runs = 0;
      await queue.subscribe(name, (n) => ++runs && [String, discard, () => last.opened][n]());
      await until(async () => runs === 3 && (await queue.stats(name)).running === 1);
      assert.deepEqual(await Promise.all(ids.map((id) => queue.cancel(id))), [
        track ? 'done' : 'unknown',
        'failed',
        'running',
      ]);
      const { code, stderr } = await cli('cancel', ids[2]);
      assert.deepEqual([code, /was not cancelled: it is running/.test(stderr)], [1, true]);
    }
    assert.match((await cli('cancel', 'nobody')).stderr, /No message has the id nobody/);
    assert.equal(await redis.llen(FAILED), 2);
    last.open();
  });

  it("finds a producer's own ids exactly, and takes none that is ambiguous", async (t) => {
    const { cli, queue, redis, waiting } = await setUp(t);
    const big = (id, data) => `{"data": ${data}, "queue": "q", "id" : ${id}}`;
    await redis.lpush(
      waitingKey('q'),
      big('9007199254740993', 1),
      big('9007199254740992', 2),
      big('"a\\/\\u00e9"', 3),
      big(7, 4),
      big(70, '{"id":7}'),
    );
    await redis.lpush(waitingKey('other'), envelope('other', 5, { id: 7 }));
    assert.match((await cli('cancel', '7')).stderr, /Several messages have the id 7, so none was cancelled/);
    assert.equal((await cli('cancel', '7', '--queue', 'q')).code, 0);
    for (const id of ['9007199254740993', 'a/é']) assert.equal(await queue.cancel(id), 'cancelled');
    assert.deepEqual([await waiting(), await redis.llen(waitingKey('other'))], [[2, { id: 7 }], 1]);
  });

  it('races a consumer: each message is cancelled or runs, never both', async (t) => {
    const { queue, newQueue } = await setUp(t);
    const ids = await Promise.all(range(200).map((n) => queue.send('q', n, { track: true })));
    const ran = new Set();
    await newQueue().subscribe('q', (_, { id }) => ran.add(id) && new Promise((done) => setTimeout(done, 2)), {
      concurrency: 2,
    });
    const outcomes = new Map();
    for (const id of ids.toReversed()) outcomes.set(id, await queue.cancel(id));
    await until(() => queue.stats('q').then(({ waiting, running }) => waiting + running === 0));
    for (const [id, outcome] of outcomes) assert.equal(ran.has(id), outcome !== 'cancelled', outcome);
  });
});

describe('freeing a unique key', { concurrency: 2 }, () => {
  it('by hand is refused until its message has ended, and keeps the result', async (t) => {
    const { cli, queue, finished } = await setUp(t);
    const send = () => queue.send('a:b', 1, { unique: 'k' });
    const id = await send();
    const refusal = await cli('free', 'a:b', 'k');
    assert.deepEqual(
      [refusal.code, refusal.stderr.includes(`${id} is waiting`), await queue.free('a:b', 'k')],
      [1, true, false],
    );
    await queue.subscribe('a:b', () => ({ state: 'running' }));
    await finished(id);
    assert.equal(await send(), id);
    assert.match((await cli('free', 'a:b', 'k')).stdout, /is free again/);
    assert.match((await cli('free', 'a:b', 'k')).stdout, /was not in use/);
    assert.notEqual(await send(), id);
    assert.equal((await queue.result(id)).state, 'done');
  });

  it('by a setting happens at the chosen ending, and not at a retry', async (t) => {
    const { queue, finished } = await setUp(t);
    for (const freeUnique of ['done', 'failed', ['done', 'failed']]) {
      const name = String(freeUnique);
      const sendAll = () => Promise.all(range(3).map((n) => queue.send(name, n, { unique: `${n}` })));
      await queue.subscribe(name, (n) => [String, discard, assert.fail][n](), { freeUnique, retryDelay: '1h' });
      const ids = await sendAll();
      await Promise.all([finished(ids[0]), finished(ids[1]), until(async () => (await queue.stats(name)).delayed)]);
      const isNew = (await sendAll()).map((id, n) => id !== ids[n]);
      assert.deepEqual(isNew, [name.includes('done'), name.includes('failed'), false]);
    }
  });
});

describe('a failed message', { concurrency: 3 }, () => {
  const deep = 'function deep($n) { $n ? deep($n - 1) : throw new Exception("declined"); }';
  for (const [handler, file, text, trace] of [
    [
      'module',
      'a.mjs',
      'export default function charge() { throw new Error("declined", { cause: new Error("x") }); }',
      /^Error: declined\n +at charge .*Caused by: Error: x/s,
    ],
    ['process', 'a.php', `<?php ${deep} fgets(STDIN); deep(40);`, /Uncaught Exception: declined.*#41 \{main\}/s],
    ['lines', 'a.php', `<?php ${deep} fgets(STDIN); deep(40);`, /Uncaught Exception: declined.*#41 \{main\}/s],
    [
      'lines',
      'a.php',
      `<?php $m = json_decode(fgets(STDIN)); file_put_contents('php://fd/3', json_encode(['ref' => $m->ref, 'error' => 'no', 'stack' => "#0 a\\n#1 b"]) . "\\n"); fgets(STDIN);`,
      /^#0 a\n#1 b$/,
    ],
  ]) {
    it(`has its time and stack, until it is retried (${handler})`, async (t) => {
      const box = await setUp(t);
      const before = Math.floor(Date.now() / 1000);
      await box.push([1]);
      const path = box.write(file, text);
      const argv = handler === 'module' ? path : ['php', '-d', 'display_errors=stderr', '-d', 'log_errors=0', path];
      const consumer = box.consumer(argv, { handler, maxAttempts: 0 });
      const { failed_at, stack } = await until(async () => (await box.failed())[0]);
      assert.ok(failed_at >= before && failed_at <= Date.now() / 1000);
      assert.match(stack, trace);
      assert.match((await box.cli('failed')).stdout, /failed: \d{4}-.*Z\n.*\n.*\n {2}stack: /);
      await consumer.kill('SIGTERM');
      await box.cli('retry', '--all');
      assert.doesNotMatch(await box.redis.lindex(waitingKey('q'), 0), /stack|failed_at/);
      // It was first sent in 1970.
      const { oldestWaitMs, failed, failedTotal } = await box.queue.stats('q');
      assert.deepEqual([oldestWaitMs <= Date.now() - before * 1000, failed, failedTotal], [true, 0, 1]);
    });
  }
});

describe('the wait of a queue', { concurrency: 2 }, () => {
  it('counts from when its next message was due, and is unknown for one without a time', async (t) => {
    const { queue, redis } = await setUp(t);
    const time = Math.floor(Date.now() / 1000) - 36_000;
    const hoursFor = async (raw) => {
      await redis.rpush(waitingKey('q'), raw);
      const { oldestWaitMs } = await queue.stats('q');
      return oldestWaitMs && Math.round(oldestWaitMs / 3.6e6);
    };
    const hours = [];
    for (const more of [
      { time },
      { time, delay: 7200 },
      { time, waits_since: time + 32_400 },
      { time: time * 1000 },
      { time: null },
      { time: {} },
    ])
      hours.push(await hoursFor(JSON.stringify({ id: 1, queue: 'q', ...more, data: { time: 5 } })));
    assert.deepEqual([...hours, await hoursFor('junk')], [10, 8, 1, 0, null, null, null]);
  });

  it('is logged by a subscription with maxWait', async (t) => {
    const { queue, push, log } = await setUp(t);
    const first = gate();
    t.after(first.open);
    await push(range(2));
    await queue.subscribe('q', () => first.opened, { maxWait: '1m' });
    await until(() => log.length === 1);
    first.open();
    await until(() => log.length === 2);
    assert.match(log.join('\n'), /^The queue is behind: a message of q has waited .*\nThe queue has caught up.$/);
  });
});
