import { createHash } from 'node:crypto';
import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { attempt, cannotWrite, codeOf, Failure } from '../core/failure.ts';
import { reserveRoom, writeToSpare } from './spares.ts';

/**
 * Of every file in the state directory. A new field needs only a default, in `setup.ts` or in the core's constructors.
 * Any other change raises this, and gets a function in `upgrade.ts`.
 */
export const FORMAT = 2;

export interface WriteOptions {
  /** Also wait for the disk, for what cannot be rebuilt after a power cut. */
  readonly durable: boolean;
  /** Keep room for the next write, in case the disk fills. */
  readonly keepsRoom?: boolean;
}

/** Whole or not at all. Returns null, or why it had to use the room that was kept. */
export function writeStateFile(path: string, data: unknown, { durable, keepsRoom }: WriteOptions): string | null {
  const json = JSON.stringify(data);
  const text = `{"format":${FORMAT},"checksum":"${checksum(json)}","data":${json}}\n`;
  const temporary = `${path}.new`;
  try {
    writeFileSync(temporary, text, { mode: 0o600, flush: durable });
    renameSync(temporary, path);
  } catch (error) {
    rmSync(temporary, { force: true });
    const failure = cannotWrite(path, error);
    if (attempt(() => writeToSpare(path, temporary, text, durable))) return failure.message;
    throw failure;
  }
  if (keepsRoom) attempt(() => reserveRoom(path, text.length));
  return null;
}

export interface StateFile {
  readonly format: number;
  /** As a supervisor of that format wrote it, which the checksum proves. */
  readonly data: unknown;
}

export function readStateFile(path: string): StateFile | 'missing' | 'damaged' {
  let file: { format?: unknown; checksum?: unknown; data?: unknown };
  try {
    file = JSON.parse(readFileSync(path, 'utf8')) ?? {};
  } catch (error) {
    return codeOf(error) === 'ENOENT' ? 'missing' : 'damaged';
  }
  const { format, data } = file;
  if (typeof format !== 'number') return 'damaged';
  if (format > FORMAT)
    throw new Failure(`${path} was written by a newer tsup-ervisor (format ${format}). Upgrade this one.`);
  return data !== undefined && file.checksum === checksum(JSON.stringify(data)) ? { format, data } : 'damaged';
}

export function checksum(json: string): string {
  return createHash('sha256').update(json).digest('hex').slice(0, 16);
}
