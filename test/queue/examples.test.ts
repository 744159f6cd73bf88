import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { describe, it } from 'node:test';
import { promisify } from 'node:util';
import { environmentOf, isAlive, kill } from '../support/processes.ts';
import { until } from '../support/until.ts';
import { isDrained, queueProject, startExample } from './supervised-support.ts';
import { range, waitingKey } from './support.ts';

const php = (project, ...args) => promisify(execFile)('php', args, { cwd: project.dir, env: project.env });

describe('the examples', { concurrency: true }, () => {
  it('flash sale: of 1,000 concurrent buyers, exactly the first 100 get an item', async (t) => {
    const { project, port, redis } = await startExample(t, 'flash-sale');
    // Redis itself tells in which order they arrived.
    const arrivals = [];
    const monitor = await redis.monitor();
    t.after(() => monitor.disconnect());
    monitor.on('monitor', (_time, [command, key, raw]) => {
      if (/lpush/i.test(command) && key === waitingKey('sale')) arrivals.push(JSON.parse(raw));
    });
    // Ten web servers. Two ask for each buyer, at about the same time.
    const server = `require 'queue.php'; $redis = connect();
      for ($n = $argv[1] % 5; $n < 1000; $n += 5) echo "b$n ", submit($redis, 'sale', ['buyer' => "b$n"], "buyer-b$n"), "\\n";`;
    const outputs = await Promise.all(range(10).map((number) => php(project, '-r', server, String(number))));
    await until(async () => arrivals.length >= 1000 && (await isDrained(project)));

    const told = new Set(outputs.flatMap(({ stdout }) => stdout.trim().split('\n')));
    assert.deepEqual([...told].sort(), arrivals.map(({ id, data }) => `${data.buyer} ${id}`).sort());
    assert.equal(told.size, 1000);
    const first100 = arrivals.slice(0, 100).map(({ data }, index) => [data.buyer, String(index + 1)]);
    assert.deepEqual(await redis.hgetall('sale:sold'), Object.fromEntries(first100));

    const page = async (query, options) => (await fetch(`http://127.0.0.1:${port}/${query}`, options)).json();
    const buy = (buyer) => page('', { method: 'POST', body: new URLSearchParams({ buyer }) });
    const outcome = ({ id }) => until(async () => (await page(`?id=${id}`)).result);
    assert.deepEqual(await outcome(await buy(arrivals[99].data.buyer)), { item: 100 });
    assert.deepEqual(await outcome(await buy('latecomer')), { item: null });
  });

  it('flash sale: with kills added, never two at once and never out of order', async (t) => {
    // The kernel's lock tells an overlap, and is gone when its holder is.
    const seller = `<?php
      $answers = fopen('php://fd/3', 'w');
      $lock = fopen('lock', 'c');
      while (($line = fgets(STDIN)) !== false) {
        ['ref' => $ref, 'data' => $buyer] = json_decode($line, true);
        if (!flock($lock, LOCK_EX | LOCK_NB)) touch('overlap');
        file_put_contents('notes', "$buyer " . posix_getppid() . "\\n", FILE_APPEND);
        while ($buyer % 400 === 50 && count(preg_grep("/^$buyer /", file('notes'))) === 1) usleep(10000);
        flock($lock, LOCK_UN);
        fwrite($answers, json_encode(['ref' => $ref]) . PHP_EOL);
      }`;
    const worker = { script: 'sell.php', instances: 4, queue: { name: 'q', handler: 'lines', serial: true } };
    const { project, push } = await queueProject(t, worker, { 'sell.php': seller });
    await project.start();
    await push(range(1000));
    const notes = () => project.lines('notes').map((line) => line.split(' ').map(Number));
    for (const buyer of [50, 450, 850]) {
      const [, consumer] = await until(() => notes().find(([one]) => one === buyer));
      assert.equal(environmentOf(consumer).WORKER_NAME, 'q');
      // The second time, no supervisor is there to clear up after the consumer.
      if (buyer === 450) await project.killSupervisor();
      kill(consumer);
      await until(() => !isAlive(consumer));
    }
    await until(() => notes().at(-1)[0] === 999);
    assert.deepEqual([[...new Set(notes().map(([buyer]) => buyer))], project.exists('overlap')], [range(1000), false]);
  });

  it('order checker: waits for pending orders, retries failed charges, and sets the rest aside', async (t) => {
    const { project } = await startExample(t, 'order-checker');
    for (const [id, card] of ['paid', 'slow', 'flaky', 'empty', 'stolen'].entries()) {
      await php(project, 'place-order.php', String(id), card);
    }
    await until(() => isDrained(project));
    const paid = await until(async () => {
      const lines = (await project.log('checker')).match(/order \d is paid/g);
      return lines?.length >= 3 && lines.sort();
    });
    assert.deepEqual(
      paid,
      [0, 1, 2].map((id) => `order ${id} is paid`),
    );
    const failed = (await project.json(['queue', 'failed', 'orders'])).map(({ data, error }) => [data.card, error]);
    assert.deepEqual(failed, [
      ['empty', 'the charge failed'],
      ['stolen', 'the payment service says "refused"'],
    ]);
  });
});
