import assert from 'node:assert/strict';
import { test } from 'node:test';
import { adopt } from '../../src/core/fleet/adopt.ts';
import { step } from '../../src/core/fleet/step.ts';
import { playHistory } from './history.ts';

// The long form: SIM_EVENTS=5000000 SIM_FIRST_SEED=1000 npm run test:unit -- test/simulation/simulation.test.ts
const EVENTS = Number(process.env.SIM_EVENTS ?? 120_000);
const FIRST_SEED = Number(process.env.SIM_FIRST_SEED ?? 1);

test(`every promise holds through ${EVENTS} events of random commands, edits and kills`, (t) => {
  if (process.env.SIM_SEED) {
    playHistory({ step, adopt }, Number(process.env.SIM_SEED), console.log);
    return;
  }
  const seen = new Map();
  let [events, seed] = [0, FIRST_SEED];
  for (; events < EVENTS; seed += 1) {
    const history = playHistory({ step, adopt }, seed);
    events += history.events;
    for (const [what, count] of history.seen) seen.set(what, (seen.get(what) ?? 0) + count);
  }
  t.diagnostic(`${seed - FIRST_SEED} histories, ${events} events: ${JSON.stringify(Object.fromEntries(seen))}`);

  // A rule that never had anything to judge proves nothing.
  const outcomes = ['start', 'stop', 'restart', 'reload', 'apply'].map((command) => `${command} ok`);
  const deploys = ['migrating', 'rolling', 'returning', 'held'].map((state) => `deploy ${state}`);
  const others = [
    'reload failed',
    'restart failed',
    'run ok',
    'rolled back',
    'answered early',
    'adoption',
    'spawn under a lock',
    'pause ok',
    'scale ok',
    'server recycled',
    'stop with a dependent',
  ];
  for (const what of [...outcomes, ...deploys, ...others]) assert.ok(seen.get(what) >= 5, `${what}: ${seen.get(what)}`);
});
