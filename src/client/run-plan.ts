import { define } from '../config/invocation.ts';
import { onlyTarget, targetsIn } from '../config/targets.ts';
import type { RunPlan } from '../control/protocol.ts';
import { isInUse } from '../store/location.ts';
import { type Client, unlessItLeft } from './client.ts';
import { freshSetup, lastSetup } from './setup.ts';

/** What the next run of a worker or job would start from: by its supervisor, by what a dead one has left, or by the file. */
export async function findRunPlan(client: Client, label: string): Promise<RunPlan> {
  const { location } = client;
  const isSupervised = ((await client.reach())?.role ?? 'attending') !== 'attending';
  const told = isSupervised && (await client.call('plan', { name: label }).catch(unlessItLeft));
  if (told) return told;
  const hasSurvivors = isInUse(location.stateDir);
  const setup = await (hasSurvivors ? lastSetup : freshSetup)(location);
  const target = onlyTarget(label, targetsIn(setup.config, [label]));
  const { umask, env, config } = setup;
  const left =
    hasSurvivors && (await import('../entries/offline-status.ts')).offlineRun(location.stateDir, setup, target.name);
  if (left) return { ...target, ...left, umask };
  const [definition] = config.specs.flatMap((spec) => (spec.name === target.name ? define(spec, env) : []));
  return { ...target, definition: definition as RunPlan['definition'], followLinks: 'always', umask };
}
