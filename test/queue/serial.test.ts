import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { isAlive } from '../support/processes.ts';
import { until } from '../support/until.ts';
import { DELAYED, FAILED, gate, library, range, setUp, startProxy } from './support.ts';

describe('serial', { concurrency: true }, () => {
  it('keeps the order across consumers, retries and handovers', async (t) => {
    const box = await setUp(t);
    await box.push(range(900));
    const runs = [];
    const queues = range(3).map(() => box.newQueue());
    const subscribe = (queue) => {
      const handler = async (n, { attempts }) => {
        runs.push(n);
        if (n === 100 && attempts < 2) throw new Error('again');
        if (n === 200 && runs.at(-2) !== 200) throw new library.NotYet();
        if (n === 300 || n === 600) void queue.unsubscribe('q');
      };
      return queue.subscribe('q', handler, { serial: true, retryDelay: '50ms' });
    };
    await Promise.all(queues.map(subscribe));
    await until(() => runs.at(-1) === 899);
    assert.deepEqual(
      runs,
      range(900).flatMap((n) => ({ 100: [n, n, n], 200: [n, n] })[n] ?? [n]),
    );
  });

  it('waits for a consumer that is not serial to finish', async (t) => {
    const box = await setUp(t);
    const { opened, open } = gate();
    const events = [];
    await box.push([0, 1]);
    await box.queue.subscribe('q', () => events.push('begun') && opened.then(() => events.push('ended')));
    await until(() => events.length === 1);
    const stopped = box.queue.unsubscribe('q');
    await box.newQueue().subscribe('q', () => events.push('serial'), { serial: true });
    setTimeout(open, 500);
    await stopped;
    await until(() => events.length === 3);
    assert.deepEqual(events, ['begun', 'ended', 'serial']);
  });

  it('keeps the turn through an unsubscribe while a handler runs on after its timeout', async (t) => {
    const box = await setUp(t);
    const { opened, open } = gate();
    const events = [];
    await box.push([0, 1]);
    const options = { serial: true, timeout: '50ms', maxAttempts: 0 };
    await box.queue.subscribe('q', () => opened.then(() => events.push('returned')), options);
    await until(() => box.redis.llen(FAILED));
    const stopped = box.queue.unsubscribe('q').then(() => events.push('unsubscribed'));
    await box.newQueue().subscribe('q', () => events.push('next'), { serial: true });
    // Until a whole lease has passed.
    const leaseEnd = async () => Number((await box.redis.zrange('{redis-queue}-leases', -1, -1, 'WITHSCORES'))[1]);
    const firstEnd = await leaseEnd();
    await until(async () => (await leaseEnd()) > firstEnd + 13_000);
    open();
    await stopped;
    await until(() => events.length === 3);
    assert.equal(events[0], 'returned', String(events));
  });

  it('ends the handler of a killed consumer before another takes over', async (t) => {
    const box = await setUp(t);
    await box.push([0, 1]);
    const script = `trap '' TERM; echo "$(cat) $$" >> notes; until [ -e gate ]; do sleep 0.05; done`;
    const start = () => box.consumer(['sh', '-c', script], { handler: 'process', serial: true });
    const holder = start();
    await until(() => box.notes().length === 1);
    start();
    await holder.kill('SIGKILL');
    await until(() => box.notes().length === 2);
    assert.equal(isAlive(box.notes()[0].split(' ')[1]), false);
    box.write('gate');
    await until(() => box.notes().length === 3);
    assert.deepEqual(
      box.notes().map((line) => line[0]),
      ['0', '0', '1'],
    );
  });

  it('does not let a frozen consumer acknowledge or go on', async (t) => {
    const box = await setUp(t);
    const ids = await Promise.all([0, 1].map((n) => box.queue.send('q', n, { track: true })));
    // Freezes itself in the middle of a message, and returns at once when thawed.
    const freeze = `note(data); process.kill(process.pid, 'SIGSTOP'); return 'frozen';`;
    const frozen = box.consumer(box.handler(freeze), { serial: true });
    await until(() => box.notes().length === 1);
    const { opened, open } = gate();
    let taken = 0;
    await box.queue.subscribe('q', () => ++taken && opened.then(() => 'successor'), { serial: true });
    await until(() => taken === 1);
    frozen.signal('SIGCONT');
    await until(() => /taken for dead|serial turn/.test(frozen.output));
    assert.equal((await box.queue.result(ids[0])).state, 'running');
    open();
    for (const id of ids) assert.equal((await box.finished(id)).result, 'successor');
    assert.deepEqual(box.notes(), ['0']);
  });

  it('starts no lines handler when the turn was lost while the last one was ending', async (t) => {
    const box = await setUp(t);
    // The surplus answer has it replaced, which takes 4 s. It then freezes its consumer, past the end of the turn.
    const script = `trap 'kill -STOP $PPID; echo frozen >> notes' TERM; read -r line; echo run >> notes
      [ -e second ] && exit; touch second; printf '{"result":1}\\n{"result":1}\\n' >&3; while :; do sleep 0.05; done`;
    await box.push([0, 1]);
    const consumer = box.consumer(['env', '--default-signal', 'sh', '-c', script], { handler: 'lines', serial: true });
    await until(() => box.notes().includes('frozen'));
    const seen = [];
    await box.queue.subscribe('q', (n) => seen.push(n), { serial: true });
    await until(() => seen.length === 1);
    consumer.signal('SIGCONT');
    await box.consumersJoined(2);
    await consumer.kill('SIGTERM');
    assert.deepEqual([box.notes(), seen], [['run', 'frozen'], [1]]);
  });

  it('stops its handler when it cannot reach Redis for as long as a turn lasts', async (t) => {
    const box = await setUp(t);
    await box.push([0]);
    const proxy = await startProxy(t, box.server.port);
    const consumer = box.consumer(box.handler('note(data); await gate();'), { serial: true }, proxy.url);
    await until(() => box.notes().length === 1);
    proxy.cut();
    assert.equal(await consumer.exited, 1);
    await until(() => consumer.output.includes('lost its serial turn: it is cut off'));
  });

  it('kills a handler that blocks the event loop, before its turn can pass', async (t) => {
    const box = await setUp(t);
    const proxy = await startProxy(t, box.server.port);
    await box.push([0]);
    const block = 'note(data); Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);';
    const consumer = box.consumer(box.handler(block), { serial: true }, proxy.url);
    await until(() => box.notes().length === 1);
    proxy.cut();
    const overlaps = [];
    await box.queue.subscribe('q', () => overlaps.push(consumer.running), { serial: true });
    await until(() => overlaps.length === 1);
    assert.deepEqual(overlaps, [false]);
  });

  it('ends the process of a frozen consumer before another takes over', async (t) => {
    const box = await setUp(t);
    await box.push([0]);
    const frozen = box.consumer(['sh', '-c', 'cat; echo $$ >> notes; sleep 100'], { handler: 'process', serial: true });
    await until(() => box.notes().length === 1);
    frozen.signal('SIGSTOP');
    const overlaps = [];
    await box.queue.subscribe('q', () => overlaps.push(isAlive(box.notes()[0])), { serial: true });
    await until(() => overlaps.length === 1);
    assert.deepEqual(overlaps, [false]);
  });

  for (const appendonly of ['yes', 'no']) {
    it(`lets a handler finish, alone, through a five-second outage (appendonly ${appendonly})`, async (t) => {
      const box = await setUp(t, ['--appendonly', appendonly]);
      await box.push([0]);
      const script =
        'read -r n; echo begun $n >> notes; until [ -e gate ]; do sleep 0.05; done; echo ended $n >> notes';
      const start = () => box.consumer(['sh', '-c', script], { handler: 'process', serial: true });
      start();
      await until(() => box.notes().length === 1);
      await box.server.stop();
      await sleep(5000);
      await box.server.start();
      await box.queue.send('q', 1);
      start();
      await box.consumersJoined(2);
      // Past the time that a guard's timer or a newcomer would wait.
      await sleep(7000);
      box.write('gate');
      await until(() => box.notes().length === 4);
      assert.deepEqual(box.notes(), ['begun 0', 'ended 0', 'begun 1', 'ended 1']);
    });
  }
});

describe('a plain list', { concurrency: true }, () => {
  it('is consumed from the left, with retries kept out of it and reasons in the failed list', async (t) => {
    const box = await setUp(t);
    await box.redis.rpush('orders', '"flaky"', '"flaky"', '{"bad": 1.0}', 'not JSON', '7');
    const body = `note(JSON.stringify(data) + message.attempts);
      if (data.bad) throw new Discard('unknown');
      if (data === 'flaky' && message.attempts === 0) throw new Error('again');`;
    box.consumer(box.handler(body), { list: 'orders', retryDelayMs: 1000 });
    await until(() => box.notes().length === 6);
    assert.deepEqual(box.notes().slice(0, 3), ['"flaky"0', '"flaky"0', '{"bad":1}0']);
    assert.deepEqual(box.notes().slice(3).sort(), ['"flaky"1', '"flaky"1', '70']);
    const [malformed, discarded] = await box.redis.lrange(FAILED, 0, -1);
    assert.equal(malformed, 'not JSON');
    assert.match(discarded, /"queue":"list:orders".*"error":"unknown",.*"data":\{"bad": 1\.0\}\}$/);
  });

  it('gets its values back bare and in order from a dead consumer', async (t) => {
    const box = await setUp(t);
    const values = ['{"n": 1.0}', '2', '3'];
    await box.redis.rpush('orders', ...values);
    const consumer = box.consumer(box.handler('note(1); await gate();'), { list: 'orders', concurrency: 2 });
    await until(() => box.notes().length === 2);
    await consumer.kill('SIGKILL');
    await box.queue.subscribe('another', String);
    await until(async () => (await box.redis.llen('orders')) === 3);
    assert.deepEqual(await box.redis.lrange('orders', 0, -1), values);
  });

  it('keeps the place of a serial retry, and counts its attempts', async (t) => {
    const box = await setUp(t);
    await box.redis.rpush('orders', '1', '2');
    const handler = box.handler('note(data); if (data === 1) throw new Error("no");');
    box.consumer(handler, { list: 'orders', serial: true, maxAttempts: 2, retryDelayMs: 20 });
    await until(() => box.notes().includes('2'));
    assert.deepEqual([box.notes(), await box.redis.zcard(DELAYED)], [['1', '1', '1', '2'], 0]);
  });
});
