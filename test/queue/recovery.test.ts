import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { openLink } from '../../src/entries/queue-link.ts';
import { LEASE_MS } from '../../src/queue/store/lease.ts';
import { until } from '../support/until.ts';
import { FAILED, gate, queueSpec, range, setUp, waitingKey } from './support.ts';

// That nothing happens can only be seen by waiting for longer than it would take.
const PAST_THE_LEASE_MS = LEASE_MS + 2000;

describe('recovery', { concurrency: true }, () => {
  it("counts a dead consumer's messages as waiting, and delivers them again first and unchanged", async (t) => {
    const box = await setUp(t);
    const link = openLink(box.server.url);
    t.after(() => link.close());
    await box.push(range(4));
    const handler = box.handler('note(data + ":" + message.attempts); await gate();');
    const doomed = box.consumer(handler, { concurrency: 2 });
    await until(() => box.notes().length === 2);
    assert.deepEqual(await link.counts(queueSpec({})), { waiting: 2, running: 2, delayed: 0, failed: 0 });
    await doomed.kill('SIGKILL');
    await until(async () => (await link.counts(queueSpec({}))).waiting === 4);
    await box.queue.subscribe('another', String);
    await until(async () => (await box.waiting()).length === 4);
    box.write('gate');
    box.consumer(handler);
    await until(() => box.notes().length === 6);
    assert.deepEqual(box.notes().slice(2), ['0:0', '1:0', '2:0', '3:0']);
  });

  it('leaves a message with a consumer whose event loop is blocked', async (t) => {
    const box = await setUp(t);
    const block = `Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${PAST_THE_LEASE_MS});`;
    const handler = box.handler(`note(data); ${block} return 'first';`);
    const consumers = [box.consumer(handler), box.consumer(handler)];
    await box.consumersJoined(2);
    assert.equal((await box.finished(await box.queue.send('q', 1, { track: true }))).result, 'first');
    assert.deepEqual([box.notes(), consumers.map(({ output }) => output)], [['1'], ['', '']]);
  });

  it('takes nobody for dead after Redis was away for longer than a lease', async (t) => {
    const box = await setUp(t, ['--appendonly', 'yes']);
    const handler = box.handler('note(data); await gate();');
    const id = await box.queue.send('q', 1, { track: true });
    const holder = box.consumer(handler);
    await until(() => box.notes().length === 1);
    const other = box.consumer(handler);
    await box.consumersJoined(2);
    await box.server.stop();
    await sleep(PAST_THE_LEASE_MS);
    // The other consumer is the first to come back.
    holder.signal('SIGSTOP');
    await box.server.start();
    await until(() => other.output.includes('Redis is back'));
    holder.signal('SIGCONT');
    box.write('gate');
    await box.finished(id);
    assert.deepEqual(box.notes(), ['1']);
    assert.doesNotMatch(holder.output + other.output, /dead|died/);
  });

  it('fails a message that keeps killing its consumer, and none of its neighbours', async (t) => {
    const box = await setUp(t);
    await box.push([0, 1, 'poison', 2, 3]);
    const handler = box.handler(
      `if (data === 'poison') process.kill(process.pid, 'SIGKILL'); await sleep(50); note(data);`,
    );
    const start = () => box.consumer(handler, { concurrency: 5, maxAttempts: 0 });
    let consumer = start();
    await until(async () => {
      if (!consumer.running) consumer = start();
      return new Set(box.notes()).size === 4 && (await box.redis.llen(FAILED)) > 0;
    }, 90_000);
    const failed = (await box.failed()).map(({ data, error }) => [data, error]);
    assert.deepEqual(failed, [['poison', 'its consumer died 3 times while running it']]);
    await until(async () => (await box.redis.keys('*crashes*')).length === 0);
  });

  it('runs other messages beside a suspect, and suspects beside each other', async (t) => {
    const box = await setUp(t);
    await box.push([...range(12).map((n) => `slow ${n}`), ...range(200)]);
    for (const raw of await box.redis.lrange(waitingKey('q'), -12, -1)) {
      await box.redis.hset('{redis-queue}-crashes:q', createHash('sha1').update(raw).digest('hex'), 2);
    }
    const { opened, open } = gate();
    const [slow, quick] = [[], []];
    const handler = (data) => (typeof data === 'string' ? slow.push(data) && opened : quick.push(data));
    await box.queue.subscribe('q', handler, { concurrency: 20 });
    await until(() => quick.length === 200);
    const started = slow.length;
    open();
    await until(async () => (await box.redis.keys('*crashes*')).length === 0);
    assert.deepEqual([started, slow.length], [5, 12]);
  });

  it('loses, repeats and reorders nothing when replies are lost', async (t) => {
    const box = await setUp(t);
    let cuts = 0;
    // Cuts the connection in place of a reply that carries a message it has not cut for yet.
    const proxy = createServer((client) => {
      const upstream = connect(box.server.port, '127.0.0.1');
      client.pipe(upstream);
      upstream.on('data', (reply) => {
        if (!reply.includes(`"data":${cuts * 300}}`)) return void client.write(reply);
        cuts++;
        client.destroy();
      });
      for (const [one, other] of [
        [client, upstream],
        [upstream, client],
      ]) {
        one.on('error', () => {}).on('close', () => other.destroy());
      }
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    t.after(() => void proxy.close());
    await box.push(range(1500));
    const seen = [];
    await box.newQueue({}, `redis://127.0.0.1:${proxy.address().port}`).subscribe('q', (n) => seen.push(n));
    await until(() => seen.length >= 1500);
    assert.deepEqual([cuts, seen], [5, range(1500)]);
  });
});
