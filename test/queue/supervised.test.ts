import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../support/until.ts';
import { isDrained, queueProject } from './supervised-support.ts';
import { DELAYED, envelope, FAILED, handlerModule, range, waitingKey } from './support.ts';

const gated = { 'handler.mjs': handlerModule('note(data); await gate();') };
const alive = async (project) => (await project.pids()).filter(Boolean).length;

describe('a supervised queue worker', { concurrency: true }, () => {
  it('scales up with the backlog and down to none, and wakes for a delayed message', async (t) => {
    const { project, push, redis } = await queueProject(
      t,
      { script: 'handler.mjs', instances: { min: 0, max: 2 } },
      gated,
    );
    await project.start();
    assert.equal(await alive(project), 0);
    await push(range(5));
    await until(() => project.lines('notes').length === 2);
    assert.equal(await alive(project), 2);
    project.write('gate', '');
    await until(() => isDrained(project));
    await until(async () => (await redis.zcard('{redis-queue}-leases')) === 0, 60_000);
    await until(async () => (await alive(project)) === 0);
    await project.ok(['queue', 'send', 'q', '5', '--delay', '200ms', '--wait']);
    assert.deepEqual(project.lines('notes').map(Number).sort(), range(6));
  });

  it('keeps its count while Redis is down', async (t) => {
    const { project, push, server } = await queueProject(
      t,
      { script: 'handler.mjs', instances: { min: 0, max: 2 } },
      gated,
    );
    await push(range(2));
    await project.start();
    await until(() => project.lines('notes').length === 2);
    const pids = await project.pids();
    await server.stop();
    project.write('gate', '');
    // Longer than the lull after which it would scale down.
    await sleep(17_000);
    const { workers, queues } = await project.status();
    assert.deepEqual(
      workers.map(({ pid, state }) => [pid, state]),
      pids.map((pid) => [pid, 'running']),
    );
    assert.match(queues[0].error, /unreachable/);
    assert.equal((await project.log('q')).match(/unreachable/g).length, 2);
  });

  it('shows its backlog in status and metrics', async (t) => {
    const { project, push, redis } = await queueProject(t, { script: 'handler.mjs' }, gated);
    await push(range(4));
    await redis.zadd(DELAYED, 4e9, envelope('q', 1), 4e9, envelope('q', 2));
    await redis.lpush(FAILED, envelope('q', 1), envelope('other', 1));
    await project.start();
    await until(() => project.exists('notes'));
    const counts = { waiting: 3, running: 1, delayed: 2, failed: 1 };
    const [{ oldest_wait_ms, ...row }] = (await project.status()).queues;
    const figures = { paused: false, paused_queues: [], rate_limited: false, done_total: 0, failed_total: 0 };
    assert.deepEqual(row, { worker: 'q', queue: 'q', ...counts, ...figures });
    // The messages are from 1970.
    assert.ok(Math.abs(Date.now() - oldest_wait_ms) < 60_000);
    const { stdout } = await project.ok(['metrics']);
    for (const [state, count] of Object.entries(counts))
      assert.match(stdout, new RegExp(`queue.*${state}.* ${count}$`, 'm'));
  });

  it("counts its handler's memory, and replaces it between messages", async (t) => {
    const hog = `<?php
      ini_set('memory_limit', '-1');
      $answers = fopen('php://fd/3', 'w');
      while (($line = fgets(STDIN)) !== false) {
        ['ref' => $ref, 'data' => $data] = json_decode($line, true);
        if ($data === 0) $kept = str_repeat('x', 200 << 20);
        while (!file_exists('gate')) usleep(10000);
        file_put_contents('notes', "$data " . getmypid() . "\\n", FILE_APPEND);
        fwrite($answers, json_encode(['ref' => $ref]) . PHP_EOL);
      }`;
    const worker = { script: 'hog.php', memory_limit: '180MB', queue: { name: 'q', handler: 'lines' } };
    const { project, push } = await queueProject(t, worker, { 'hog.php': hog });
    await push([0, 1]);
    await project.cli(['start', '-d']);
    await until(async () => (await project.worker('q')).state === 'stopping');
    project.write('gate', '');
    await until(() => isDrained(project));
    const notes = project.lines('notes').map((line) => line.split(' '));
    assert.deepEqual([notes.map(([data]) => data), new Set(notes.map(([, pid]) => pid)).size], [['0', '1'], 2]);
    const [{ reason, code }] = await project.exits('q');
    assert.deepEqual([reason, code], ['memory_limit', 0]);
  });

  it('lets a process handler finish on stop, and leaves nothing running', async (t) => {
    const script = 'cat; echo begun >> notes; until [ -e gate ]; do sleep 0.02; done; echo ended >> notes';
    const worker = { command: script, queue: { name: 'q', serial: true } };
    const { project, push, redis } = await queueProject(t, worker, {});
    await push([0, 1]);
    await project.start();
    await until(() => project.exists('notes'));
    const stopping = project.ok(['stop']);
    await until(async () => (await project.worker('q')).state === 'stopping');
    project.write('gate', '');
    await stopping;
    assert.deepEqual([project.lines('notes'), await redis.llen(waitingKey('q'))], [['begun', 'ended'], 1]);
    await until(() => project.processes().length === 0);
  });

  for (const type of ['module', 'commonjs']) {
    it(`runs a TypeScript handler in a ${type} package`, async (t) => {
      const files = {
        'package.json': JSON.stringify({ type }),
        'handler.ts': 'export default (n: number): number => n * 2;',
      };
      const { project } = await queueProject(t, { script: 'handler.ts' }, files);
      await project.start();
      const { stdout } = await project.ok(['queue', 'send', 'q', '21', '--wait', '--timeout', '30s']);
      assert.equal(JSON.parse(stdout).result, 42);
    });
  }
});
