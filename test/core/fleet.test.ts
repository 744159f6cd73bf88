import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { adopt } from '../../src/core/fleet/adopt.ts';
import { step } from '../../src/core/fleet/step.ts';
import { Project, specFor } from '../simulation/configs.ts';
import { createRandom } from '../simulation/random.ts';
import { Rules } from '../simulation/rules.ts';
import { World } from '../simulation/world.ts';

/** A simulated host on which these specs have been running for a minute. */
function running(specs, seed = 1) {
  const random = createRandom(seed);
  const project = Object.assign(new Project(random), { specs, reverses: false });
  const world = new World({ step, adopt }, project, random);
  world.rules = new Rules(world);
  world.startDaemon('start');
  world.run(60_000);
  return world;
}

function runningWithMigration() {
  const migrate = specFor('migrate', { restart: 'never', ready: { kind: 'exit', timeoutMs: null }, isMigration: true });
  return running([migrate, specFor('app', { dependsOn: ['migrate'] })]);
}

/** A fleet with every instance spawned, made without a world, which would be slow at this size. */
function largeFleet(specs) {
  const clock = { now: 0, wall: 0 };
  const definitions = specs.map((spec) => ({ spec, inherited: {}, folders: ['/'], release: null }));
  const findings = { saved: null, predecessor: 'stopped', isSameBoot: true, survivors: [], definitions, firstMark: 2 };
  const activate = { type: 'activate', mode: 'start', definitions, targets: [], request: 1, caller: null };
  const { fleet } = step(adopt(findings, clock).fleet, [activate], clock);
  const ticks = fleet.groups.flatMap(({ instances }) => instances.map((key) => ({ type: 'tick', key })));
  return step(fleet, ticks, clock).fleet;
}

test('a rollout touches at most half of the instances until one replacement is ready', () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 9 }), fc.nat(), (instances, seed) => {
      const world = running([specFor('app', { instances })], seed);
      const old = [...world.processes];
      const asked = world.ask({ type: 'restart', targets: [], resolved: [] });
      const isAnyReady = () =>
        world.daemon.fleet.groups[0].instances.some(({ replacement }) => replacement?.stage === 'trial');
      const signalled = () => old.filter(({ signals }) => signals > 0).length;
      world.run(60_000, () => isAnyReady() || assert.equal(signalled(), Math.ceil(instances / 2)));
      assert.equal(signalled(), instances);
      assert.ok(world.run(60_000, () => asked.isOver));
      assert.deepEqual(asked.outcome.troubles, []);
    }),
    { seed: 5, numRuns: 50 },
  );
});

for (const [shape, specs] of Object.entries({
  '10,000 workers': Array.from({ length: 10_000 }, (_, index) => specFor(`w${index}`)),
  'a worker with 10,000 instances': [specFor('w0', { instances: 10_000 })],
})) {
  test(`among ${shape}, a crash touches its own instance and nothing else`, () => {
    const before = largeFleet(specs);
    const instancesOf = ({ groups }) => groups.flatMap(({ instances }) => instances);
    const [key] = instancesOf(before);
    const crash = { type: 'exited', key, mark: key.mark, exit: { kind: 'exit', code: 1 }, detail: null };
    const { fleet, effects } = step(before, [crash], { now: 1, wall: 1 });
    assert.deepEqual(
      effects.map(({ type }) => type),
      ['save', 'signal', 'watch'],
    );
    const kept = new Set([...before.groups, ...instancesOf(before)]);
    assert.equal([...fleet.groups, ...instancesOf(fleet)].filter((part) => !kept.has(part)).length, 2);
  });
}

test('an event of an earlier run, and a health check that passes again, change nothing and save nothing', () => {
  const world = running([specFor('app', { health: { kind: 'port', everyMs: 1000 } })]);
  const { fleet } = world.daemon;
  const [key] = fleet.groups[0].instances;
  assert.ok(key.life.phase.run.passedHealth);
  for (const event of [
    { type: 'healthy', key, mark: key.mark },
    { type: 'exited', key, mark: key.mark - 2, exit: { kind: 'exit', code: 1 }, detail: null },
  ]) {
    const next = step(fleet, [event], world.clock);
    assert.deepEqual([next.fleet.groups === fleet.groups, next.effects], [true, []]);
  }
});

test('runs of a job that allows overlap do not pile up while its dependency is down', () => {
  const job = { schedule: '7000', overlap: 'allow', catchUp: false, oneHost: null };
  const world = running([specFor('db'), specFor('report', { job, restart: 'never', dependsOn: ['db'] })]);
  world.ask({ type: 'stop', targets: [{ name: 'db', instance: null }], force: false });
  world.run(120_000);
  assert.equal(world.daemon.fleet.groups[1].instances.filter(({ wanted }) => wanted).length, 1);
});

for (const [hours, isCorrection] of [
  [2, false],
  [4, true],
  [24, true],
  [40_000, true],
]) {
  test(`a clock that steps back by ${hours} hours ${isCorrection ? 'was wrong, and the job goes on' : 'repeats no slot'}`, () => {
    const HOUR = 3_600_000;
    const world = running([
      specFor('report', { job: { schedule: `${HOUR}`, overlap: 'skip', oneHost: null }, restart: 'never' }),
    ]);
    world.run(HOUR);
    const runs = world.rules.history.length;
    world.wallOffset -= hours * HOUR;
    world.rules.slotsRun.clear();
    world.run(1.5 * HOUR);
    assert.equal(world.rules.history.length - runs, isCorrection ? 1 : 0);
  });
}

test('a queued slot is dropped once a reload has let a later one overlap', () => {
  const job = { schedule: '7000', overlap: 'queue', catchUp: false, oneHost: null };
  const world = running([specFor('report', { job, restart: 'never' })]);
  assert.ok(world.run(600_000, () => world.daemon.fleet.groups[0].job.queued));
  const { fleet } = world.daemon;
  world.project.change('report', { job: { ...job, overlap: 'allow' } });
  const reload = { type: 'reload', definitions: world.project.definitions(), request: 1, caller: null };
  const later = { ...world.clock, now: world.now + 7000, wall: world.clock.wall + 7000 };
  const [next] = step(step(fleet, [reload], world.clock).fleet, [{ type: 'scheduleDue' }], later).fleet.groups;
  assert.deepEqual([next.instances.filter(({ wanted }) => wanted).length, next.job.queued], [2, false]);
});

test('apply does not wait for the first health check of the worker that gave it', () => {
  const world = running([specFor('app', { health: { kind: 'port', everyMs: 1000 } })]);
  const [old] = world.processes;
  world.end(old, { kind: 'exit', code: 0 });
  const successor = () => [...world.processes].find((one) => one !== old);
  world.run(60_000, successor);
  world.run(10);
  const asked = world.ask({ type: 'apply', definitions: world.project.definitions() }, successor());
  assert.ok(world.run(60_000, () => asked.isOver));
  assert.equal(asked.outcome.waitsFor, 'app.0');
});

test('a worker that a reload turns into a job does not run beside the exec that held it', () => {
  const world = running([specFor('app')]);
  world.exec({ name: 'app', instance: 0 });
  assert.ok(world.run(60_000, () => world.rules.holders.length > 0));
  const job = { schedule: '100', timezone: null, overlap: 'allow', timeoutMs: null, catchUp: false, oneHost: null };
  world.project.specs = [specFor('app', { job, restart: 'never', ready: { kind: 'after', afterMs: 0 } })];
  world.ask({ type: 'reload', definitions: world.project.definitions() });
  assert.ok(world.run(60_000, () => world.rules.living.length > 0));
  assert.deepEqual(world.rules.holders, []);
});

test('a migration that a reboot has cut short does not count as done, also if the config was edited meanwhile', () => {
  const world = runningWithMigration();
  world.project.newRelease(false);
  world.ask({ type: 'reload', definitions: world.project.definitions() });
  world.run(10, () => false);
  world.reboot();
  world.project.change('app', { env: { EDIT: '1' } });
  world.startDaemon('recover');
  world.ask({ type: 'stop', targets: [{ name: 'migrate', instance: null }], force: true });
  world.run(60_000, () => false);
  assert.deepEqual(world.rules.living, []);
});

test('a migration that had succeeded is retried after a reboot, and one of a new release is not', () => {
  for (const [mode, isNewRelease] of [
    ['recover', false],
    ['start', false],
    ['start', true],
  ]) {
    const world = runningWithMigration();
    if (mode === 'start') world.ask({ type: 'shutdown', cause: 'stop', isDeliberate: true, force: false });
    world.run(600_000, () => false);
    world.reboot();
    if (isNewRelease) world.project.newRelease(false);
    world.startDaemon(mode);
    assert.ok(world.run(60_000, () => world.rules.living.length > 0));
    world.end(world.rules.living[0], { kind: 'exit', code: 1 });
    world.run(60_000, () => false);
    assert.deepEqual(
      world.rules.living.map(({ key }) => key.name),
      isNewRelease ? [] : ['app'],
      mode,
    );
  }
});

const HOUR_MS = 3_600_000;
const hourly = (changes, job) =>
  specFor('pay', {
    restart: 'never',
    job: { schedule: HOUR_MS, timezone: null, overlap: 'skip', catchUp: false, oneHost: null, timeoutMs: null, ...job },
    ...changes,
  });
const payOf = ({ daemon }) => daemon.fleet.groups.find(({ name }) => name === 'pay');

test('a slot whose run still waited at a stop, reboot or kill is caught up once, or shows as missed', () => {
  for (const catchUp of [true, false])
    for (const ending of ['stop', 'reboot', 'kill']) {
      const world = running([specFor('db'), hourly({ dependsOn: ['db'] }, { catchUp })]);
      const targets = [{ name: 'db', instance: null }];
      world.ask({ type: 'stop', targets, force: false });
      world.run(HOUR_MS, () => false);
      if (ending === 'stop') world.ask({ type: 'shutdown', cause: 'stop', isDeliberate: true, force: false });
      world.run(600_000, () => false);
      for (let round = 0; round < 2; round++) {
        if (ending === 'reboot') world.reboot();
        else world.killDaemon();
        world.startDaemon(ending === 'stop' ? 'start' : 'recover');
        world.ask({ type: 'start', targets });
        world.run(60_000, () => false);
      }
      const { totals, job } = payOf(world);
      const isRun = catchUp || ending === 'kill';
      assert.deepEqual(
        [totals.succeeded, job.unserved?.slots],
        isRun ? [1, undefined] : [0, 1],
        `${ending} ${catchUp}`,
      );
    }
});

test('a waiting slot that a pause or a stop by name calls off is missed', () => {
  for (const request of [
    { type: 'pause', isOn: true },
    { type: 'stop', targets: [{ name: 'pay', instance: null }], force: false },
  ]) {
    const world = running([specFor('db'), hourly({ dependsOn: ['db'] })]);
    world.ask({ type: 'stop', targets: [{ name: 'db', instance: null }], force: false });
    world.run(HOUR_MS, () => false);
    world.ask(request);
    world.run(60_000, () => false);
    assert.match(payOf(world).job.unserved.cause, /^missed its run/);
  }
});

test('a migration that is being retried after a reboot is still retried after a failed deploy', () => {
  const world = runningWithMigration();
  const { project } = world;
  world.reboot();
  project.flawOf = ({ spec }) => (spec.isMigration ? 'crashes at once' : null);
  world.startDaemon('recover');
  world.run(20_000, () => false);
  project.newRelease(false);
  const asked = world.ask({ type: 'reload', definitions: project.definitions() });
  world.run(60_000, () => false);
  assert.ok(asked.outcome.isRolledBack);
  project.flawOf = () => null;
  assert.ok(world.run(60_000, () => world.rules.living.some(({ key }) => key.name === 'app')));
});

test('a run that a reboot has cut short has failed, and is not repeated', () => {
  const world = running([hourly({}, { catchUp: true })]);
  assert.ok(world.run(HOUR_MS, () => world.rules.living.length > 0));
  world.reboot();
  world.startDaemon('recover');
  world.run(60_000, () => false);
  const { totals, incidents } = payOf(world);
  assert.deepEqual([totals.succeeded, totals.failed, incidents.open], [0, 1, ['job_failed']]);
});

test('the rollback of a migration closes its incident, so that the next failure alerts', () => {
  const world = runningWithMigration();
  world.project.change('migrate', { env: { FLAW: 'crashes at once' } });
  const asked = world.ask({ type: 'reload', definitions: world.project.definitions() });
  world.run(60_000, () => false);
  assert.ok(asked.outcome.isRolledBack);
  assert.deepEqual(world.daemon.fleet.groups[0].incidents.open, []);
});

test('a one-off that exited just before a pause does not run again at the resume', () => {
  const world = running([specFor('once', { restart: 'never' })]);
  world.ask({ type: 'restart', targets: [{ name: 'once', instance: null }], resolved: [] });
  assert.ok(world.run(1000, () => world.rules.living.length > 0));
  world.end(world.rules.living[0], { kind: 'exit', code: 0 });
  for (const isOn of [true, false]) {
    world.ask({ type: 'pause', isOn });
    world.run(60_000, () => false);
  }
  assert.equal(world.daemon.fleet.groups[0].instances[0].life.runs, 2);
});

test('once a reload has chosen stop_first, a crashed instance does not start again beside its successor', () => {
  const world = running([specFor('app', { replace: 'start_first' })]);
  const [old] = world.processes;
  for (const changes of [{ env: { EDIT: '1' } }, { replace: 'stop_first' }]) {
    world.project.change('app', changes);
    world.ask({ type: 'reload', definitions: world.project.definitions() });
    world.run(10, () => false);
  }
  world.end(old, { kind: 'exit', code: 1 });
  world.run(60_000, () => false);
  assert.equal(world.rules.living.length, 1);
});

test('a lock that was granted before a stop gave it back does not start the worker afterwards', () => {
  const world = running([specFor('db', { oneHost: 'db' })]);
  const [targets, askedAt] = [[{ name: 'db', instance: null }], world.now];
  world.ask({ type: 'stop', targets, force: true });
  world.run(1000, () => false);
  world.rival('db');
  world.ask({ type: 'start', targets });
  const { token } = world.daemon.fleet.groups[0].lock;
  world.tell({ type: 'acquired', name: 'db', token, askedAt, ttlMs: 60_000, answer: 'acquired' });
  world.run(10_000, () => false);
  assert.deepEqual(world.rules.living, []);
});

test('scale does not wait for a run that stays until the migration is over, as the migration may be its caller', () => {
  const ready = { kind: 'exit', timeoutMs: null };
  const migrate = specFor('migrate', { restart: 'never', ready, isMigration: true, dependsOn: ['db'] });
  const world = running([specFor('db', { replace: 'start_first' }), migrate]);
  const restart = { type: 'restart', targets: [{ name: 'db', instance: null }], resolved: [] };
  world.ask(restart);
  world.run(1, () => false);
  world.project.newRelease(false);
  world.ask({ type: 'reload', definitions: world.project.definitions() });
  world.run(1, () => false);
  const migration = [...world.processes].find(({ key }) => key.name === 'migrate');
  migration.isWaiting = true;
  world.ask(restart);
  world.run(1, () => false);
  const asked = world.ask({ type: 'scale', name: 'db', count: 1 });
  assert.ok(world.run(10_000, () => asked.isOver));
});
