import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { adopt } from '../../src/core/fleet/adopt.ts';
import { step } from '../../src/core/fleet/step.ts';
import { Project, specFor } from '../simulation/configs.ts';
import { createRandom } from '../simulation/random.ts';
import { Rules } from '../simulation/rules.ts';
import { World } from '../simulation/world.ts';

const PERIOD_MS = 600_000;
const every = (...periods) => ({ restartAt: periods.map((ms) => ({ schedule: String(ms), timezone: null })) });

/** A host whose clock has just passed a slot. `told` collects its notes and alerts. */
function hostWith(specs, seed = 1) {
  const random = createRandom(seed);
  const told = [];
  const listening = (...args) => {
    const next = step(...args);
    for (const { type, text, summary } of next.effects)
      if (type === 'note' || type === 'alert') told.push(text ?? summary);
    return next;
  };
  const world = new World(
    { step: listening, adopt },
    Object.assign(new Project(random), { specs, reverses: false }),
    random,
  );
  world.rules = new Rules(world);
  world.wallOffset = 1000 * PERIOD_MS - world.now;
  world.startDaemon('start');
  world.run(60_000);
  const count = (pattern) => told.filter((text) => pattern.test(text)).length;
  return { world, count, restarts: () => count(/is restarted by restart_at/) };
}

test('each slot of any schedule replaces every instance once', () => {
  const periods = fc.uniqueArray(fc.constantFrom(200_000, 300_000, 600_000), { minLength: 1 });
  fc.assert(
    fc.property(periods, fc.integer({ min: 1, max: 5 }), fc.nat(), (chosen, instances, seed) => {
      const { world, restarts } = hostWith([specFor('app', { instances, ...every(...chosen) })], seed);
      world.run(PERIOD_MS + 30_000);
      const slots = [200_000, 300_000, 400_000, 600_000].filter((at) => chosen.some((ms) => at % ms === 0)).length;
      assert.equal(restarts(), slots);
      const runs = world.daemon.fleet.groups[0].instances.map(({ life }) => life.runs);
      assert.deepEqual(runs, Array(instances).fill(1 + slots));
    }),
    { seed: 2, numRuns: 40 },
  );
});

test('a slot is never repeated or made up for, through outages and steps of the clock', () => {
  const move = fc.tuple(fc.constantFrom('wait', 'outage', 'back'), fc.integer({ min: 1, max: 20 }));
  fc.assert(
    fc.property(fc.array(move, { maxLength: 8 }), fc.nat(), (moves, seed) => {
      const { world, restarts } = hostWith([specFor('app', every(PERIOD_MS))], seed);
      const slotNow = () => Math.floor(world.clock.wall / PERIOD_MS);
      let [expected, done] = [0, slotNow()];
      for (const [kind, steps] of moves) {
        // Every move ends far from a slot.
        const spanMs = steps * 120_000;
        if (kind === 'back') world.wallOffset -= Math.min(spanMs, 1_200_000);
        if (kind === 'outage') world.killDaemon();
        if (kind !== 'back') world.run(spanMs);
        if (kind === 'outage' && !world.daemon) world.startDaemon('recover');
        world.run(1000);
        if (kind === 'wait') expected += Math.max(0, slotNow() - done);
        done = Math.max(done, slotNow());
      }
      assert.equal(restarts(), expected);
    }),
    { seed: 3, numRuns: 100 },
  );
});

test('a clock that jumps over a slot restarts nothing, and one that is put back by days is followed', () => {
  const { world, restarts } = hostWith([specFor('app', every(PERIOD_MS))]);
  world.wallOffset += PERIOD_MS;
  world.run(60_000);
  assert.equal(restarts(), 0);
  world.wallOffset -= 500 * PERIOD_MS;
  world.run(PERIOD_MS);
  assert.equal(restarts(), 1);
});

test('a stopped worker and a migration are left alone', () => {
  const migration = { restart: 'never', ready: { kind: 'exit', timeoutMs: null }, isMigration: true };
  const { world, restarts } = hostWith([
    specFor('app', every(PERIOD_MS)),
    specFor('migrate', { ...migration, ...every(PERIOD_MS) }),
  ]);
  world.ask({ type: 'stop', targets: [{ name: 'app', instance: null }], force: false });
  world.run(2 * PERIOD_MS);
  assert.deepEqual([restarts(), world.processes.size], [0, 0]);
});

test('a slot is skipped during a restart or a deploy', () => {
  for (const type of ['restart', 'reload']) {
    const { world, count, restarts } = hostWith([specFor('app', every(PERIOD_MS))]);
    world.run(PERIOD_MS - 61_000);
    world.project.change('app', { env: { EDIT: '1' } });
    world.ask({ type, targets: [], resolved: [], definitions: world.project.definitions() });
    world.run(120_000);
    assert.deepEqual([restarts(), count(/skips its restart_at/)], [0, 1]);
  }
});

test('a restart that fails is halted, and alerts', () => {
  const { world, count } = hostWith([specFor('app', { instances: 4, ...every(PERIOD_MS) })]);
  const old = [...world.processes];
  world.project.flaws.set('app /r0', 'crashes at once');
  world.run(PERIOD_MS);
  assert.equal(old.filter(({ signals }) => signals === 0).length, 2);
  assert.ok(count(/^restart failed: app\.\d /) > 0);
});
