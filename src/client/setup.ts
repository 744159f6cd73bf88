import { existsSync, readdirSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { Loaded } from '../config/load.ts';
import { isEqual } from '../core/equal.ts';
import { attempt, EXIT, Failure } from '../core/failure.ts';
import type { Config, Environment } from '../core/spec.ts';
import { shellQuote } from '../core/text.ts';
import { watchingAll } from '../core/watch.ts';
import type { Location } from '../store/location.ts';
import { logicalPath } from '../store/paths.ts';
import { loadSetup, type Setup } from '../store/setup.ts';

/** The folder of the bundles, where this code runs from. */
export const PROGRAM_DIR = __dirname;

export async function loadFile({ configFile, stateDir }: Location, env = process.env as Environment): Promise<Loaded> {
  if (!existsSync(configFile)) throw new Failure(`there is no ${configFile}. ${howToBegin(configFile)}`, EXIT.usage);
  const { loadConfig } = await import('../entries/config.ts');
  return loadConfig({ file: configFile, env, stateDir });
}

const IMPORTABLE = /^(?:Procfile|supervisord\.conf|(?:ecosystem|pm2)(?:\.config)?\.(?:[cm]?js|json|ya?ml))$/;

function howToBegin(configFile: string): string {
  const folder = dirname(configFile);
  const other = attempt(() => readdirSync(folder))?.find((name) => IMPORTABLE.test(name));
  if (!other) return 'Write one with "tsup-ervisor init" or "tsup-ervisor add NAME -- COMMAND", or name yours with -c.';
  const [from = '', to = ''] = [join(folder, other), configFile].map((file) =>
    shellQuote(relative(logicalPath('.'), file)),
  );
  return `To make one from your ${other}, run "tsup-ervisor import ${from} > ${to}".`;
}

export function ownEnvironment({ configFile }: Location): Pick<Setup, 'env' | 'umask'> {
  // Workers inherit the variable. As it was given it may be relative, or name another project than -c did.
  const pinned = process.env.TSUP_ERVISOR_CONFIG ? { TSUP_ERVISOR_CONFIG: configFile } : {};
  return { env: { ...process.env, ...pinned } as Environment, umask: process.umask() };
}

/** The file as it is now, with this process's environment unless that of an earlier start is given. */
export async function freshSetup(
  location: Location,
  start: Omit<Setup, 'config'> & Partial<Setup> = ownEnvironment(location),
): Promise<Setup> {
  const { env, umask } = start;
  const { config } = await loadFile(location, env);
  return { config: start.config?.watchesAll ? watchingAll(config) : config, env, umask };
}

/** What the supervisor runs or last ran with, which holds even while the file is broken. */
export async function lastSetup(location: Location): Promise<Setup> {
  const stored = loadSetup(location.stateDir);
  if (!stored) return freshSetup(location);
  const { config, env, umask } = stored;
  // What an earlier version made of the file is best told by reading the same file again.
  const reread = stored.isUpgraded ? await freshSetup(location, stored).catch(() => null) : null;
  return reread && isEqual(reread.config.sources, config.sources) ? reread : { config, env, umask };
}

export async function lastConfig(location: Location): Promise<Config> {
  return (loadSetup(location.stateDir) ?? (await freshSetup(location))).config;
}
