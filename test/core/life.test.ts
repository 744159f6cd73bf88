import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { isFailing } from '../../src/core/life/condition.ts';
import { isStarted, NEW_LIFE, runOf } from '../../src/core/life/state.ts';
import { deadlineOf, stepLife } from '../../src/core/life/step.ts';

const SEEDED = { seed: 2, numRuns: 1500 };
const maybe = (arbitrary) => fc.option(arbitrary, { freq: 2 });

const policies = fc.record({
  restart: fc.constantFrom('always', 'on-failure', 'never'),
  backoff: fc.constant({ minMs: 100, maxMs: 30_000 }),
  maxRestarts: maybe(fc.nat(3)),
  stopTimeoutMs: maybe(fc.integer({ min: 1, max: 9000 })),
  readyMs: fc.nat(3000),
  probed: fc.boolean(),
  isTask: fc.boolean(),
  graceMs: fc.constantFrom(0, 0, 1),
  minUptimeMs: fc.constantFrom(0, 10_000),
  checksHealth: fc.boolean(),
  lifetime: maybe(
    fc.record({
      ms: fc.integer({ min: 1000, max: 30_000 }),
      headStartMs: fc.nat(500),
      cause: fc.constantFrom('max_uptime', 'timeout'),
    }),
  ),
});

const EXITS = [
  { kind: 'exit', code: 0 },
  { kind: 'exit', code: 1 },
  { kind: 'signal', signal: 'SIGKILL' },
  { kind: 'spawn_failed' },
  { kind: 'unknown' },
];
const EVENTS = [
  ...['start', 'start', 'replace', 'kill', 'tick', 'tick', 'tick', 'tick'].map((type) => ({ type })),
  { type: 'stop' },
  ...[true, false, false].map((blocked) => ({ type: 'block', blocked })),
  ...['ready', 'healthy', 'cleared', 'cleared', 'cleared'].map((type) => ({ type })),
  ...['memory_limit', 'unhealthy'].flatMap((cause) => [true, false].map((kill) => ({ type: 'fault', cause, kill }))),
  ...EXITS.map((exit) => ({ type: 'exited', exit })),
];
const moves = fc.array(
  fc.record({
    event: fc.constantFrom(...EVENTS),
    waitMs: fc.constantFrom(0, 0, 50, 1100, 12_000),
  }),
  { maxLength: 120, size: 'max' },
);

/** Calls `check` after each step of a random history. */
function forEveryStep(check) {
  fc.assert(
    fc.property(policies, moves, (policy, history) => {
      const memory = {};
      let [before, now] = [NEW_LIFE, 0];
      for (const { event, waitMs } of history) {
        now += waitMs;
        const { life, effect } = stepLife(before, event, policy, now);
        check({ before, life, event, effects: [effect], policy, now, memory });
        before = life;
      }
    }),
    SEEDED,
  );
}

test('under any order of events there are never two runs', () => {
  let spawns = 0;
  forEveryStep(({ life, event, effects, memory }) => {
    if (effects.includes('spawn')) {
      assert.ok(!memory.hasRun && isStarted(life) && !life.blocked);
      memory.hasRun = true;
      spawns += 1;
    }
    if (event.type === 'cleared' && runOf(life) === null) memory.hasRun = false;
    assert.equal(runOf(life) !== null, memory.hasRun ?? false);
  });
  assert.ok(spawns > SEEDED.numRuns);
});

test('a wanted worker has a run or a deadline, unless its config says otherwise', () => {
  forEveryStep(({ life, policy, now }) => {
    if (!isStarted(life)) return assert.ok(['stopped', 'ending'].includes(life.phase.kind));
    if (runOf(life)) return;
    if (life.phase.kind === 'done') assert.notEqual(policy.restart, 'always');
    else if (life.phase.kind === 'failed')
      assert.ok(policy.restart === 'never' || (policy.maxRestarts !== null && life.failures > policy.maxRestarts));
    else assert.ok((deadlineOf({ ...life, blocked: false }, policy) ?? Infinity) <= now + policy.backoff.maxMs);
  });
});

test('nothing is killed before stop_timeout, unless that was asked for', () => {
  forEveryStep(({ before, event, effects, policy, now }) => {
    if (!effects.includes('kill') || event.type === 'kill' || event.kill) return;
    assert.ok(policy.stopTimeoutMs !== null && now >= before.phase.since + policy.stopTimeoutMs);
  });
});

test('a tick changes something exactly when its deadline has come', () => {
  forEveryStep(({ before, life, event, policy, now }) => {
    if (event.type === 'tick') assert.equal(life !== before, now >= (deadlineOf(before, policy) ?? Infinity));
  });
});

const PLAIN = {
  restart: 'always',
  backoff: { minMs: 100, maxMs: 30_000 },
  maxRestarts: null,
  stopTimeoutMs: 300_000,
  readyMs: 1000,
  probed: false,
  minUptimeMs: 10_000,
  checksHealth: false,
  lifetime: null,
};

/** Runs that each exit 1 after the given time. Returns the pause after each, and how each looked just before its end. */
function crash(uptimes) {
  let [life, now] = [NEW_LIFE, 0];
  const send = (event) => {
    life = stepLife(life, event, PLAIN, now).life;
  };
  send({ type: 'start' });
  return uptimes.map((uptimeMs) => {
    send({ type: 'tick' });
    now += uptimeMs;
    send({ type: 'tick' });
    send({ type: 'tick' });
    const lookedFailing = isFailing(life, now);
    send({ type: 'exited', exit: { kind: 'exit', code: 1 } });
    send({ type: 'cleared' });
    const pauseMs = deadlineOf(life, PLAIN) - now;
    now += pauseMs;
    return { pauseMs, lookedFailing };
  });
}

test('the first failure restarts at once, further ones double the delay, and ten seconds up reset it', () => {
  assert.deepEqual(
    crash([...Array(12).fill(5), 10_000, 5]).map(({ pauseMs }) => pauseMs),
    [0, 100, 200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000, 0, 100],
  );
});

test('a worker that dies every three seconds does not look well in between', () => {
  assert.deepEqual(
    crash([3000, 3000, 3000, 3000, 7000]).map(({ lookedFailing }) => lookedFailing),
    [false, false, true, true, false],
  );
});

test('nor does one that outlives min_uptime each time, while crashes that are far apart are no pattern', () => {
  const lookedFailing = (uptimeMs) => crash(Array(5).fill(uptimeMs)).map((run) => run.lookedFailing);
  for (const uptimeMs of [11_000, 60_000, 290_000])
    assert.deepEqual(lookedFailing(uptimeMs), [false, false, false, true, true]);
  assert.deepEqual(lookedFailing(600_000), Array(5).fill(false));
});
