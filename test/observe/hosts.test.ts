import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { describe, test } from 'node:test';
import { HOST_LOST_MS } from '../../src/core/hosts.ts';
import { redisClient } from '../queue/support.ts';
import { isAlive, kill } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';
import { sleeper } from '../support/workers.ts';

const HOSTS = '{redis-queue}-hosts';

async function setUp(t) {
  const server = await startRedis(t);
  const redis = redisClient(t, server);
  const viewer = createProject(t, null);
  const hosts = (code, ...args) => viewer.expect(code, ['hosts', '--redis', server.url, ...args]);
  const list = async () => (await viewer.json(['hosts', '--redis', server.url])).hosts;
  return {
    server,
    redis,
    hosts,
    list,
    project: (folder, workers = { a: sleeper() }) => createProject(t, { redis: server.url, workers }, {}, { folder }),
    shows: (expected) =>
      until(async () => (await list()).map(({ project, state }) => `${project} ${state}`).join() === expected),
    /** As if that long had passed without a report. */
    async age(ms) {
      for (const [id, value] of Object.entries(await redis.hgetall(HOSTS)))
        await redis.hset(
          HOSTS,
          id,
          value.replace(/^\d+/, (time) => time - ms),
        );
    },
  };
}

describe('hosts', { concurrency: 3 }, () => {
  test('lists each supervisor with its release and what is failing, and publishes no output or variable', async (t) => {
    const { project, shows, list, hosts, redis } = await setUp(t);
    const shop = project('shop', { a: sleeper({ cwd: 'current' }) });
    shop.write('r7/.keep', '');
    symlinkSync('r7', shop.path('current'));
    await shop.start();
    await shows('shop running');
    await shop.ok(['hosts']);
    const blog = project('blog', { mail: { command: 'echo "leak $WORD"; exit 1', env: { WORD: 'plain-value' } } });
    await blog.expect(1, ['start', '-d']);
    await shows('blog failing,shop running');
    const [first, second] = await list();
    const { version } = await shop.status();
    assert.deepEqual(
      [first.failing, second.host, second.releases, second.version],
      [['mail'], hostname(), [shop.path('r7')], version],
    );
    assert.match((await hosts(1)).stdout, /blog +failing .* ago +mail\n.*shop +running +\S+r7 /);
    assert.deepEqual(await redis.keys('*'), [HOSTS]);
    assert.doesNotMatch((await redis.hvals(HOSTS)).join(), /leak|plain-value|exit/);
    await blog.ok(['stop']);
    assert.match((await hosts(0)).stdout, /blog +stopped .* ago\n/);
  });

  test('a supervisor that is killed is lost until it is back or forgotten; one that is stopped is not', async (t) => {
    const { project, shows, hosts, age, list } = await setUp(t);
    const shop = project('shop');
    await shop.start();
    await shows('shop running');
    assert.match((await hosts(1, '--forget', hostname())).stderr, /No lost or stopped host is called/);
    await shop.killSupervisor();
    await age(HOST_LOST_MS);
    assert.match((await hosts(1)).stdout, /shop +lost [\s\S]*Lost: /);
    await shop.start();
    await shop.ok(['restart', '--supervisor']);
    await shows('shop running');
    await shop.killSupervisor();
    await shop.ok(['stop']);
    await age(HOST_LOST_MS);
    assert.match((await hosts(0)).stdout, /shop +stopped /);
    await hosts(0, '--forget', hostname());
    assert.deepEqual(await list(), []);
  });

  test('SIGTERM is a stop only in the foreground, and the failure of an essential worker is none', async (t) => {
    const { project, shows, age } = await setUp(t);
    const [back, front] = [project('back'), project('front')];
    await back.start();
    const foreground = front.spawn(['start']);
    await shows('back running,front running');
    const { pid } = await back.status();
    for (const one of [pid, foreground.pid]) kill(one, 'SIGTERM');
    await Promise.all([foreground.done, until(() => !isAlive(pid))]);
    await project('vital', { a: { command: 'false', essential: true, restart: 'never' } }).expect(1, ['start']);
    await age(HOST_LOST_MS);
    await shows('back lost,front stopped,vital lost');
  });

  test('a host leaves the list with its "redis" key, or a week after its stop', async (t) => {
    const { project, shows, redis } = await setUp(t);
    const [old, shop] = [project('old'), project('shop')];
    await old.start();
    await old.ok(['stop']);
    await shows('old stopped');
    await redis.zincrby('{redis-queue}-stopped-hosts', -8 * 86_400_000, (await redis.hkeys(HOSTS))[0]);
    await shop.start();
    await shows('shop running');
    shop.configure({ workers: { a: sleeper() } });
    await shop.ok(['reload']);
    await shows('');
    assert.match((await shop.expect(2, ['hosts'])).stderr, /no "redis" key/);
  });

  test('what Redis holds stays text, and a Redis that is away is an error', async (t) => {
    const { redis, hosts, list, server } = await setUp(t);
    const hostile = '\x1b]0;title\x07\x9b2J\r\n\u202e';
    const report = { host: hostile, project: hostile, releases: [hostile, {}], version: 7, failing: [hostile] };
    await redis.hset(HOSTS, { a: `${Date.now()} up ${JSON.stringify(report)}`, [hostile]: 'junk', c: '1 up null' });
    for (const args of [[], ['--json']]) {
      const { stdout } = await hosts(1, ...args);
      assert.doesNotMatch(stdout.replaceAll('\n', ''), /[\p{Cc}\u202e]/u);
      assert.equal(stdout.split('\n').length, args.length > 0 ? 2 : 7);
    }
    assert.deepEqual((await list()).map(({ state }) => state).sort(), ['failing', 'lost', 'lost']);
    await server.stop();
    assert.match((await hosts(1)).stderr, /unreachable/);
  });
});
