import assert from 'node:assert/strict';
import { hostname } from 'node:os';
import { describe, test } from 'node:test';
import { startProxy } from '../queue/support.ts';
import { kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';
import { SHORT_TRIAL, sleeper } from '../support/workers.ts';

const LOCK = '{redis-queue}-lock:worker-beat';
/** It holds a file lock while it lives, so a second one anywhere leaves a trace. */
const BEAT = 'exec 9>> "$SHARED/lock"; flock -n 9 || echo >> "$SHARED/two"; exec sleep 1000';
const SKIP = `const { hrtime } = process;
process.hrtime = Object.assign(() => hrtime().map((part, at) => part + (at === 0 && require('fs').existsSync(__dirname + '/skip') ? 120 : 0)), hrtime);`;

async function twoHosts(t, urlOf = (redis) => redis.url) {
  const redis = await startRedis(t, ['--appendonly', 'yes']);
  const shared = createProject(t, null);
  const config = (url, changes) => ({
    redis: url,
    workers: {
      beat: {
        command: BEAT,
        one_host: true,
        env: { SHARED: shared.dir },
        ready: { after: '100ms' },
        ...SHORT_TRIAL,
        ...changes,
      },
      mail: sleeper({ depends_on: 'beat' }),
    },
  });
  const hosts = [createProject(t, config(await urlOf(redis))), createProject(t, config(redis.url))];
  for (const host of hosts) await host.start();
  return { redis, hosts, config, assertNeverTwo: () => assert.ok(!shared.exists('two')) };
}

const runs = (host) => until(async () => (await host.worker('beat')).state === 'running');

describe('a one_host worker', { concurrency: 4 }, () => {
  test('runs on one host through crashes and deploys, and moves at a stop or a pause', async (t) => {
    const { redis, hosts, config, assertNeverTwo } = await twoHosts(t);
    const { state, failing, runs_on } = await hosts[1].worker('beat');
    assert.deepEqual([state, failing, runs_on], ['waiting', false, `${hostname()} (app)`]);
    assert.equal((await hosts[1].worker('mail')).state, 'running');
    kill((await hosts[0].worker('beat')).pid);
    for (const host of hosts.toReversed()) {
      host.configure(config(redis.url, { command: `: new; ${BEAT}` }));
      await host.ok(['apply']);
    }
    await hosts[0].ok(['restart', '--supervisor']);
    await hosts[0].killSupervisor();
    await hosts[0].ok(['watchdog']);
    await runs(hosts[0]);

    await hosts[0].ok(['pause']);
    await runs(hosts[1]);
    await hosts[0].ok(['resume']);
    await hosts[1].ok(['stop']);
    await runs(hosts[0]);
    await hosts[0].ok(['stop', 'beat']);
    await until(async () => (await redis.cli('exists', LOCK)) === '0');
    assertNeverTwo();
  });

  test("waits out a dead host's lock, which then does not start beside it", async (t) => {
    const { redis, hosts, assertNeverTwo } = await twoHosts(t);
    const { pid } = await hosts[0].worker('beat');
    await hosts[0].killSupervisor();
    kill(pid);
    assert.ok(Number(await redis.cli('ttl', LOCK)) > 420);
    assert.equal((await hosts[1].worker('beat')).state, 'waiting');
    await redis.cli('pexpire', LOCK, 2000);
    await runs(hosts[1]);
    await hosts[0].start();
    assert.equal((await hosts[0].worker('beat')).state, 'waiting');
    assertNeverTwo();
  });

  test('keeps running on its host when Redis restarts empty', async (t) => {
    const { redis, hosts, assertNeverTwo } = await twoHosts(t);
    const { pid } = await hosts[0].worker('beat');
    const token = await redis.cli('get', LOCK);
    await redis.cli('flushall');
    await until(async () => (await redis.cli('get', LOCK)) === token && (await hosts[1].cli(['status'])).code === 0);
    assert.deepEqual([(await hosts[0].worker('beat')).pid, (await hosts[1].worker('beat')).pid], [pid, null]);
    await hosts[0].ok(['stop']);
    await runs(hosts[1]);
    assertNeverTwo();
  });

  test('is not started beside a holder whose lock has vanished', async (t) => {
    const { redis, hosts, assertNeverTwo } = await twoHosts(t);
    await hosts[0].killSupervisor();
    await redis.cli('flushall');
    await until(async () => /lock has vanished/.test((await hosts[1].worker('beat')).problem));
    assertNeverTwo();
  });

  test('is left to the others by a host whose dependency is down, and keeps its trial when it is renamed', async (t) => {
    const redis = await startRedis(t);
    const db = sleeper({ command: 'test -e up && exec sleep 1000', ready: { after: '300ms' } });
    const config = (name, command = 'sleep 1000') => ({
      redis: redis.url,
      workers: { db, [name]: sleeper({ command, one_host: 'shop-beat', depends_on: 'db' }) },
    });
    const [broken, well] = [createProject(t, config('beat')), createProject(t, config('beat'), { up: '' })];
    await broken.expect(1, ['start', '-d']);
    await well.start();
    assert.equal((await well.worker('beat')).state, 'running');
    well.configure(config('scheduler', 'false'));
    assert.equal((await well.json(['reload'])).rolled_back, true);
    await runs(well);
  });

  test('in a partition it is failing, and stops before its lock can pass', async (t) => {
    let relay = null;
    const { redis, hosts, assertNeverTwo } = await twoHosts(t, async ({ port }) => {
      relay = await startProxy(t, port);
      return relay.url;
    });
    // From the file `skip` on, this supervisor's clock has two more minutes behind it.
    hosts[0].write('skip.cjs', SKIP);
    await hosts[0].killSupervisor();
    hosts[0].spawn(['start'], { env: { NODE_OPTIONS: `--require ${hosts[0].path('skip.cjs')}` } });
    await until(async () => (await hosts[0].status()).running);
    relay.cut();
    await until(async () => /cannot renew its lock/.test((await hosts[0].worker('beat')).problem));
    assert.equal((await hosts[0].worker('beat')).state, 'running');
    hosts[0].write('skip', '');
    await until(async () => (await hosts[0].worker('beat')).pid === null);
    assert.ok(Number(await redis.cli('ttl', LOCK)) > 300);
    await redis.cli('pexpire', LOCK, 2000);
    await runs(hosts[1]);
    relay.isCut = false;
    await until(async () => (await hosts[0].cli(['status'])).code === 0);
    assert.equal((await hosts[0].worker('beat')).state, 'waiting');
    assertNeverTwo();
  });

  test('gets back a lock that it could not release', async (t) => {
    const redis = await startRedis(t, ['--appendonly', 'yes']);
    const project = createProject(t, { redis: redis.url, workers: { beat: sleeper({ one_host: true }) } });
    await project.start();
    await redis.stop();
    await project.ok(['stop']);
    await redis.start();
    assert.equal(await redis.cli('exists', LOCK), '1');
    await project.start();
    assert.equal((await project.worker('beat')).state, 'running');
  });

  test('does not start, and is failing, while Redis cannot tell', async (t) => {
    const redis = await startRedis(t);
    await redis.stop();
    const project = createProject(t, { redis: redis.url, workers: { beat: sleeper({ one_host: true }) } });
    assert.match((await project.expect(1, ['start', '-d'])).stderr, /cannot tell whether another host runs it/);
    await redis.start();
    await runs(project);
    await project.ok(['status']);
  });

  test('is not what one_host under defaults means', async (t) => {
    const project = createProject(t, { defaults: { one_host: true }, workers: { a: sleeper() } });
    assert.equal((await project.json(['check'])).workers.a.one_host, null);
  });
});
