import assert from 'node:assert/strict';
import { test } from 'node:test';
import { adopt } from '../../src/core/fleet/adopt.ts';
import { whyOutdated } from '../../src/core/fleet/saves.ts';
import { step } from '../../src/core/fleet/step.ts';
import { Project, specFor } from '../simulation/configs.ts';
import { createRandom } from '../simulation/random.ts';
import { Rules } from '../simulation/rules.ts';
import { World } from '../simulation/world.ts';

function watchedHost(changes = {}) {
  const random = createRandom(1);
  const specs = [specFor('app', { watch: { paths: [] }, minUptimeMs: 60_000, ...changes })];
  const world = new World({ step, adopt }, Object.assign(new Project(random), { specs, reverses: false }), random);
  world.rules = new Rules(world);
  world.startDaemon('start');
  world.run(100_000);
  const group = () => world.daemon.fleet.groups[0];
  return {
    world,
    runs: world.rules.history,
    save: (...paths) => world.tell({ type: 'saved', name: 'app', paths, at: world.now }),
    problem: () => whyOutdated(world.daemon.fleet, group(), group().instances[0]),
  };
}

test('a save during a restart or its trial is followed by a run, without waiting for the trial', () => {
  for (const replace of ['stop_first', 'start_first'])
    for (const gapMs of [1, 10, 500, 1500, 8000]) {
      const { world, save } = watchedHost({ instances: 3, replace });
      save('a');
      world.run(gapMs);
      save('b');
      const savedAt = world.now;
      world.run(25_000);
      assert.deepEqual(
        world.rules.living.map(({ startedAt }) => startedAt >= savedAt),
        [true, true, true],
      );
    }
});

test('a worker that writes a watched file at each start stops looping, says why, and still follows other saves', () => {
  const { world, runs, save, problem } = watchedHost();
  const { spawning } = world.rules;
  world.rules.spawning = (process) => {
    spawning.call(world.rules, process);
    world.after(500, () => save('cache.json'));
  };
  save('code');
  world.run(600_000);
  const count = runs.length;
  assert.ok(count < 15, `${count} runs`);
  assert.match(problem(), /seems to write cache.json itself/);
  save('code');
  world.run(600_000);
  assert.equal(runs.length, count + 1);
});

test('a file that is written all the time hides no save of another', () => {
  const { world, runs, save } = watchedHost();
  const write = () => {
    for (let count = 0; count < 200; count += 1) {
      world.run(250);
      save('progress');
    }
  };
  save('code', 'progress');
  write();
  for (let round = 0; round < 3; round += 1) {
    const count = runs.length;
    save('code', 'progress');
    write();
    assert.equal(runs.length, count + 1);
  }
});

test('the last of many fast saves of one file is not lost', () => {
  const { world, runs, save, problem } = watchedHost();
  for (let count = 0; count < 20; count += 1) {
    world.run(1000);
    save('code');
  }
  const savedAt = world.now;
  world.run(20_000);
  assert.ok(runs.at(-1).startedAt >= savedAt);
  assert.equal(problem(), null);
});

test('a save ends a back-off at once, and starts nothing in a pause', () => {
  const { world, runs, save } = watchedHost({ backoff: { minMs: 600_000, maxMs: 600_000 } });
  for (let count = 0; count < 2; count += 1) {
    world.end(runs.at(-1), { kind: 'signal', signal: 'SIGSEGV' });
    world.run(100);
  }
  assert.equal(world.rules.living.length, 0);
  save('code');
  world.run(1);
  assert.equal(world.rules.living.length, 1);
  world.ask({ type: 'pause', isOn: true });
  world.run(30_000);
  save('code');
  world.run(30_000);
  assert.equal(world.rules.living.length, 0);
});
