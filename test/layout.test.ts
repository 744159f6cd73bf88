import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { test } from 'node:test';
import { ROOT } from './support/project.ts';

const MAY_IMPORT = {
  core: [],
  os: [],
  config: ['core'],
  import: ['core', 'config'],
  store: ['core', 'os'],
  logs: ['core', 'os'],
  control: ['core', 'os'],
  queue: ['core'],
  library: ['core', 'queue'],
  daemon: ['core', 'os', 'config', 'store', 'logs', 'control'],
  cli: ['core', 'os', 'config', 'store', 'logs', 'control'],
};

const SOURCE = join(ROOT, 'src');
const files = readdirSync(SOURCE, { recursive: true }).filter(
  (file) => file.endsWith('.ts') && !file.startsWith('entries/'),
);
const textOf = (file) => readFileSync(join(SOURCE, file), 'utf8');
const folderOf = (file) => file.split('/')[0];
/** Imports that load code at once: not types, and not `import()`. */
const imports = files.flatMap((file) =>
  [...textOf(file).matchAll(/^(?:import|export) (?!type )[^;]*?from '([^']+)'/gm)].map(([, target]) => ({
    file,
    target,
  })),
);

test('each folder imports only those below it', () => {
  for (const { file, target } of imports.filter(
    ({ target }) => target.startsWith('.') && !target.endsWith('package.json'),
  )) {
    const folder = folderOf(relative(SOURCE, join(SOURCE, dirname(file), target)));
    assert.ok(folder === folderOf(file) || MAY_IMPORT[folderOf(file)].includes(folder), `${file} imports ${target}`);
  }
});

test('each package is imported in one folder', () => {
  const homes = {};
  for (const { file, target } of imports.filter(({ target }) => !/^(\.|node:)/.test(target))) {
    // The importers write the YAML that `config` reads, so they share its packages.
    const folder = folderOf(file) === 'import' ? 'config' : folderOf(file);
    homes[target] ??= folder;
    assert.equal(folder, homes[target], `${file} imports ${target}`);
  }
  assert.ok(Object.keys(homes).length > 8);
});

test('the core is pure', () => {
  for (const file of files.filter((name) => folderOf(name) === 'core')) {
    assert.doesNotMatch(textOf(file), /from '[^.]|Date\.now|new Date\(\)|Math\.random|\bprocess\.\w|setTimeout/, file);
  }
});
