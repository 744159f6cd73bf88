import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readlinkSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { environmentOf, isAlive, kill, readProc } from '../support/processes.ts';
import { createProject } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { releasedCli } from '../support/released.ts';
import { until } from '../support/until.ts';
import { eventsOf } from '../support/workers.ts';

const STAYS_UP = 'console.log("up"); setInterval(() => {}, 1000);';
const FILES = {
  'a.js': STAYS_UP,
  'b.ts': `const typed: number = 1; ${STAYS_UP}`,
  'handler.cjs': 'module.exports = (data) => data + 1;',
  'handler.php': '<?php fgets(STDIN); echo 7;',
};
const ready = { log: '^up$' };

/** Runs the CLI on a Node of the project's own, which a test can delete. */
function ownNode(project) {
  const folder = join(project.base, 'old-node');
  mkdirSync(folder);
  copyFileSync(process.execPath, join(folder, 'node'));
  const wrap = ['sh', '-c', 'shift; exec node "$@"', '-'];
  return { folder, wrap, env: { PATH: `${folder}:${project.path('bin')}` } };
}

function addPrograms(project, ...programs) {
  mkdirSync(project.path('bin'));
  for (const program of programs) {
    const found = process.env.PATH.split(':').map((folder) => join(folder, program));
    symlinkSync(
      found.find((path) => project.exists(path)),
      project.path(`bin/${program}`),
    );
  }
}

describe('an upgrade from the released build', { concurrency: 3 }, () => {
  for (const supervisor of ['alive', 'dead']) {
    test(`with its supervisor ${supervisor} keeps pids, wishes, counters and history, and outlives the old Node`, async (t) => {
      const redis = await startRedis(t);
      const workers = {
        js: { script: 'a.js', ready },
        ts: { script: 'b.ts', ready },
        onPath: { command: 'node a.js', ready },
        pinned: { script: 'a.js', interpreter: process.execPath, ready },
        module: { script: 'handler.cjs', queue: 'one' },
        process: { script: 'handler.php', queue: 'two' },
        paused: { command: 'sleep 1000' },
      };
      const jobs = { report: { command: 'echo no paper; exit 3', schedule: '@yearly' } };
      const project = createProject(t, { redis: redis.url, workers, jobs }, FILES);
      addPrograms(project, 'sh', 'php', 'sleep');
      const { folder, ...onOldNode } = ownNode(project);
      const old = { ...releasedCli(), ...onOldNode };
      await project.start(old);
      await project.ok(['stop', 'paused'], old);
      await project.expect(3, ['run', 'report'], old);
      await project.ok(['restart', 'js'], old);
      const before = await project.status(old);
      assert.equal((await project.status()).version, '0.1.0', 'the new CLI can talk to the old supervisor');

      if (supervisor === 'dead') await project.killSupervisor(old);
      rmSync(folder, { recursive: true });
      if (supervisor === 'dead')
        assert.deepEqual(
          await project.pids(),
          before.workers.map(({ pid }) => pid),
        );
      await project.ok(supervisor === 'dead' ? ['watchdog'] : ['restart', '--supervisor']);

      const after = await project.status();
      const essentials = ({ workers, jobs, totals }) => [
        workers.map(({ name, pid, state, restarts }) => [name, pid, state, restarts]),
        jobs[0].last_run,
        totals,
      ];
      assert.deepEqual(essentials(after), essentials(before));
      assert.deepEqual([after.config_changed, after.version === '0.1.0'], [false, false]);
      assert.deepEqual((await project.exits('report'))[0].output, ['no paper']);
      assert.equal((await project.exits('js'))[0].reason, 'replaced');

      project.configure({ redis: redis.url, defaults: { min_uptime: '100ms' }, workers, jobs });
      assert.doesNotMatch((await project.ok(['reload'])).stdout, /^changed/m);
      await project.ok(['restart']);
      for (const { name, pid } of (await project.status()).workers.filter((worker) => worker.name !== 'paused'))
        assert.equal(readlinkSync(`/proc/${pid}/exe`), process.execPath, name);
      for (const [queue, result] of [
        ['one', 2],
        ['two', 7],
      ])
        assert.equal(JSON.parse((await project.ok(['queue', 'send', queue, '1', '--wait'])).stdout).result, result);
      const stored = project.read(join(after.state_dir, 'private/setup.json'));
      assert.doesNotMatch(stored, /consumer\.cjs|tsx\/dist|old-node\/node/);
    });
  }

  test('a check that another program answers goes on passing until the edited file is reloaded', async (t) => {
    let checks = 0;
    const proxy = createServer((_, response) => response.end(String(checks++))).listen(0, '127.0.0.1');
    await once(proxy, 'listening');
    t.after(() => proxy.close());
    const health = { http: `http://127.0.0.1:${proxy.address().port}/`, every: '100ms' };
    const config = (more) => ({ workers: { js: { script: 'a.js', ready, health: { ...health, ...more } } } });
    const project = createProject(t, config({}), FILES);
    await project.start(releasedCli());
    const before = await project.pids();
    project.configure(config({ external: true }));
    await project.ok(['restart', '--supervisor']);
    checks = 0;
    await until(async () => checks > 5 || (await project.exits('js')).length > 0);
    await project.ok(['reload']);
    assert.deepEqual(await project.pids(), before);
  });

  test('with a broken file, what was stored still starts on the new Node', async (t) => {
    const project = createProject(
      t,
      { workers: { js: { script: 'a.js', ready }, ts: { script: 'b.ts', ready } } },
      FILES,
    );
    addPrograms(project, 'sh');
    const { folder, ...onOldNode } = ownNode(project);
    await project.start({ ...releasedCli(), ...onOldNode });
    rmSync(folder, { recursive: true });
    project.write('supervisor.yaml', 'broken: [');
    await project.ok(['restart', '--supervisor']);
    const before = await project.pids();
    for (const pid of before) kill(pid);
    await until(async () =>
      (await project.status()).workers.every(({ pid, state }) => state === 'running' && !before.includes(pid)),
    );
  });

  test('a rollback stays held, and a rollout in progress goes on without a second signal', async (t) => {
    const project = createProject(t, null);
    const deploy = (release, code) => {
      project.write(`${release}/w.sh`, code);
      symlinkSync(release, project.path('next'));
      renameSync(project.path('next'), project.path('current'));
    };
    const holds = `trap 'echo w.$WORKER_INSTANCE TERM >> ../ledger; until [ -e ../finish ]; do sleep 0.05; done; exit' TERM; echo up; while :; do sleep 0.05; done`;
    project.configure({ workers: { w: { command: 'sh w.sh', cwd: 'current', instances: 2, ready } } });
    deploy('r1', holds);
    const old = releasedCli();
    await project.start(old);
    deploy('r2', holds);
    const reload = project.spawn(['reload'], old);
    await until(() => reload.stdout.includes('waiting for'));
    await project.ok(['restart', '--supervisor']);
    project.write('finish', '');
    const releases = async () =>
      (await project.status()).workers.map(({ release, state }) => `${release?.slice(-2)} ${state}`).join();
    await until(async () => (await releases()) === 'r2 running,r2 running');
    assert.deepEqual([eventsOf(project, 'w.0'), eventsOf(project, 'w.1')], [['TERM'], ['TERM']]);
    await project.ok(['stop']);

    const held = { ...old, env: { TSUP_ERVISOR_STATE_DIR: project.path('state') } };
    await project.start(held);
    deploy('r3', 'exit 1');
    await project.expect(1, ['reload'], held);
    const now = { env: held.env };
    await project.ok(['restart', '--supervisor'], now);
    const [pid] = await project.pids(now);
    kill(pid);
    const { workers } = await until(async () => {
      const status = await project.status(now);
      return status.workers[0].pid !== pid && status.workers[0].state === 'running' && status;
    });
    assert.deepEqual([workers[0].release, workers[0].rolled_back], [project.path('r2'), true]);
  });

  test('state that lacks a later field gets its default', async (t) => {
    const project = createProject(t, { workers: { a: { command: 'sleep 1000', env: { SHOP: 'berlin' } } } });
    await project.start();
    const { state_dir, workers } = await project.status();
    await project.killSupervisor();
    for (const name of ['setup.json', 'state.json']) {
      const file = join(state_dir, 'private', name);
      const { format, data } = JSON.parse(project.read(file), (key, value) =>
        /^(minUptimeMs|isMigration|runtime|replacement|rollout)$/.test(key) ? undefined : value,
      );
      const checksum = createHash('sha256').update(JSON.stringify(data)).digest('hex').slice(0, 16);
      project.write(file, JSON.stringify({ format, checksum, data }));
    }
    project.write('supervisor.yaml', 'broken: [');
    await project.ok(['watchdog']);
    assert.ok(isAlive(workers[0].pid));
    kill(workers[0].pid);
    const { pid } = await until(async () => {
      const worker = await project.worker('a');
      return worker.state === 'running' && worker.pid !== workers[0].pid && worker;
    });
    assert.deepEqual([readProc(pid, 'cmdline'), environmentOf(pid).SHOP], ['sleep\x001000\0', 'berlin']);
    assert.doesNotMatch(await project.log('tsup-ervisor'), /damaged|internal error/);
  });
});
