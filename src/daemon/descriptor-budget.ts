import { Failure } from '../core/failure.ts';
import { allAddressesOf } from '../core/listen.ts';
import { serverPolicyOf } from '../core/server-settings.ts';
import { mostInstances, type Spec } from '../core/spec.ts';
import { readProc } from '../os/procfs.ts';

const OWN_DESCRIPTORS = 100;

/** Running out halfway would leave some workers down, and the supervisor blind to the others. */
export function assertEnoughDescriptors(specs: readonly Spec[]): void {
  const needed = specs.reduce((sum, spec) => sum + descriptorsFor(spec), OWN_DESCRIPTORS);
  const limit = Number(/^Max open files +(\d+)/m.exec(readProc('self/limits') ?? '')?.[1]);
  if (needed > limit)
    throw new Failure(
      `this config needs about ${needed} open files, but the limit is ${limit}. Raise it: see "ulimit -Hn".`,
    );
}

/**
 * A log and a FIFO for each stream, and the shared sockets. For each main process: one for `status`, one after an
 * adoption, one for a memory limit, and one for its notices.
 */
function descriptorsFor(spec: Spec): number {
  const { log, memoryLimitBytes, memoryKillBytes } = spec;
  const streams = log.stderrFile === null ? 1 : 2;
  const each =
    streams + 2 + Number((memoryLimitBytes ?? memoryKillBytes) !== null) + Number(serverPolicyOf(spec) !== null);
  return streams + allAddressesOf(spec).size + mostInstances(spec) * each;
}
