import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { test } from 'node:test';
import { ROOT } from './support/project.ts';

const MAY_IMPORT = {
  core: [],
  os: [],
  config: ['core', 'os'],
  import: ['core', 'config'],
  store: ['core', 'os', 'config'],
  logs: ['core', 'os'],
  control: ['core', 'os'],
  queue: ['core'],
  server: ['core'],
  library: ['core', 'queue'],
  daemon: ['core', 'os', 'config', 'store', 'logs', 'control'],
  client: ['core', 'os', 'config', 'store', 'control'],
  web: ['core', 'os', 'store', 'logs', 'control', 'client', 'queue'],
  page: ['core'],
  cli: ['core', 'os', 'config', 'store', 'logs', 'control', 'client', 'web'],
};

const SOURCE = join(ROOT, 'src');
const allFiles = readdirSync(SOURCE, { recursive: true }).filter((file) => /\.tsx?$/.test(file));
const files = allFiles.filter((file) => !file.startsWith('entries/'));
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
    // The importers write the YAML that `config` reads, and requests are validated as it is.
    const folder = folderOf(file) === 'import' || target === 'valibot' ? 'config' : folderOf(file);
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

/** Every file that a file names: in imports, type imports and `import()`, as a type or a call. */
function dependenciesOf(file, text) {
  const targets = [...text.matchAll(/\b(?:from |import |import\(\s*)'(\.[^']+\.tsx?)'/g)];
  return targets.map(([, target]) => join(dirname(file), target));
}

/** One cycle for each import that closes one, as the files along it. */
function findCycles(graph) {
  const [cycles, done] = [[], new Set()];
  function visit(file, path) {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file]);
    else if (!done.has(file)) {
      for (const target of new Set(graph.get(file))) visit(target, [...path, file]);
      done.add(file);
    }
  }
  for (const file of graph.keys()) visit(file, []);
  return cycles;
}

const graphOf = (texts) => new Map(texts.map(([file, text]) => [file, dependenciesOf(file, text)]));

// A lazy load of an entry counts too: a bundle may not lead back to the file that loads it.
test('no file is in an import cycle, types and lazy loads included', () => {
  const cycles = findCycles(graphOf(allFiles.map((file) => [file, textOf(file)])));
  assert.deepEqual(
    cycles.map((cycle) => cycle.join(' → ')),
    [],
  );
});

test('a cycle is found through each kind of import', () => {
  for (const back of [
    "import { a } from '../x/a.ts';",
    "import type {\n  A,\n} from '../x/a.ts';",
    "import '../x/a.ts';",
    "export type { A } from '../x/a.ts';",
    "type A = typeof import('../x/a.ts');",
    "await import(\n  '../x/a.ts'\n);",
  ]) {
    const graph = graphOf([
      ['x/a.ts', "import { b } from '../y/b.ts';"],
      ['y/b.ts', back],
    ]);
    assert.deepEqual(findCycles(graph), [['x/a.ts', 'y/b.ts', 'x/a.ts']], back);
  }
});
