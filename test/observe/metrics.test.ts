import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { freePort } from '../support/ports.ts';
import { kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

describe('metrics and history', { concurrency: 2 }, () => {
  test('metrics pass promtool, and are served on loopback', async (t) => {
    const [port, redis] = [await freePort(), await startRedis(t)];
    const project = createProject(t, {
      metrics_listen: port,
      redis: redis.url,
      workers: {
        заказы: sleeper({ instances: 2, memory_limit: '64MB' }),
        consumer: { command: 'cat', queue: 'odd "name\\', autostart: false },
      },
      jobs: { report: { command: 'true' } },
    });
    await project.start();
    await project.ok(['run', 'report']);
    kill((await project.worker('заказы')).pid);
    await until(
      async () =>
        (await project.worker('заказы')).restarts === 1 && (await project.worker('заказы')).state === 'running',
    );

    const served = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    for (const text of [served, (await project.ok(['metrics'])).stdout]) {
      const { status, stderr } = spawnSync('promtool', ['check', 'metrics'], { input: text, encoding: 'utf8' });
      assert.equal(status, 0, stderr);
      const expected = [
        'up 1',
        'worker_up{name="заказы",index="1"} 1',
        'restarts_total{name="заказы",reason="signal"} 1',
        'restarts_total{name="заказы",reason="memory_limit"} 0',
        'restarts_total{name="consumer",reason="exit"} 0',
        'log_dropped_bytes_total{name="consumer"} 0',
        'job_runs_total{name="report",result="failure"} 0',
        'memory_limit_bytes{name="заказы",index="0"} 67108864',
        'job_runs_total{name="report",result="success"} 1',
        'log_dropped_bytes_total{name="report"} 0',
        'queue_messages{name="consumer",queue="odd \\"name\\\\",state="waiting"} 0',
      ];
      for (const line of expected) assert.ok(text.includes(`\ntsup_ervisor_${line}\n`), line);
      for (const name of ['memory_bytes', 'cpu_seconds_total', 'job_last_success_timestamp_seconds'])
        assert.ok(text.includes(`\ntsup_ervisor_${name}{`), name);
    }
    assert.ok(
      readFileSync('/proc/net/tcp', 'utf8').includes(
        `0100007F:${port.toString(16).toUpperCase().padStart(4, '0')} 00000000:0000 0A`,
      ),
    );

    const other = createProject(t, { metrics_listen: port, workers: { a: sleeper() } });
    assert.match((await other.expect(1, ['start', '-d'])).stderr, /cannot serve metrics.*EADDRINUSE/);
    await project.ok(['stop']);
    assert.match((await project.expect(3, ['metrics'])).stdout, /\ntsup_ervisor_up 0\n/);
  });

  test('the history is bounded, readable with the supervisor down, and harmless to a terminal', async (t) => {
    const command = String.raw`seq -f %099g 30; printf '\033]0;title\007\033[2Jboom\n'; exit 1`;
    const project = createProject(t, {
      workers: { a: { command, backoff: { min: '1ms', max: '1ms' }, max_restarts: 300 } },
    });
    await project.expect(1, ['start', '-d']);
    await until(async () => (await project.worker('a')).state === 'failed');
    const { state_dir } = await project.status();
    await project.ok(['stop']);
    const exits = await project.exits('a');
    assert.ok(exits.length > 50 && exits.length < 150 && exits[0].at >= exits.at(-1).at);
    assert.ok(statSync(join(state_dir, 'private/history/a.jsonl')).size < 140_000);
    const { stdout } = await project.ok(['why', 'a']);
    assert.match(stdout, /\| boom\n/);
    assert.ok(!stdout.includes('\x1b'));
  });
});
