import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { BIN } from '../support/project.ts';
import { until } from '../support/until.ts';
import { DELAYED, envelope, FAILED, lastingKeys, library, range, setUp, waitingKey } from './support.ts';

async function setUpCli(t) {
  const box = await setUp(t);
  const configured = (...args) => box.run([process.execPath, BIN, 'queue', ...args]);
  return {
    ...box,
    configured,
    json: async (...args) => JSON.parse((await box.cli(...args)).stdout),
    piped: (input, ...flags) =>
      box.run([
        'sh',
        '-c',
        '"$@" < input',
        box.write('input', input),
        process.execPath,
        BIN,
        'queue',
        'send',
        'q',
        '-',
        ...flags,
        '--redis',
        box.server.url,
      ]),
  };
}

describe('the queue commands', { concurrency: 3 }, () => {
  it('send keeps the bytes and prints an id that result knows', async (t) => {
    const { cli, json, redis } = await setUpCli(t);
    const send = async () =>
      (await cli('send', 'q', '{"n": 9007199254740993, "p": 1.0}', '--unique', 'a')).stdout.trim();
    const id = await send();
    assert.equal(await send(), id);
    assert.match(
      (await redis.lrange(waitingKey('q'), 0, -1)).join('\n'),
      /^.*"data":\{"n": 9007199254740993, "p": 1\.0\}\}$/,
    );
    assert.deepEqual(await json('result', id), { state: 'waiting', result: null, error: null });
    assert.equal((await cli('result', 'unknown')).code, 1);
  });

  it('send - reads lines in order, and stops at a bad one', async (t) => {
    const { piped, waiting } = await setUpCli(t);
    const good = await piped(`\ufeff"é"\r\n\r\n${range(700).join('\n')}`);
    assert.deepEqual([good.code, good.stdout.split('\n').length - 1], [0, 701]);
    const bad = await piped('"before"\n{oops\n"after"\n');
    assert.deepEqual([bad.code, bad.stdout.split('\n').length - 1], [2, 1]);
    assert.match(bad.stderr, /Line 2 is not JSON/);
    assert.deepEqual(await waiting(), ['é', ...range(700), 'before']);
  });

  it('send says exactly what it has sent when it cannot print', async (t) => {
    const { run, redis, server } = await setUpCli(t);
    const shell = (line) =>
      run(['sh', '-c', `send() { "${process.execPath}" "${BIN}" queue send --redis ${server.url} "$@"; }; ${line}`]);
    for (const [name, output] of Object.entries({ head: '| head -1', full: '> /dev/full' })) {
      const { stderr } = await shell(`seq 50000 | send ${name} - ${output}`);
      assert.match(stderr, new RegExp(`Lines 1 to ${await redis.llen(waitingKey(name))} were sent, and no others`));
    }
    assert.match((await shell('send one 1 > /dev/full')).stderr, /ENOSPC.*Everything was sent/);
    assert.match((await shell(`printf '1\\n{\\n' | send bad - --wait > /dev/full`)).stderr, /Line 2 is not JSON/);
  });

  it('send --wait prints the result, and exits 1 for a failure or at its timeout', async (t) => {
    const { cli, json, queue } = await setUpCli(t);
    await queue.subscribe('q', (n) => (n > 0 ? n * 2 : Promise.reject(new library.Discard('too small'))));
    const { id, ...state } = await json('send', 'q', '21', '--wait');
    assert.deepEqual([state, await queue.result(id)], Array(2).fill({ state: 'done', result: 42, error: null }));
    const failed = await cli('send', 'q', '0', '--wait');
    assert.deepEqual([failed.code, JSON.parse(failed.stdout).error], [1, 'too small']);
    const late = await cli('send', 'q', '1', '--delay', '1h', '--wait', '--timeout', '50ms');
    assert.deepEqual([late.code, /stays queued/.test(late.stderr)], [1, true]);
  });

  it('send says when no configured worker consumes the queue', async (t) => {
    const { configured, write, server } = await setUpCli(t);
    write('supervisor.yaml', `redis: ${server.url}\nworkers:\n  totals: { command: cat, queue: totals }`);
    const [typo, right, unwaited, foreign] = await Promise.all([
      configured('send', 'totls', '{}', '--wait', '--timeout', '50ms'),
      configured('send', 'totals', '{}', '--wait', '--timeout', '50ms'),
      configured('send', 'totls', '{}'),
      configured('send', 'php-mail', '{}'),
    ]);
    const warning = /^warning: No worker in the config consumes "totls"\. Did you mean "totals"\?$/m;
    assert.match(typo.stderr, warning);
    assert.match(typo.stderr, /ask again with: tsup-ervisor queue result \S+$/m);
    assert.match(unwaited.stderr, warning);
    assert.doesNotMatch(right.stderr, /No worker/);
    assert.deepEqual([typo.code, unwaited.code, foreign.code, foreign.stderr], [1, 0, 0, '']);
  });

  it('send - --wait prints many results in the order of the lines, with a failure among them', async (t) => {
    const { piped, queue } = await setUpCli(t);
    const handler = async (n) => {
      if (n % 100 === 0) await sleep(20);
      if (n === 333) throw new library.Discard('no');
      return n;
    };
    await queue.subscribe('q', handler, { concurrency: 5 });
    const { code, stdout } = await piped(range(700).join('\n'), '--wait');
    const results = stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).result);
    assert.deepEqual([code, results], [1, range(700).with(333, null)]);
  });

  it('send - --wait names every message that it sent, however it ends', async (t) => {
    const { piped, redis } = await setUpCli(t);
    for (const input of ['1\n2\n{oops\n', '1\n2\n']) {
      const { code, stdout, stderr } = await piped(input, '--wait', '--timeout', '50ms');
      const ids = (await redis.rpop(waitingKey('q'), 9)).map((raw) => JSON.parse(raw).id);
      assert.deepEqual([code > 0, stdout], [true, ids.map((id) => `{"id":"${id}"}\n`).join('')]);
      assert.match(stderr, /^error: .+\n$/);
    }
  });

  it('stats finds every queue', async (t) => {
    const { cli, json, redis, queue } = await setUpCli(t);
    await redis.lpush(waitingKey('q'), ...range(3).map((n) => envelope('q', n, { time: undefined })));
    await redis.zadd(DELAYED, ...range(2500).flatMap((id) => [4e9, envelope('later', 1, { id })]));
    await redis.lpush(FAILED, envelope('q', 1), 'rubbish');
    await queue.subscribe('idle', String);
    const counts = { waiting: 0, running: 0, delayed: 0, failed: 0, consumers: 0, done_total: 0, failed_total: 0 };
    const none = { ...counts, prefix: '', paused: false, oldest_wait_ms: 0 };
    const queues = [
      { ...none, name: 'idle', consumers: 1 },
      { ...none, name: 'later', delayed: 2500 },
      { ...none, name: 'q', waiting: 3, failed: 1, oldest_wait_ms: null },
    ];
    assert.deepEqual(await json('stats', '--json'), { queues, malformed: 1 });
    assert.match((await cli('stats')).stdout, /^q +3 +0 +0 +1 +0\n1 malformed message /m);
  });

  it('failed shows the newest first, and no control character', async (t) => {
    const { cli, json, redis } = await setUpCli(t);
    const hostile = '\x1b]0;title\x07\x9b2J\r\u202e';
    await redis.lpush(FAILED, ...range(30).map((id) => envelope('q', id, { id })));
    await redis.lpush(FAILED, envelope(hostile, hostile, { id: hostile, error: hostile }), hostile);
    for (const args of [['failed'], ['failed', '--json'], ['stats'], ['stats', '--json']]) {
      assert.doesNotMatch((await cli(...args)).stdout.replaceAll('\n', ''), /[\p{Cc}\u202e]/u);
    }
    const [malformed, newest] = await json('failed', '--json', '-n', '2');
    assert.deepEqual([malformed.raw, newest.error], [hostile, hostile]);
    assert.deepEqual(
      (await json('failed', 'q', '--json')).map(({ id }) => id),
      range(30).reverse(),
    );
    assert.match((await cli('failed', 'q')).stdout, /^29 {2}q[\s\S]*the newest 20/);
  });

  it('retry moves the chosen messages once and in order, also when two run at once', async (t) => {
    const { cli, redis, waiting, failed } = await setUpCli(t);
    const entry = (id) => envelope(id % 3 ? 'q' : 'other', id, { id, attempts: 6, error: 'no', max_attempts: 5 });
    await redis.lpush(FAILED, ...range(3000).map(entry));
    const some = await cli('retry', '1', '2999', 'absent');
    assert.deepEqual([some.code, /the id absent/.test(some.stderr)], [1, true]);
    assert.equal((await redis.lindex(waitingKey('q'), -1)).replace(/"waits_since":[\d.]+,/, ''), envelope('q', 1));
    await cli('retry', '--all', '--queue', 'q');
    assert.deepEqual(await waiting(), [1, 2999, ...range(2999).filter((id) => id % 3 && id > 1)]);
    await Promise.all([cli('retry', '--all'), cli('retry', '--all')]);
    const others = (await redis.lrange(waitingKey('other'), 0, -1)).map((raw) => JSON.parse(raw).id);
    assert.deepEqual([others.length, new Set(others).size, await failed()], [1000, 1000, []]);
  });

  it("purge deletes one queue's messages, with their results and unique keys", async (t) => {
    const { cli, redis, queue } = await setUpCli(t);
    await queue.send('q', 1, { unique: 'a' });
    await queue.send('q', 2, { unique: 'b', delay: '1h' });
    await queue.send('other', 3, { delay: '1h' });
    await redis.lpush(FAILED, envelope('q', 1), envelope('other', 1), 'rubbish');
    assert.equal((await cli('purge', 'q')).stdout, 'Deleted 1 waiting and 1 delayed message of q.\n');
    assert.deepEqual([await lastingKeys(redis), await redis.zcard(DELAYED)], [[DELAYED, FAILED], 1]);
    assert.equal((await cli('purge', 'q', '--failed')).stdout, 'Deleted 1 failed message.\n');
    assert.equal((await cli('purge', '--failed')).code, 2);
    assert.equal((await cli('purge', '--failed', '--all-queues')).stdout, 'Deleted 2 failed messages.\n');
  });

  it('purge forgets the failures of what it deletes, and tells of what consumers hold', async (t) => {
    const { cli, redis, push, consumer, handler, notes } = await setUp(t);
    await push([1, 2, 3]);
    consumer(handler("if (data < 3) throw new Error('bad'); note(data); await gate();"), { retryDelayMs: 3_600_000 });
    await until(async () => notes().length > 0 && (await redis.scard('{redis-queue}-streak:q')) === 2);
    assert.match((await cli('purge', 'q')).stdout, /2 delayed.*\nConsumers have already claimed 1 message,/);
    assert.equal(await redis.exists('{redis-queue}-streak:q'), 0);
  });

  it("purge --failed and retry --all leave another app's messages alone, and in order", async (t) => {
    const { configured, write, server, redis, failed, waiting } = await setUpCli(t);
    write('supervisor.yaml', `redis: ${server.url}\nworkers:\n  q: { command: cat, queue: q }`);
    const entries = (count) => range(count).map((id) => envelope(id % 2 ? 'q' : 'other', id, { id }));
    for (const count of [6, 5000]) {
      for (const command of [
        ['purge', '--failed'],
        ['retry', '--all'],
      ]) {
        await redis.del(FAILED, waitingKey('q'));
        await redis.lpush(FAILED, entries(count));
        assert.match((await configured(...command)).stdout, new RegExp(` ${count / 2} failed messages`));
        assert.deepEqual(
          (await failed()).map(({ id }) => id),
          range(count).filter((id) => id % 2 === 0),
        );
        assert.equal((await waiting()).length, command[0] === 'retry' ? count / 2 : 0);
      }
    }
  });

  it('retry finishes the round of one that was interrupted', async (t) => {
    const { cli, redis, failed, waiting } = await setUpCli(t);
    const entry = (id) => envelope(id % 2 ? 'q' : 'other', id, { id });
    await redis.lpush(FAILED, [...range(100).slice(40), ...range(40)].map(entry));
    await redis.hset('{redis-queue}-sweep', { owner: 'killed', ends: 0, left: 60 });
    await cli('retry', '--all', '--queue', 'q');
    assert.deepEqual(
      (await failed()).map(({ id }) => id),
      range(100).filter((id) => id % 2 === 0),
    );
    assert.deepEqual([(await waiting()).length, await lastingKeys(redis)], [50, [FAILED, waitingKey('q')]]);
  });

  it('send refuses an argument that is not UTF-8', async (t) => {
    const { run, server, waiting } = await setUpCli(t);
    const script = `"$@" "$(printf '"Jos\\351"')"`;
    const { code } = await run([
      'sh',
      '-c',
      script,
      'sh',
      process.execPath,
      BIN,
      'queue',
      'send',
      '--redis',
      server.url,
      'q',
    ]);
    assert.deepEqual([code, await waiting()], [2, []]);
  });

  it('take Redis, prefixes and plain lists from the config file', async (t) => {
    const { configured, write, server, redis, handler, consumer } = await setUpCli(t);
    write(
      'supervisor.yaml',
      `redis: ${server.url}
workers:
  mail: { command: cat, queue: { name: mail, prefix: "a:", keys: legacy } }
  orders: { command: cat, queue: { list: orders } }`,
    );
    await configured('send', 'mail', '1');
    assert.equal(await redis.llen('a:redis-queue-waitingmail'), 1);
    assert.match((await configured('send', 'unknown', '1')).stderr, /Say which with --prefix/);

    await redis.rpush('orders', '{"price": 1.0}');
    const worker = consumer(handler('throw new Discard("no");'), { list: 'orders' });
    await until(() => redis.llen(FAILED));
    await worker.kill('SIGTERM');
    assert.match((await configured('failed', 'orders')).stdout, /error: no/);
    await configured('retry', '--all');
    assert.deepEqual(await redis.lrange('orders', 0, -1), ['{"price": 1.0}']);
    assert.match((await configured('stats')).stdout, /^list:orders +1 /m);
  });

  it('name the cause of bad usage and of an outage', async (t) => {
    const { cli, configured, server } = await setUpCli(t);
    await server.stop();
    const cases = [
      [cli('send', 'q', '{order: 7}'), 2, /^error: The data is not JSON.*\n$/],
      [cli('send', 'q', '1', '--delay', '10'), 2, /--delay must be a duration with a unit/],
      [cli('retry'), 2, /--all/],
      [cli('purge'), 2, /Name the queue/],
      [configured('stats'), 2, /supervisor\.yaml/],
      [
        configured('send', 'q', '1', '--redis', `redis://:secret@127.0.0.1:${server.port}`),
        1,
        /unreachable.*not queued/,
      ],
    ];
    for (const [running, expectedCode, cause] of cases) {
      const { code, stdout, stderr } = await running;
      assert.deepEqual([code, stdout], [expectedCode, ''], stderr);
      assert.match(stderr, cause);
      assert.doesNotMatch(stderr, /secret|\n +at /);
    }
  });
});
