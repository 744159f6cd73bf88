import { closeSync, existsSync, openSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { compileFunction } from 'node:vm';

const PARAMETERS = ['module', 'exports', 'require', '__dirname'];

/** Compiled code suits only the Node that the build ran on. */
export function cachePath(bundle: string): string {
  return `${bundle}.${process.version}-${process.arch}.cache`;
}

/** The source and then its compiled code. V8 itself would only compare the source's length. */
export function cacheFor(bundle: string): Buffer {
  const source = readFileSync(bundle);
  const options = { filename: bundle, produceCachedData: true };
  return Buffer.concat([source, compileFunction(source.toString(), PARAMETERS, options).cachedData ?? Buffer.alloc(0)]);
}

/** Like `require` for one of our bundles, but spares it the parsing where the build has left a cache. */
export function loadBundle<Exports>(name: string, from: string | number = join(__dirname, name)): Exports {
  const filename = join(__dirname, name);
  const ownRequire = createRequire(filename);
  const loaded = ownRequire.cache[filename];
  if (loaded) return loaded.exports;
  const source = readFileSync(from);
  const cache = existsSync(cachePath(filename)) ? readFileSync(cachePath(filename)) : null;
  const cached = cache?.subarray(0, source.length).equals(source) && { cachedData: cache.subarray(source.length) };
  const module = { exports: {} } as NodeJS.Module;
  compileFunction(source.toString(), PARAMETERS, { filename, ...cached })(
    module,
    module.exports,
    ownRequire,
    __dirname,
  );
  ownRequire.cache[filename] = module;
  return module.exports;
}

/** Opened now and loaded at first use. By then a deploy or an upgrade may have deleted the file, or replaced it. */
export function holdBundle<Exports>(name: string): () => Exports {
  const fd = openSync(join(__dirname, name), 'r');
  let exports: Exports | undefined;
  return () => {
    if (exports) return exports;
    exports = loadBundle<Exports>(name, fd);
    closeSync(fd);
    return exports;
  };
}
