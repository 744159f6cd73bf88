import { parseEnvFile } from '../../config/env-file.ts';
import { readSource } from '../../config/source.ts';
import type { Environment } from '../../core/spec.ts';

export interface EnvFile {
  readonly path: string;
  readonly env: Environment;
}

export function readEnvFile(path: string, inherited: Environment): EnvFile {
  return { path, env: parseEnvFile(readSource(path), path, inherited).env };
}

/** A later file wins, as under `env_file`. */
export function variablesOf(files: readonly EnvFile[]): Environment {
  return Object.assign({}, ...files.map(({ env }) => env));
}

/** The files whose variables went into `process.env`, which was `before` and became `after`. */
export function filesOfAll(files: readonly EnvFile[], before: Environment, after: Environment): EnvFile[] {
  const overruled = ({ env }: EnvFile): number => Object.keys(env).filter((name) => env[name] !== after[name]).length;
  const loaded: EnvFile[] = [];
  for (const file of files.toSorted((a, b) => overruled(a) - overruled(b))) {
    const names = Object.keys(file.env);
    const explained = { ...(overruled(file) > 0 && before), ...variablesOf(loaded) };
    const isSource = names.some((name) => file.env[name] === after[name] && explained[name] !== after[name]);
    if (isSource && names.every((name) => name in after)) loaded.unshift(file);
  }
  return loaded;
}

/** The files that an app's own variables hold in full. */
export function filesOfApp(files: readonly EnvFile[], own: Readonly<Record<string, unknown>>): EnvFile[] {
  return files.filter(({ env }) => {
    const names = Object.keys(env);
    return names.length > 0 && names.every((name) => name in own && String(own[name]) === env[name]);
  });
}
