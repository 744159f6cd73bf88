import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { adopt } from '../../src/core/fleet/adopt.ts';
import { consumerTrouble } from '../../src/core/fleet/queries.ts';
import { step } from '../../src/core/fleet/step.ts';
import { QUEUE_DEFAULTS } from '../../src/core/queue-spec.ts';
import { specFor } from '../simulation/configs.ts';

const SEEDED = { seed: 3, numRuns: 60 };

/** A machine with one group, whose processes start and never end. `tell` returns the effects. */
function machineFor(spec) {
  const clock = { now: 0, wall: 0, nextSlot: () => null };
  const definitions = [{ spec, inherited: {}, folders: ['/'], release: null }];
  const findings = { saved: null, predecessor: 'stopped', isSameBoot: true, survivors: [], definitions, firstMark: 2 };
  const machine = {
    clock,
    fleet: adopt(findings, clock).fleet,
    instance: () => machine.fleet.groups[0].instances[0],
    tell(event) {
      const { fleet, effects } = step(machine.fleet, [event], clock);
      machine.fleet = fleet;
      return effects;
    },
    tick: () => machine.tell({ type: 'tick', key: machine.instance() }),
  };
  machine.tell({ type: 'activate', mode: 'start', definitions, targets: [], request: 1, caller: null });
  return machine;
}

test('a one_host run that is cut off is killed before its lock ends, and no sooner than its stop_timeout allows', () => {
  const holds = fc.property(fc.integer({ min: 1, max: 900 }), fc.nat(200), (stopSeconds, awaySeconds) => {
    const job = { schedule: null, overlap: 'skip', catchUp: false, oneHost: 'report' };
    const machine = machineFor(specFor('a', { job, restart: 'never', stopTimeoutMs: stopSeconds * 1000 }));
    const { clock } = machine;
    const asked = machine.tell({ type: 'run', name: 'a', borrowed: null, request: 2, caller: null });
    const { lock, ttlMs } = asked.find(({ type }) => type === 'acquire');
    machine.tell({ type: 'acquired', name: 'a', token: lock.token, answer: 'acquired' });
    machine.tick();
    // The supervisor may have been away at first, but is back while the lock holds.
    clock.now = Math.min(awaySeconds * 1000, ttlMs - 5000);
    const signals = new Map();
    while (!signals.has('SIGKILL')) {
      clock.now += 3000;
      const silence = { type: 'renewed', name: 'a', token: lock.token, askedAt: clock.now - 2500, isOurs: null };
      for (const { type, signal } of [...machine.tell(silence), ...machine.tick()]) {
        if (type === 'signal') signals.set(signal, clock.now);
      }
    }
    assert.ok(signals.get('SIGKILL') < ttlMs);
    if (awaySeconds < 120) assert.ok(signals.get('SIGKILL') - signals.get('SIGTERM') >= stopSeconds * 1000);
  });
  fc.assert(holds, SEEDED);
});

test('each failed message is alerted within the hour, and no two alerts are closer than that', () => {
  const holds = fc.property(
    fc.array(fc.tuple(fc.integer({ min: 1, max: 50 }), fc.boolean()), { size: 'medium' }),
    (steps) => {
      const machine = machineFor(specFor('q', { queue: { ...QUEUE_DEFAULTS, names: ['q'], list: null } }));
      const { clock } = machine;
      // The first is from before this supervisor.
      let [stamp, alertedAt, isOwed] = [-1, Number.NEGATIVE_INFINITY, false];
      for (const [minutes, fails] of steps) {
        clock.wall += minutes * 60_000;
        if (fails) [stamp, isOwed] = [clock.wall, true];
        const states = [{ name: 'q', lastFailure: { stamp, agoMs: clock.wall - stamp, error: 'no' } }];
        const report = { waiting: 0, running: 0, consumers: [], states };
        const effects = machine.tell({ type: 'reading', name: 'q', report, trouble: null });
        const isDue = isOwed && clock.wall - alertedAt >= 3_600_000;
        assert.equal(
          effects.some(({ event }) => event === 'message_failed'),
          isDue,
        );
        if (isDue) [alertedAt, isOwed] = [clock.wall, false];
      }
    },
  );
  fc.assert(holds, SEEDED);
});

test('a consumer is failing when it says so or has lost its lease, and never for an outage of Redis', () => {
  const readings = fc.array(fc.constantFrom('well', 'well', 'broken', 'gone', 'gone', 'outage'), { size: 'medium' });
  const holds = fc.property(readings, (kinds) => {
    const machine = machineFor(specFor('q', { queue: { ...QUEUE_DEFAULTS, names: ['q'], list: null } }));
    machine.tick();
    machine.clock.now = 60_000;
    // It becomes ready, and then stable.
    machine.tick();
    machine.tick();
    let [isFailing, goneFor] = [false, 0];
    for (const kind of kinds) {
      machine.clock.now += 1000;
      const consumer = { mark: machine.instance().mark, failing: kind === 'broken' ? 'no database' : null };
      const report =
        kind === 'outage' ? null : { waiting: 0, running: 0, consumers: kind === 'gone' ? [] : [consumer] };
      const effects = machine.tell({ type: 'reading', name: 'q', report, trouble: report ? null : 'it is away' });
      goneFor = kind === 'gone' ? goneFor + 1 : 0;
      isFailing = kind === 'broken' || (kind !== 'well' && (isFailing || goneFor > 2));
      assert.equal(consumerTrouble(machine.fleet, machine.instance()) !== null, isFailing);
      if (isFailing) assert.deepEqual(machine.fleet.groups[0].incidents.open, ['queue_failing']);
      if (kind === 'well') assert.deepEqual(machine.fleet.groups[0].incidents.open, []);
      assert.ok(effects.some(({ event }) => event?.type === 'readingDue'));
    }
  });
  fc.assert(holds, SEEDED);
});
