import { appendFileSync, mkdirSync, readFileSync, renameSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt } from '../core/failure.ts';
import type { ExitRecord } from '../core/status.ts';
import { unlessGone } from '../os/procfs.ts';
import { FORMAT } from './file.ts';
import { statePath } from './location.ts';

/** Each name keeps two files of at most about this size. */
const MOST_BYTES = 128 * 1024;

function historyFile(stateDir: string, name: string): string {
  return join(statePath(stateDir, 'history'), `${name}.jsonl`);
}

export function appendHistory(stateDir: string, name: string, record: ExitRecord): void {
  const file = historyFile(stateDir, name);
  try {
    const size = statSync(file, { throwIfNoEntry: false })?.size;
    if (size === undefined) mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    else if (size > MOST_BYTES) renameSync(file, `${file}.1`);
    // The newline comes first, so that an entry cut short by a full disk spoils only itself.
    appendFileSync(file, `\n${JSON.stringify({ format: FORMAT, ...record })}`, { mode: 0o600 });
  } catch {
    // The disk is full, which the next save reports.
  }
}

/** Newest first. */
export function readHistory(stateDir: string, name: string): ExitRecord[] {
  const file = historyFile(stateDir, name);
  const text = [`${file}.1`, file].map((path) => unlessGone(() => readFileSync(path, 'utf8')) ?? '').join('');
  return text.split('\n').flatMap(parseEntry).reverse();
}

function parseEntry(line: string): ExitRecord[] {
  const { format, ...record } = attempt(() => JSON.parse(line)) ?? {};
  return format <= FORMAT ? [record] : [];
}
