import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { describe, test } from 'node:test';
import { isAlive } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const HELD = 'echo $$ >> "$SHARED/runs"; until [ -e "$SHARED/finish" ]; do sleep 0.05; done';

/** Two hosts with the same job, and a folder that both write to. */
async function twoHosts(t, command, schedule = '* * * * * *') {
  const redis = await startRedis(t);
  const shared = createProject(t, null);
  const config = { redis: redis.url, jobs: { a: { command, schedule, one_host: true, env: { SHARED: shared.dir } } } };
  return { redis, shared, hosts: [createProject(t, config), createProject(t, config)] };
}

describe('one_host', { concurrency: 3 }, () => {
  test('each slot runs once, also when the job is shorter than the difference of the clocks', async (t) => {
    const { redis, shared, hosts } = await twoHosts(t, 'echo >> "$SHARED/runs"');
    // The second host's clock is 400 ms late.
    hosts[1].write('late.cjs', 'const { now } = Date; Date.now = () => now() - 400;');
    const startedAt = Date.now();
    await hosts[0].start();
    const late = hosts[1].spawn(['start'], { env: { NODE_OPTIONS: `--require ${hosts[1].path('late.cjs')}` } });
    await until(() => late.stdout.includes('started'));
    const count = shared.lines('runs').length;
    await until(() => shared.lines('runs').length >= count + 5);
    for (const host of hosts) await host.ok(['stop']);
    assert.ok(shared.lines('runs').length <= Math.floor(Date.now() / 1000) - Math.floor(startedAt / 1000) + 1);
    assert.equal(execFileSync('redis-cli', ['-p', redis.port, 'keys', '*lock:*'], { encoding: 'utf8' }).trim(), '');
  });

  test("a killed supervisor's surviving run keeps the other host out, until the next one sees it end", async (t) => {
    const { redis, shared, hosts } = await twoHosts(t, HELD);
    const ask = (...args) => execFileSync('redis-cli', ['-p', redis.port, ...args], { encoding: 'utf8' }).trim();
    await hosts[0].start();
    await until(() => shared.exists('runs'));
    await hosts[0].killSupervisor();
    const lock = ask('keys', '*lock:*');
    assert.ok(Number(ask('ttl', lock)) > 420, 'it outlasts a minute of cron, a frozen supervisor and the stop_timeout');
    await hosts[1].start();
    assert.match((await hosts[1].expect(75, ['run', 'a'])).stderr, /on another host/);
    await until(async () => (await hosts[1].job('a')).skipped >= 2);

    ask('expire', lock, '60');
    await hosts[0].ok(['watchdog']);
    await until(() => Number(ask('ttl', lock)) > 120);
    assert.equal(shared.lines('runs').length, 1);
    shared.write('finish', '');
    await until(() => shared.lines('runs').length > 1);
  });

  test('with Redis down the slot is skipped and reported, and a run that loses its lock is stopped', async (t) => {
    const {
      redis,
      shared,
      hosts: [host],
    } = await twoHosts(t, HELD);
    await redis.stop();
    await host.start();
    await until(async () => /Redis/.test((await host.job('a')).last_skip?.cause));
    assert.ok(!shared.exists('runs'));

    await redis.start();
    const pid = Number(await until(() => shared.lines('runs')[0]));
    await redis.cli('del', await redis.cli('keys', '*lock:*'));
    await until(() => !isAlive(pid));
    assert.match((await until(async () => (await host.exits('a')).at(-1))).detail, /lock in Redis was lost/);
  });

  test('a host whose run failed is well again once another has succeeded', async (t) => {
    const { hosts } = await twoHosts(t, 'test ! -e broken', '0 0 1 1 *');
    hosts[0].write('broken', '');
    for (const host of hosts) await host.start();
    await hosts[1].ok(['run', 'a']);
    await until(async () => (await hosts[0].cli(['run', 'a'])).code === 1);
    await hosts[0].expect(1, ['status']);
    await until(async () => (await hosts[1].cli(['run', 'a'])).code === 0);
    await until(async () => (await hosts[0].cli(['status'])).code === 0);
    assert.match((await hosts[0].ok(['why', 'a'])).stdout, /last run failed.*another host succeeded/);
  });

  test('a slot waits for a Redis that is away, and its run keeps a lock that Redis forgets', async (t) => {
    const slot = new Date(Date.now() + 6000);
    const { redis, shared, hosts } = await twoHosts(t, HELD, `${slot.getSeconds()} ${slot.getMinutes()} * * * *`);
    await redis.stop();
    await hosts[0].start();
    assert.match((await hosts[0].job('a')).problem, /unreachable/);
    await until(() => Date.now() > slot.getTime() + 4000);
    await redis.start();
    const pid = Number(await until(() => shared.lines('runs')[0]));
    await hosts[1].start();
    await redis.stop();
    await redis.start();
    assert.match((await hosts[1].expect(75, ['run', 'a'])).stderr, /on another host/);
    assert.deepEqual([isAlive(pid), (await hosts[0].job('a')).skipped], [true, 0]);
  });

  test('the Redis client is loaded only by a config that uses it', async (t) => {
    const redis = await startRedis(t);
    const project = createProject(t, { workers: { a: sleeper() } });
    project.write(
      'spy.cjs',
      "process.on('SIGUSR2', () => require('fs').writeFileSync(process.env.LOADED, `${process.moduleLoadList}`));",
    );
    const supervisor = project.spawn(['start'], {
      env: { NODE_OPTIONS: `--require ${project.path('spy.cjs')}`, LOADED: project.path('loaded') },
    });
    const loaded = async () => {
      project.write('loaded', '');
      supervisor.child.kill('SIGUSR2');
      return until(() => project.read('loaded'));
    };
    await until(() => supervisor.stdout.includes('is ready'));
    // Nothing else in the supervisor needs TLS.
    assert.doesNotMatch(await loaded(), /NativeModule tls/);
    project.configure({ redis: redis.url, jobs: { a: { command: 'true', one_host: true } } });
    await project.ok(['reload']);
    assert.match(await loaded(), /NativeModule tls/);
  });
});
