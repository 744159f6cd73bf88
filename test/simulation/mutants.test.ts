import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { build } from 'esbuild';
import { playHistory } from './history.ts';

const FLEET = join(import.meta.dirname, '../../src/core/fleet');
const MOST_SEEDS = 200;

/** Each breaks one rule in the machine's source: the rule, the file, the text, and what takes its place. */
const MUTANTS = [
  ['never two', 'adopt.ts', 'survivor && survivor.mark !== saved.mark', 'false'],
  ['saved before spawned', 'instance.ts', "draft.save(definition.spec.job?.catchUp ? 'durable' : 'now');", ''],
  ['start order', 'settle.ts', "upstream.supply !== 'ready' ||", ''],
  ['stop order', 'rollout.ts', 'else if (!isNeeded) replace', 'else replace'],
  ['true exit code', 'rollout.ts', "purpose === 'rollback' || hasProvedItself(life, spec)", 'true'],
  ['all settles', 'order.ts', "return 'draining';\n  return group", "return 'moving';\n  return group"],
  [
    'migrate first',
    'instance.ts',
    'if (!hasMigration) return',
    'if (!change) return "always"; if (!hasMigration) return',
  ],
  [
    'whole or not at all',
    'deploy.ts',
    'for (const name of names) moveBack',
    'for (const name of names.slice(1)) moveBack',
  ],
  ['no gap in service', 'instance.ts', 'keepsServing(group.definition.spec) &&', 'false &&'],
  ['no port taken', 'order.ts', 'allInstances(group).some(holdsPort)', 'false'],
  ['one host', 'settle.ts', '!mayRunHere(group, draft.clock.now)', 'false'],
  ['a pause holds', 'queries.ts', '(isPaused(fleet, group) || group.lock', '(group.lock'],
  ['a hold holds', 'queries.ts', '|| isHeld(group, instance)', ''],
  ['no one-off again', 'rollout.ts', 'if (isRollback && wasFinished)', 'if (false)'],
  ['no wait for the caller', 'waits.ts', '} else if (awaitedCaller) {', '} else if (false) {'],
  ['no job cut short', 'order.ts', "job !== null || ready.kind === 'exit'", 'job !== null'],
  [
    'nothing left behind',
    'settle.ts',
    'Boolean(group.lock) || isOccupied(group)',
    'group.instances.some(hasRun) && !group.job',
  ],
];

async function machineWith(file, text, replacement) {
  const mutate = (builder) =>
    builder.onLoad({ filter: new RegExp(`/fleet/${file}$`) }, ({ path }) => {
      const source = readFileSync(path, 'utf8');
      assert.ok(source.includes(text), `${file} no longer has: ${text}`);
      return { contents: source.replace(text, replacement), loader: 'ts' };
    });
  const { outputFiles } = await build({
    stdin: { contents: "export { step } from './step.ts'; export { adopt } from './adopt.ts';", resolveDir: FLEET },
    bundle: true,
    write: false,
    format: 'iife',
    globalName: 'machine',
    logLevel: 'silent',
    plugins: [{ name: 'mutant', setup: mutate }],
  });
  return new Function(`${outputFiles[0].text}; return machine;`)();
}

for (const [rule, ...mutation] of MUTANTS) {
  test(`the simulation catches a machine that breaks "${rule}", and names the seed`, async () => {
    const machine = await machineWith(...mutation);
    for (let seed = 1; seed <= MOST_SEEDS; seed += 1) {
      try {
        playHistory(machine, seed);
      } catch (error) {
        if (error.rule === rule) return assert.match(error.message, new RegExp(`SIM_SEED=${seed} `));
      }
    }
    assert.fail(`no violation in ${MOST_SEEDS} histories`);
  });
}
