import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { basename, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

export interface ScriptResult {
  readonly config: unknown;
  /** The variables that the file asked for by name. */
  readonly asked: readonly string[];
  /** Those that it read while it went through all of them. */
  readonly copied: readonly string[];
  /** The environment as the file left it. */
  readonly variables: Readonly<Record<string, string>>;
  readonly envFiles: readonly string[];
}

export const RESULT_FD = 3;

/** Runs a JavaScript config in this process, which exists for nothing else, and reports what it exported and read. */
export async function runAndReport(): Promise<void> {
  const file = fs.readFileSync(0, 'utf8');
  const variables = process.env;
  const { asked, copied } = watchVariables();
  const envFiles = watchEnvFiles();
  syncBuiltinESMExports();

  // The bundler would turn a plain import() into require(), which cannot load an ES module.
  const exported = await new Function('url', 'return import(url)')(pathToFileURL(file).href);
  const config = await (exported.default?.default ?? exported.default ?? exported);
  const result: ScriptResult = {
    config,
    asked: [...asked],
    copied: [...copied],
    variables: { ...variables } as ScriptResult['variables'],
    envFiles: [...envFiles],
  };
  fs.writeFileSync(RESULT_FD, JSON.stringify(result));
  process.exit(0);
}

function watchVariables(): Record<'asked' | 'copied', Set<string>> {
  const [asked, copied] = [new Set<string>(), new Set<string>()];
  // A copy lists the names, and then reads each once.
  let listed = new Set<string | symbol>();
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
      (listed.delete(name) ? copied : asked).add(name);
      return value;
    },
    ownKeys(target) {
      listed = new Set(Reflect.ownKeys(target));
      return [...listed];
    },
    set: (target, name, value) => Reflect.set(target, name, value),
  });
  return { asked, copied };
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
