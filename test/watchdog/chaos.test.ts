import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { isAlive, kill, parentOf, readProc } from '../support/processes.ts';
import { createProject, fixture } from '../support/project.ts';
import { until } from '../support/until.ts';

// The long form: CHAOS_KILLS=1000 npm test -- test/watchdog/chaos.test.ts
const KILLS = Number(process.env.CHAOS_KILLS ?? 40);
const SEED = Number(process.env.CHAOS_SEED ?? 1);

const ACTIONS = [
  ...Array(5).fill('kill the supervisor'),
  ...Array(3).fill('kill a worker'),
  ...Array(2).fill('kill the standby'),
  'kill both',
  ...Array(5).fill('watchdog'),
  ...Array(2).fill('restart --supervisor'),
  ...['start -d', 'start -d', 'start -d', 'stop', 'stop a', 'start a', 'restart', 'reload', 'reload'],
];

function configOf(version) {
  const worker = {
    script: fixture('chaos-worker.php'),
    env: { VERSION: String(version) },
    ready: { log: '^line' },
    min_uptime: '100ms',
    backoff: { max: '200ms' },
  };
  return {
    log_dir: 'logs',
    workers: { a: { ...worker, instances: 2 + (version % 2) }, b: { ...worker, instances: 2, memory_limit: '1GB' } },
  };
}

describe('chaos', () => {
  test(`${KILLS} kills at random moments double nothing, cut no job short, and leave nothing`, async (t) => {
    const project = createProject(t, configOf(0));
    const bystanders = [0, 1].map((index) =>
      spawn('sleep', ['9999'], { cwd: project.dir, env: project.env, detached: index === 0, stdio: 'ignore' }),
    );
    const find = (pattern) => project.processes().filter((pid) => pattern.test(readProc(pid, 'cmdline')));
    const killedByTest = new Set();
    const commands = new Set();
    const count = { supervisors: 0, standbys: 0, both: 0, workers: 0, upgrades: 0 };
    const kills = () => count.supervisors + count.standbys + count.both + count.workers;
    const supervisors = () => find(/^tsup-ervisor |(detached|successor)\.cjs/);
    // Those that were alive when neither a supervisor nor a standby held their pipes.
    const exposed = new Set();
    const expose = () => find(/chaos-worker/).map((pid) => exposed.add(pid));
    await project.start();

    const steps = fc.sample(fc.tuple(fc.constantFrom(...ACTIONS), fc.nat(150), fc.nat()), {
      seed: SEED,
      numRuns: KILLS * 30,
      unbiased: true,
    });
    for (const [index, [action, pauseMs, choice]] of steps.entries()) {
      if (kills() >= KILLS) break;
      await sleep(pauseMs);
      if (action === 'kill the supervisor') {
        // Those that are still starting too.
        const pids = supervisors();
        const isAlone = project.standbys().length === 0;
        if (pids.length > 0 && kill(pids[choice % pids.length])) count.supervisors += 1;
        if (isAlone) expose();
      } else if (action === 'kill the standby') {
        const pid = project.standbys().find((one) => supervisors().includes(parentOf(one)));
        if (pid && kill(pid)) count.standbys += 1;
        await until(() => !isAlive(pid));
      } else if (action === 'kill both') {
        if ([...project.standbys(), ...supervisors(), ...project.standbys()].filter((pid) => kill(pid)).length > 0)
          count.both += 1;
        expose();
      } else if (action === 'kill a worker') {
        const pids = find(/chaos-worker/);
        if (pids.length > 0 && kill(pids[choice % pids.length])) count.workers += 1;
        killedByTest.add(pids[choice % pids.length]);
      } else {
        if (action === 'reload') project.configure(configOf(index));
        if (commands.size >= 4) await Promise.race(commands);
        const done = project.cli(action.split(' ')).then(({ code }) => {
          if (action === 'restart --supervisor' && code === 0) count.upgrades += 1;
          commands.delete(done);
        });
        commands.add(done);
      }
    }
    await Promise.all(commands);
    assert.equal(kills(), KILLS);

    // Whatever state that left, it converges.
    await until(async () => (await project.cli(['start', 'a', 'b'])).code === 0);
    await until(async () => (await project.status()).workers.every(({ state }) => state === 'running'));
    assert.doesNotMatch(project.read('logs/tsup-ervisor.log'), /internal error/);
    await project.ok(['stop']);
    await until(() => project.processes().length <= bystanders.length, 5000).catch(() => {});
    assert.deepEqual(
      project.processes().map((pid) => readProc(pid, 'cmdline')),
      bystanders.map(() => 'sleep\x009999\0'),
    );
    assert.ok(bystanders.every(({ pid }) => isAlive(pid)));

    const ledger = project.lines('ledger').map((line) => line.split(' '));
    assert.deepEqual(
      ledger.filter(([event]) => event === 'twin'),
      [],
    );
    const jobsOf = (kind) => new Set(ledger.filter(([event]) => event === kind).map(([, pid, job]) => `${pid} ${job}`));
    const [begun, ended] = [jobsOf('begin'), jobsOf('end')];
    const pidOf = (job) => Number.parseInt(job, 10);
    assert.deepEqual(
      [...begun].filter((job) => !ended.has(job) && !killedByTest.has(pidOf(job))),
      [],
    );

    const printed = [...(project.read('logs/a.log') + project.read('logs/b.log')).matchAll(/ line (\S+ \d+)\n/g)].map(
      ([, job]) => job,
    );
    const logged = new Set(printed);
    const lost = [...ended].filter((job) => !logged.has(job));
    // A pipe's contents go with its last holder. A worker that has lived to print more cannot have been that.
    const isFollowed = (job) => logged.has(job.replace(/\d+$/, (number) => Number(number) + 1));
    const unexcused = lost.filter((job) => isFollowed(job) || !exposed.has(pidOf(job)));
    t.diagnostic(
      `seed ${SEED}: ${JSON.stringify(count)}; ${ended.size} lines, ${lost.length} lost (${unexcused.length} with a supervisor or standby there), ${printed.length - logged.size} repeated`,
    );
    const journal = project.lines('logs/tsup-ervisor.log');
    const at = journal.findIndex((line) => line.includes(`started (pid ${pidOf(unexcused[0] ?? '')})`));
    assert.deepEqual(unexcused, [], journal.slice(Math.max(0, at - 5), at + 50).join('\n'));
    assert.doesNotMatch(project.read('logs/a.log') + project.read('logs/b.log'), /.\d{4}-\d\d-\d\dT/);
  });
});
