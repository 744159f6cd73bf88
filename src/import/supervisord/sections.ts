import { resolve } from 'node:path';
import { globSync } from 'glob';
import type { Environment } from '../../core/spec.ts';
import type { Note } from '../draft.ts';
import { type Input, readInput } from '../input.ts';
import { parseIni, type Section } from './ini.ts';
import { Keys } from './keys.ts';

/** Only `*`, `?` and `[ ]` are special. */
const PYTHON_GLOB = { nobrace: true, noext: true, noglobstar: true };

/** The sections of a file and of those that it includes, each with the keys of `[DEFAULT]`. */
export function readSections(input: Input, env: Environment, note: Note): Section[] {
  const sections = parseIni(input);
  const include = sections.get('include');
  sections.delete('include');
  for (const file of include ? includedFiles(new Keys(include, { values: new Map() }, env, note), input) : []) {
    parseIni(readInput(file), sections);
    if (sections.delete('include')) note(`[include] in ${file}: not followed, as in supervisord`);
  }
  const defaults = sections.get('DEFAULT')?.options ?? [];
  sections.delete('DEFAULT');
  return [...sections.values()].map((section) => ({ ...section, options: new Map([...defaults, ...section.options]) }));
}

function includedFiles(keys: Keys, { file: main, folder }: Input): string[] {
  const patterns =
    keys.parsed('files', 'names of files', (text) => text.match(/\S+/g) ?? undefined) ??
    keys.fail('files', '[include] needs this key');
  return patterns.flatMap((pattern) => {
    const files = globSync(pattern, { cwd: folder, absolute: true, nodir: true, ...PYTHON_GLOB }).sort();
    if (files.length === 0) keys.note(`[include]: no file matches ${pattern}`);
    return files.filter((file) => file !== resolve(main));
  });
}
