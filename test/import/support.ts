import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { loadConfig } from '../../src/config/load.ts';
import { forInstance } from '../../src/core/spec.ts';
import { convert } from '../../src/import/convert.ts';
import { readInput } from '../../src/import/input.ts';

export const ROOT = resolve(import.meta.dirname, '../..');

/** A folder with these files, removed after the test. */
export function folderWith(t, files) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'import-')));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text, { mode: 0o755 });
  }
  return folder;
}

/** Imports the first of the files. `load` reads the result as `check` does, by default with the same variables. */
export function imported(t, files, { env: added = {}, ...options } = {}) {
  const folder = folderWith(t, files);
  const base = { PATH: process.env.PATH, HOME: folder };
  const { yaml, notes } = convert(readInput(join(folder, Object.keys(files)[0])), {
    env: { ...base, ...added },
    bundle: join(ROOT, 'dist/import.cjs'),
    ...options,
  });
  const load = (variables = added) => {
    const file = join(folder, 'supervisor.yaml');
    writeFileSync(file, yaml);
    const { config, assertPortsSuffice } = loadConfig({
      file,
      env: { ...base, ...variables },
      stateDir: '/state',
    });
    assertPortsSuffice();
    return Object.fromEntries(config.specs.map((spec) => [spec.name, spec]));
  };
  return { folder, yaml, notes, load };
}

export function argvOf(spec, instance = 0) {
  return spec.argv.map((word) => forInstance(word, instance));
}

/** Each of these is named both in a note and in a comment. */
export function assertNamed({ notes, yaml }, ...words) {
  const comments = yaml.match(/^ *#.*/gm).join(' ');
  for (const word of words) {
    assert.ok(notes.join('\n').includes(word), `no note names ${word}:\n${notes.join('\n')}`);
    assert.ok(comments.includes(word), `no comment names ${word}`);
  }
}

export function assertRefused(t, files, line, cause, options = {}) {
  assert.throws(
    () => imported(t, files, options),
    (error) => {
      assert.equal(error.exitCode, 2, error.stack);
      assert.match(error.message, new RegExp(`${Object.keys(files).at(-1)}:${line}: `));
      assert.match(error.message, cause);
      return true;
    },
  );
}
