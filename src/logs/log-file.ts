import {
  accessSync,
  closeSync,
  constants,
  fstatSync,
  ftruncateSync,
  openSync,
  readSync,
  renameSync,
  rmSync,
  statSync,
  writeSync,
} from 'node:fs';
import { dirname } from 'node:path';
import type { DiskTrouble } from '../core/disk.ts';
import { attempt, codeOf, Failure, messageOf } from '../core/failure.ts';
import type { Config } from '../core/spec.ts';
import { monotonicMs } from '../os/clock.ts';
import { letAllPass, makeFolder } from '../os/folders.ts';
import { assertAnswers } from '../os/mounts.ts';
import { unlessGone } from '../os/procfs.ts';
import { hasRoom } from '../os/room.ts';
import { giveLog, holdsOnlyLogs, ownersOfLogs } from './ownership.ts';

export interface Rotation {
  readonly maxSizeBytes: number;
  readonly keep: number;
}

const { O_WRONLY, O_APPEND, O_CREAT, O_NOFOLLOW, O_NONBLOCK } = constants;
// No symlink is followed: a worker's user may own the folder while we are root.
const OPEN_FLAGS = O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK;
const RECHECK_MS = 1000;
/** For larger writes the kernel takes large blocks of memory, which a virtual machine must often fetch from its host first. */
const WRITE_BYTES = 128 * 1024;

/** A log that rotates by size, between lines. It never throws: what cannot be written is dropped. */
export class LogFile {
  /** Why the last write failed. */
  error: string | null = null;
  private open: { fd: number; inode: number; size: number; isRegular: boolean } | null = null;
  private checkedAt = 0;

  constructor(
    readonly path: string,
    private readonly owner?: number,
    private readonly onFailure?: (cause: string) => void,
  ) {}

  /** `lines` ends in a newline. Returns how many bytes were dropped. */
  write(lines: Buffer, rotation: Rotation): number {
    let rest = lines;
    try {
      while (rest.length > 0) {
        const file = this.current();
        const room = file.isRegular ? rotation.maxSizeBytes - file.size : Number.POSITIVE_INFINITY;
        const piece = rest.length <= WRITE_BYTES ? rest.length : rest.indexOf(10, WRITE_BYTES) + 1;
        let length = piece <= room ? piece : room > 0 ? rest.lastIndexOf(10, room - 1) + 1 : 0;
        if (length === 0) {
          if (file.size > 0) {
            this.rotate(rotation.keep);
            continue;
          }
          length = rest.indexOf(10) + 1;
        }
        const written = writeSync(file.fd, rest, 0, length);
        const whole = written === length ? length : rest.subarray(0, written).lastIndexOf(10) + 1;
        if (whole < written && file.isRegular) ftruncateSync(file.fd, file.size + whole);
        file.size += whole;
        rest = rest.subarray(whole);
        if (written < length) throw new Error('the disk is full');
      }
      this.error = null;
    } catch (error) {
      this.error = codeOf(error) === 'ENOSPC' ? 'the disk is full' : messageOf(error);
      // A pipe or device is no disk, and could not be checked without a write.
      if (this.open?.isRegular !== false) this.onFailure?.(this.error);
    }
    return rest.length;
  }

  /** Whether it can be written again, for a worker that may never write another line. */
  recheck(): boolean {
    const isWell = attempt(() => !this.current().isRegular || hasRoom(dirname(this.path))) ?? false;
    if (isWell) this.error = null;
    return isWell;
  }

  close(): void {
    if (this.open) closeSync(this.open.fd);
    this.open = null;
  }

  /** Someone may have moved, deleted or truncated the file, as logrotate does. */
  private current(): NonNullable<LogFile['open']> {
    const now = monotonicMs();
    if (this.open && (now - this.checkedAt > RECHECK_MS || this.error !== null)) {
      assertAnswers(this.path);
      this.checkedAt = now;
      const stats = statSync(this.path, { throwIfNoEntry: false });
      if (stats?.ino === this.open.inode) this.open.size = stats.size;
      else this.close();
    }
    if (!this.open) {
      const fd = this.create();
      const stats = fstatSync(fd);
      if (this.owner !== undefined) giveLog(this.path, fd, stats, this.owner);
      this.open = { fd, inode: stats.ino, size: stats.size, isRegular: stats.isFile() };
      this.checkedAt = now;
      // A supervisor that is killed in mid-write leaves half a line. The whole of it comes again.
      if (this.open.isRegular && !endsInNewline(fd, stats.size)) this.open.size += writeSync(fd, '\n');
    }
    return this.open;
  }

  private create(): number {
    assertAnswers(this.path);
    makeFolder(dirname(this.path), 0o750);
    return openSync(this.path, OPEN_FLAGS, 0o640);
  }

  private rotate(keep: number): void {
    this.close();
    rmSync(rotatedPath(this.path, keep), { force: true });
    for (let age = keep; age > 0; age -= 1)
      renameIfPresent(rotatedPath(this.path, age - 1), rotatedPath(this.path, age));
  }
}

function endsInNewline(writeOnlyFd: number, size: number): boolean {
  const last = Buffer.from('\n');
  const fd = size > 0 ? unlessGone(() => openSync(`/proc/self/fd/${writeOnlyFd}`, 'r')) : null;
  if (fd === null) return true;
  readSync(fd, last, 0, 1, size - 1);
  closeSync(fd);
  return last[0] === 10;
}

/** Age 0 is the file being written, and age 1 the one before it. */
export function rotatedPath(path: string, age: number): string {
  return age === 0 ? path : `${path}.${age}`;
}

function renameIfPresent(from: string, to: string): void {
  if (statSync(from, { throwIfNoEntry: false })) renameSync(from, to);
}

export function assertLogDir(logDir: string): void {
  try {
    assertAnswers(logDir);
    makeFolder(logDir, 0o750);
    accessSync(logDir, constants.W_OK);
  } catch (error) {
    throw new Failure(`cannot write logs: ${messageOf(error)}. Set log_dir to a place that you can write to.`);
  }
}

/** Workers may share a path, and must then share its size and rotation. */
export class LogFiles {
  private readonly files = new Map<string, LogFile>();
  private owners = new Map<string, number>();
  /** By path: why a write failed. Only `recheck` ends it, as a short line may fit on a full disk. */
  private readonly failures = new Map<string, string>();

  constructor(private readonly onFailure?: () => void) {}

  at(path: string): LogFile {
    const known = this.files.get(path);
    if (known) return known;
    const file = new LogFile(path, this.owners.get(path), (cause) => {
      this.failures.set(path, cause);
      this.onFailure?.();
    });
    this.files.set(path, file);
    return file;
  }

  errorAt(path: string | null): string | null {
    return this.files.get(path ?? '')?.error ?? null;
  }

  troubles(): DiskTrouble[] {
    return [...this.failures].map(([path, cause]) => ({ path, text: `cannot write ${path}: ${cause}` }));
  }

  /** Forgets the failures of the files that can be written again. */
  recheck(): void {
    for (const path of this.failures.keys()) if (this.at(path).recheck()) this.failures.delete(path);
  }

  /** Each file opens again at its next write, and then goes to the user of its workers. */
  configure({ specs, logDir }: Config, journalFile: string): void {
    if (process.geteuid?.() === 0) this.owners = ownersOfLogs(specs, journalFile);
    if ([...this.owners].some(([path, uid]) => uid !== 0 && path.startsWith(`${logDir}/`)) && holdsOnlyLogs(logDir))
      letAllPass(logDir);
    for (const file of this.files.values()) file.close();
    this.files.clear();
    const inUse = new Set([journalFile, ...specs.flatMap(({ log }) => [log.file, log.stderrFile])]);
    for (const path of this.failures.keys()) if (!inUse.has(path)) this.failures.delete(path);
  }
}
