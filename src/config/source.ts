import { createHash } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { codeOf, EXIT, Failure, messageOf } from '../core/failure.ts';
import { assertAnswers } from '../os/mounts.ts';
import { MOST_FILE_BYTES } from './budget.ts';

/** The text of a file that a user wrote. Bytes that are not Unicode arrive as U+FFFD. */
export function readSource(file: string): string {
  try {
    assertAnswers(file);
    const stats = statSync(file);
    if (!stats.isFile()) throw new Error('it is not a regular file');
    if (stats.size > MOST_FILE_BYTES) throw new Error('it is over the limit of 1 MB');
    return legacyHookDecode(readFileSync(file));
  } catch (error) {
    const cause = { ENOENT: 'no such file', EACCES: 'permission denied' }[codeOf(error) ?? ''] ?? messageOf(error);
    throw new Failure(`cannot read ${file}: ${cause}`, EXIT.usage);
  }
}

export const NOT_UNICODE = { mark: '\ufffd', message: 'this is not valid UTF-8; save the file as UTF-8' } as const;

export function digest(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 16);
}

/** Whether any file that a config was read from now reads differently. */
export function sourcesChanged(sources: Readonly<Record<string, string>>): boolean {
  try {
    return Object.entries(sources).some(([file, known]) => digest(readSource(file)) !== known);
  } catch {
    return true;
  }
}
