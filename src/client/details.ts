import { userInfo } from 'node:os';
import { parseTargets } from '../config/targets.ts';
import type { Definition } from '../core/definition.ts';
import { attempt } from '../core/failure.ts';
import { secretsIn } from '../core/secrets.ts';
import { shownCommand } from '../core/shown-command.ts';
import { mostInstances, withInstanceVariable } from '../core/spec.ts';
import type { Location } from '../store/location.ts';
import { storedFleet } from './offline-status.ts';
import { lastSetup } from './setup.ts';

/** An entry of `show --json`, hence its spelling. */
export interface Details {
  readonly kind: 'worker' | 'job';
  readonly command: readonly string[];
  readonly cwd: string;
  readonly user: string;
  /** The real folder, where the config leads there through a symlink. */
  readonly release: string | null;
  readonly instances: { readonly min: number; readonly max: number } | null;
  readonly restart: string | null;
  readonly schedule: string | null;
  readonly listen: readonly string[];
  readonly depends_on: readonly string[];
  readonly memory_limit_bytes: number | null;
  readonly memory_kill_bytes: number | null;
  readonly max_uptime_ms: number | null;
  readonly timeout_ms: number | null;
  readonly stop_signal: string;
  readonly stop_timeout_ms: number | null;
  readonly log_file: string;
  readonly stderr_file: string | null;
  /** The names of those that the config sets. */
  readonly variables: readonly string[];
  readonly inherit_env: boolean;
}

/** What these workers and jobs are run with, by name. After a rollback, that is not what the file says. */
export async function detailsOf(location: Location, labels: readonly string[]): Promise<Map<string, Details>> {
  const groups = storedFleet(location.stateDir, await lastSetup(location)).groups;
  const byName = new Map(groups.map((group) => [group.name, group]));
  const counts = groups.map(({ name, definition: { spec }, override }): [string, number | null] => [
    name,
    spec.job ? null : Math.max(override ?? 0, mostInstances(spec)),
  ]);
  const targets = parseTargets(labels, new Map(counts), ' If it is new in the file, run "tsup-ervisor reload".');
  const ownUser = attempt(() => userInfo().username) ?? String(process.geteuid?.());
  return new Map(
    targets
      .flatMap(({ name }) => byName.get(name) ?? [])
      .map(({ name, definition, override }) => [name, describe(definition, override, ownUser)]),
  );
}

function describe({ spec, inherited, release }: Definition, override: number | null, ownUser: string): Details {
  const { job, log, runtime } = spec;

  const argv = [...(runtime ? [runtime] : []), ...spec.argv.map(withInstanceVariable)];
  return {
    kind: job ? 'job' : 'worker',
    command: shownCommand(argv, secretsIn({ ...inherited, ...spec.env }), spec.secretsInArgv),
    cwd: spec.cwd,
    user: spec.user?.name ?? ownUser,
    release,
    instances: job ? null : { min: override ?? spec.instances, max: override ?? mostInstances(spec) },
    restart: job ? null : spec.restart,
    schedule: job?.schedule ?? null,
    listen: spec.listen.map(({ address }) => withInstanceVariable(address)),
    depends_on: spec.dependsOn,
    memory_limit_bytes: spec.memoryLimitBytes,
    memory_kill_bytes: spec.memoryKillBytes,
    max_uptime_ms: spec.maxUptimeMs,
    timeout_ms: job?.timeoutMs ?? null,
    stop_signal: spec.stopSignal,
    stop_timeout_ms: spec.stopTimeoutMs,
    log_file: log.file,
    stderr_file: log.stderrFile,
    variables: Object.keys(spec.env).sort(),
    inherit_env: spec.inheritEnv,
  };
}
