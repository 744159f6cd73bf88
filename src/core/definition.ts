import { isEqual } from './equal.ts';
import { isWithin } from './paths.ts';
import { serverPolicyOf } from './server-settings.ts';
import { scriptOf } from './shell.ts';
import type { Environment, Spec } from './spec.ts';
import { listSome, snakeCase, variablesNamedIn } from './text.ts';

/** All that a run is started from. */
export interface Definition {
  readonly spec: Spec;
  /** The environment of `start` or `apply`, on which the spec's own variables are laid. */
  readonly inherited: Environment;
  /** The real folders that the spec's paths lead to: `cwd` first, then that of each file argument. */
  readonly folders: readonly string[];
  /** The first of those that is reached through a symlink. */
  readonly release: string | null;
}

/** Whether only a new process can get from one to the other. */
export function needsNewProcess(from: Definition, to: Definition): boolean {
  // A release may lack the very file through which it was reached.
  const hasLostRelease = from.release !== null && to.release === null;
  if (hasLostRelease || movedFolder(from, to) !== undefined || changedVariables(from, to).length > 0) return true;
  return from.spec !== to.spec && !isEqual(fixedAtSpawn(from.spec), fixedAtSpawn(to.spec));
}

/** The first folder that both name, and that now leads elsewhere. A file that only one has found, as a PID file, is no move. */
export function movedFolder(from: Definition, to: Definition): string | undefined {
  if (from.folders === to.folders) return undefined;
  const [before, after] = [from, to].map(({ spec }) => [spec.cwd, ...spec.fileArgs.map((index) => spec.argv[index])]);
  return to.folders.find((folder, at) => (from.folders[before?.indexOf(after?.[at]) ?? -1] ?? folder) !== folder);
}

function fixedAtSpawn(spec: Spec): unknown {
  const { runtime, argv, cwd, user, inheritEnv, log, job, queue, redisUrl, stopSignal, listen, oneHost } = spec;
  return [
    runtime,
    argv,
    cwd,
    user,
    inheritEnv,
    spec.addsTsx,
    spec.stdin,
    log.stderrFile === null,
    job === null,
    queue && [queue, redisUrl, stopSignal],
    listen,
    oneHost,
    serverPolicyOf(spec),
  ];
}

/** Of the variables that the config gives or names. Others differ from one login to the next, and mean nothing. */
function changedVariables(from: Definition, to: Definition): string[] {
  if (from.spec === to.spec && from.inherited === to.inherited) return [];
  const names = new Set([...Object.keys(from.spec.env), ...Object.keys(to.spec.env), ...shellVariables(to.spec)]);
  return [...names].filter((name) => variableIn(from, name) !== variableIn(to, name));
}

function variableIn({ spec, inherited }: Definition, name: string): string | undefined {
  return spec.env[name] ?? (shellVariables(spec).includes(name) ? inherited[name] : undefined);
}

/** Those that a `command` string leaves to the shell to expand. */
function shellVariables({ argv }: Spec): string[] {
  return variablesNamedIn(scriptOf(argv) ?? '');
}

/** What a program needs to run at all, and to speak the host's language and time. */
const BASE_VARIABLE = /^(?:PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM)$/;

/** What a run gets of the supervisor's variables. `alsoNamed` are those that a check command uses. */
export function passedOn({ spec, inherited }: Definition, alsoNamed: readonly string[]): Environment {
  if (spec.inheritEnv) return inherited;
  const named = [...shellVariables(spec), ...alsoNamed];
  const isBase = (name: string): boolean =>
    BASE_VARIABLE.test(name) || (!spec.user && /^(HOME|USER|LOGNAME)$/.test(name));
  return Object.fromEntries(Object.entries(inherited).filter(([name]) => isBase(name) || named.includes(name)));
}

/** The same definition in a sibling of its release folder. */
export function inRelease(definition: Definition, release: string): Definition {
  const old = definition.release;
  if (old === null || old === release) return definition;
  const move = (folder: string): string => (isWithin(folder, old) ? release + folder.slice(old.length) : folder);
  return { ...definition, release, folders: definition.folders.map(move) };
}

const DESCRIBED_APART = ['scriptArg', 'fileArgs', 'env', 'instances', 'isMigration', 'checkVariables', 'secretsInArgv'];
const KEY_NAMES: Readonly<Record<string, string>> = {
  argv: 'command',
  runtime: 'command',
  addsTsx: 'command',
  isStopSignalGiven: 'stop_signal',
  redisUrl: 'redis',
  maxInstances: 'instances',
  watchIfAsked: 'watch',
  job: 'job settings',
};

/** What differs, in the config's own words. Variables are named, but never their values. */
export function describeDifferences(from: Definition, to: Definition): string[] {
  const [before, after] = [from.spec, to.spec];
  const keys = new Set(
    (Object.keys(after) as (keyof Spec)[])
      .filter((key) => !DESCRIBED_APART.includes(key) && !isEqual(before[key], after[key]))
      .map((key) => KEY_NAMES[key] ?? snakeCase(key).replace(/_(ms|bytes)$/, '')),
  );
  const variables = changedVariables(from, to).map((name) =>
    variableIn(to, name) === undefined
      ? `${name} removed`
      : variableIn(from, name) === undefined
        ? `${name} added`
        : name,
  );
  const release = movedFolder(from, to);
  return [
    ...keys,
    ...(before.instances === after.instances ? [] : [`instances ${before.instances} → ${after.instances}`]),
    ...(variables.length === 0 ? [] : [`env (${listSome(variables, 20)})`]),
    ...(release === undefined ? [] : [`release → ${release}`]),
  ];
}
