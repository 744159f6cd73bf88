import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { basename, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

export interface ScriptRequest {
  readonly file: string;
  /** What the file sees in place of these variables; null is unset. */
  readonly overrides: Readonly<Record<string, string | null>>;
}

export interface ScriptResult {
  readonly config: unknown;
  /** The variables that the file asked for. */
  readonly read: readonly string[];
  /** The environment as the file left it. */
  readonly variables: Readonly<Record<string, string>>;
  readonly envFiles: readonly string[];
}

export const RESULT_FD = 3;

/** Runs a JavaScript config in this process, which exists for nothing else, and reports what it exported and read. */
export async function runAndReport(): Promise<void> {
  const { file, overrides }: ScriptRequest = JSON.parse(fs.readFileSync(0, 'utf8'));
  const { writeFileSync } = fs;
  const variables = process.env;
  const read = watchVariables(new Map(Object.entries(overrides)));
  const envFiles = watchEnvFiles();
  // A folder named after a made-up value must not appear on the disk.
  if (Object.keys(overrides).length > 0) {
    Object.assign(fs, { mkdirSync() {}, writeFileSync() {}, appendFileSync() {} });
  }
  syncBuiltinESMExports();

  // The bundler would turn a plain import() into require(), which cannot load an ES module.
  const exported = await new Function('url', 'return import(url)')(pathToFileURL(file).href);
  const config = await (exported.default?.default ?? exported.default ?? exported);
  writeFileSync(RESULT_FD, JSON.stringify({ config, read: [...read], variables, envFiles: [...envFiles] }));
  process.exit(0);
}

function watchVariables(overrides: ReadonlyMap<string, string | null>): Set<string> {
  const read = new Set<string>();
  process.env = new Proxy(process.env, {
    get(target, name) {
      const value = Reflect.get(target, name);
      if (typeof name !== 'string' || name in Object.prototype) return value;
      const caller =
        new Error().stack
          ?.split('\n')
          .slice(2)
          .find((frame) => /:\d+/.test(frame)) ?? '';
      // Variables that Node or a package reads for itself do not count as read by the file.
      if (/[( ]node:/.test(caller) || (value === undefined && caller.includes('node_modules'))) return value;
      read.add(name);
      return overrides.has(name) ? (overrides.get(name) ?? undefined) : value;
    },
    set: (target, name, value) => Reflect.set(target, name, value),
  });
  return read;
}

function watchEnvFiles(): Set<string> {
  const files = new Set<string>();
  const watch =
    (original: (...args: never[]) => unknown) =>
    (...args: never[]): unknown => {
      const result = original(...args);
      const path: unknown = args[0] ?? '.env';
      if (typeof path === 'string' && /^\.env(?!.*\.(?:[cm]?js|json)$)|\.env$/.test(basename(path)))
        files.add(resolve(path));
      return result;
    };
  Object.assign(fs, { readFileSync: watch(fs.readFileSync) });
  if (process.loadEnvFile) Object.assign(process, { loadEnvFile: watch(process.loadEnvFile) });
  return files;
}
