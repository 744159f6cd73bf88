import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { build, type Plugin } from 'esbuild';
import { cacheFor, cachePath } from '../src/os/bundle.ts';
import { LUA_SOURCES } from '../src/queue/lua/sources.ts';
import { jsonSchema } from './json-schema.ts';
import { thirdPartyLicences } from './licences.ts';

const root = resolve(import.meta.dirname, '..');
const entries = join(root, 'src/entries');
/** Every command waits for one of these to be parsed, so they come compiled as well. */
const CACHED = ['cli.cjs', 'config.cjs', 'daemon.cjs'];

// `import('…/entries/x.ts')` stays a lazy load of that entry's own bundle, so a command pays only for what it uses.
const lazyEntries: Plugin = {
  name: 'lazy-entries',
  setup(builder) {
    builder.onResolve({ filter: /^\..*\.ts$/ }, ({ kind, path, resolveDir }) => {
      if (kind !== 'dynamic-import' || dirname(resolve(resolveDir, path)) !== entries) return undefined;
      const bundle = `${basename(path, '.ts')}.cjs`;
      return CACHED.includes(bundle) ? { path: bundle, namespace: 'cached' } : { path: `./${bundle}`, external: true };
    });
    builder.onLoad({ filter: /./, namespace: 'cached' }, ({ path }) => ({
      contents: `import { loadBundle } from './os/bundle.ts'; module.exports = loadBundle('${path}');`,
      resolveDir: join(root, 'src'),
    }));
  },
};

// A bundle needs no file beside it: the daemon may outlive its installation.
const inlineLua: Plugin = {
  name: 'inline-lua',
  setup(builder) {
    builder.onLoad({ filter: /queue\/lua\/sources\.ts$/ }, () => ({
      contents: `export const LUA_SOURCES = ${JSON.stringify(LUA_SOURCES)};`,
    }));
  },
};

rmSync(join(root, 'dist'), { recursive: true, force: true });
// CommonJS, because Node's ES module loader adds to every start.
const { metafile } = await build({
  entryPoints: readdirSync(entries).map((name) => join(entries, name)),
  outdir: join(root, 'dist'),
  outExtension: { '.js': '.cjs' },
  bundle: true,
  platform: 'node',
  target: 'node20',
  format: 'cjs',
  mainFields: ['module', 'main'],
  metafile: true,
  absWorkingDir: root,
  minifyWhitespace: true,
  minifySyntax: true,
  supported: { 'dynamic-import': false },
  external: ['koffi'],
  plugins: [inlineLua, lazyEntries],
  logLevel: 'warning',
});

const page = await build({
  entryPoints: ['main.tsx', 'style.css', 'index.html', 'icon.svg'].map((name) => join(root, 'src/page', name)),
  outdir: join(root, 'dist/page'),
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  format: 'esm',
  target: 'es2022',
  minify: true,
  metafile: true,
  absWorkingDir: root,
  logLevel: 'warning',
});

for (const bundle of CACHED.map((name) => join(root, 'dist', name))) writeFileSync(cachePath(bundle), cacheFor(bundle));
cpSync(join(root, 'src/server/python'), join(root, 'dist/python'), { recursive: true });
writeFileSync(join(root, 'dist/schema.json'), `${JSON.stringify(jsonSchema(), null, 2)}\n`);
writeFileSync(
  join(root, 'dist/third-party-licences.txt'),
  thirdPartyLicences(Object.keys({ ...metafile.inputs, ...page.metafile.inputs }).map((input) => join(root, input))),
);

// The library's types. They describe a CommonJS file, which `import` and `require` both load.
execFileSync(join(root, 'node_modules/.bin/tsc'), ['-p', join(root, 'tsconfig.types.json')], { stdio: 'inherit' });
writeFileSync(join(root, 'dist/types/package.json'), '{ "type": "commonjs" }\n');
