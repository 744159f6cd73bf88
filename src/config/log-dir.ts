import { accessSync, constants, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { foldersAbove } from '../core/paths.ts';
import { digest } from './source.ts';

const SYSTEM_LOGS = '/var/log';

/** Where the logs of other users go by default. They cannot reach a state directory in root's home, which is not ours to open. */
export function logDirForOthers(logDir: string): string {
  const isClosed = (folder: string): boolean => ((statSync(folder, { throwIfNoEntry: false })?.mode ?? 1) & 1) === 0;
  try {
    if (!foldersAbove(logDir).some(isClosed)) return logDir;
    accessSync(SYSTEM_LOGS, constants.W_OK);
    return join(SYSTEM_LOGS, 'tsup-ervisor', `${basename(dirname(logDir))}-${digest(logDir).slice(0, 8)}`);
  } catch {
    return logDir;
  }
}
