import { existsSync } from 'node:fs';
import { withExtraArguments } from '../../config/extra-arguments.ts';
import { consumerVariables, define, type Invocation, withOwnPrograms } from '../../config/invocation.ts';
import { isFile, whyBlocked, whyUnrunnable } from '../../config/runnable.ts';
import type { Definition } from '../../core/definition.ts';
import { isEqual } from '../../core/equal.ts';
import type { Spawn } from '../../core/fleet/events.ts';
import { assertAnswers } from '../../os/mounts.ts';
import type { Installation } from '../installation.ts';

export interface Launch extends Invocation {
  /** With the folders that the run really gets. */
  readonly definition: Definition;
}

/** What a spawn comes to as the disk stands now. Throws the cause if it cannot work. */
export function prepareLaunch(
  { key, definition: wanted, args, followLinks }: Omit<Spawn, 'type' | 'mark'>,
  installation: Installation,
): Launch {
  const { spec, inherited, release } = wanted;
  wanted.folders.forEach(assertAnswers);
  const isDeleted =
    followLinks !== 'always' && release !== null && !wanted.folders.every((folder) => existsSync(folder));
  if (isDeleted && followLinks === 'never')
    throw new Error(
      `its release ${release} was deleted, and the new one has not been migrated; run "tsup-ervisor reload"`,
    );
  const followed = followLinks === 'always' || isDeleted ? define(spec, inherited) : wanted;
  const definition = isEqual(followed.folders, wanted.folders) ? wanted : followed;

  const { argv, cwd, env } = installation.invocation(definition, key.index);
  // With `listen` a shell starts it, and would only exit 127.
  const blocked = (spec.listen.length > 0 ? whyUnrunnable : whyBlocked)({ ...spec, argv, cwd }, env.PATH);
  if (blocked !== null) throw new Error(blocked);
  const script = argv[spec.scriptArg ?? -1];
  if (script !== undefined && !isFile(script)) throw new Error(`the script ${script} does not exist`);
  const words = withExtraArguments(argv, args);
  return {
    definition,
    argv: spec.runtime || spec.addsTsx || spec.queue ? withOwnPrograms(spec, words, installation.programDir) : words,
    cwd,
    env: Object.assign(env, consumerVariables(spec)),
  };
}
