import {
  chmodSync,
  closeSync,
  constants,
  existsSync,
  type FSWatcher,
  fstatSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  statSync,
  watch,
  writeSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Failure, messageOf } from '../core/failure.ts';
import { tryLock } from '../os/flock.ts';
import { makeFolder } from '../os/folders.ts';
import { assertAnswers } from '../os/mounts.ts';
import { assertProcIsWhole, findLockHolders, unlessGone } from '../os/procfs.ts';
import { supervisorLocking } from '../store/holder.ts';
import { type Location, linkConfig, privateDir, recordConfig } from '../store/location.ts';

const { O_RDONLY, O_RDWR, O_CREAT, O_NOFOLLOW } = constants;
/** A lock is tried several times, since a script that tests it with `flock -n` holds it for a moment. */
const PROBE_TRIES = 20;
const PROBE_PAUSE_MS = 15;
const REPLACED_PAUSE_MS = 50;
const RETAKE_TRIES = 20;

export interface HeldLocks {
  readonly folder: number;
  readonly config: number | null;
  readonly pid: { path: string; fd: number } | null;
}

/**
 * Three flocks keep a supervisor the only one. That on the state directory cannot be deleted by
 * accident; that on the config also stops another user or state directory; that on the PID file is
 * the one that other tools look at.
 */
export class Locks {
  private config: number | null = null;
  private pid: { path: string; fd: number } | null = null;
  private watcher: FSWatcher | null = null;
  private timer: NodeJS.Timeout | undefined;

  private constructor(
    private readonly location: Location,
    /** Of the private folder. */
    public folderFd: number,
  ) {}

  /** Null if another supervisor has this config. */
  static async acquire(location: Location): Promise<Locks | null> {
    assertProcIsWhole();
    const locks = new Locks(location, openPrivateDir(location.stateDir));
    const { configFile, stateDir } = location;
    const isOurs =
      (await lockWithRetries(privateDir(stateDir), () => tryLock(locks.folderFd, privateDir(stateDir)))) &&
      (await lockWithRetries(configFile, () => locks.lockConfig()));
    if (!isOurs) {
      closeSync(locks.folderFd);
      return null;
    }
    linkConfig(location);
    return locks;
  }

  /** Those that this process has had since before an upgrade. */
  static inherit(location: Location, { folder, config, pid }: HeldLocks): Locks {
    const locks = new Locks(location, folder);
    locks.config = config;
    locks.pid = pid;
    locks.watchConfig();
    return locks;
  }

  get held(): HeldLocks {
    return { folder: this.folderFd, config: this.config, pid: this.pid };
  }

  /** Makes the state directory again if it was deleted. Throws while another process has the lock on the new one. */
  retakeStateDir(): void {
    const { stateDir } = this.location;
    if (!isOpenAt(this.folderFd, privateDir(stateDir))) {
      const fd = openPrivateDir(stateDir);
      if (!lockOrClose(fd, privateDir(stateDir))) throw new Failure(`${privateDir(stateDir)} is locked`);
      closeSync(this.folderFd);
      this.folderFd = fd;
    }
    linkConfig(this.location);
    recordConfig(this.location);
    this.refresh();
  }

  async takePidFile(path: string): Promise<void> {
    if (await lockWithRetries(path, () => this.lockPidFile(path))) return;
    throw new Failure(
      `${path} is locked by the supervisor of another config (pid ${supervisorLocking(path)?.pid}). Give each a pid_file of its own.`,
    );
  }

  /** Locks the config and the PID file anew if an editor, a deploy or an `rm` has replaced them. */
  refresh(triesLeft = RETAKE_TRIES): void {
    clearTimeout(this.timer);
    try {
      if (this.lockConfig() && existsSync(this.location.configFile) && (!this.pid || this.lockPidFile(this.pid.path)))
        return;
    } catch {
      // The lock on the state directory still holds.
    }
    // An editor may be in the middle of its save, or someone probing the lock.
    if (triesLeft > 0) this.timer = setTimeout(() => this.refresh(triesLeft - 1), REPLACED_PAUSE_MS);
  }

  release(): void {
    clearTimeout(this.timer);
    this.watcher?.close();
    this.releasePidFile();
    if (this.config !== null) closeSync(this.config);
    closeSync(this.folderFd);
  }

  private lockConfig(): boolean {
    const { configFile } = this.location;
    assertAnswers(configFile);
    if (isOpenAt(this.config, configFile)) return true;
    // The watchdog may be running on the last good config, with the file gone.
    const fd = unlessGone(() => openSync(configFile, O_RDONLY));
    if (fd === null) return true;
    if (!lockOrClose(fd, configFile)) return false;
    if (this.config !== null) closeSync(this.config);
    this.config = fd;
    this.watchConfig();
    recordConfig(this.location);
    return true;
  }

  private watchConfig(): void {
    this.watcher?.close();
    try {
      this.watcher = watch(this.location.configFile, () => {
        clearTimeout(this.timer);
        this.timer = setTimeout(() => this.refresh(), REPLACED_PAUSE_MS);
      })
        .on('error', () => {})
        // A start that fails must be able to exit.
        .unref();
    } catch {
      // The user has no inotify watches left. Each command refreshes the locks as well.
    }
  }

  /** It is never unlinked, and is truncated only once it is locked. */
  private lockPidFile(path: string): boolean {
    assertAnswers(path);
    if (this.pid && isOpenAt(this.pid.fd, path)) return true;
    let fd: number;
    try {
      mkdirSync(dirname(path), { recursive: true });
      fd = openSync(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0o644);
    } catch (error) {
      throw new Failure(
        `cannot open the PID file: ${messageOf(error)}. Set pid_file to a place that you can write to.`,
      );
    }
    if (!lockOrClose(fd, path)) return false;
    this.releasePidFile();
    this.pid = { path, fd };
    try {
      ftruncateSync(fd, writeSync(fd, `${process.pid}\n`, 0));
    } catch {
      // On a full disk the lock holds without the number.
    }
    return true;
  }

  private releasePidFile(): void {
    if (!this.pid) return;
    try {
      ftruncateSync(this.pid.fd);
    } catch {
      // The number in an unlocked file means nothing.
    }
    closeSync(this.pid.fd);
    this.pid = null;
  }
}

function openPrivateDir(stateDir: string): number {
  const folder = privateDir(stateDir);
  try {
    makeFolder(stateDir, 0o700);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    // Whoever can write there decides what we run.
    if (statSync(folder).uid !== process.geteuid?.()) throw new Error('it belongs to another user');
    chmodSync(folder, 0o700);
    return openSync(folder, O_RDONLY);
  } catch (error) {
    throw new Failure(
      `cannot use the state directory ${stateDir}: ${messageOf(error)}. Choose another with --state-dir.`,
    );
  }
}

/** False if a supervisor holds the lock. Throws if something else does, and keeps it. */
async function lockWithRetries(path: string, lock: () => boolean): Promise<boolean> {
  for (let tries = 0; !lock(); tries += 1) {
    if (supervisorLocking(path)) return false;
    if (tries >= PROBE_TRIES) {
      const [pid] = findLockHolders(path);
      throw new Failure(
        `${path} is locked by ${pid ? `pid ${pid}, which is no supervisor` : 'a process of another container, host or user'}`,
      );
    }
    await sleep(PROBE_PAUSE_MS);
  }
  return true;
}

function lockOrClose(fd: number, path: string): boolean {
  let isLocked = false;
  try {
    isLocked = tryLock(fd, path);
    return isLocked;
  } finally {
    if (!isLocked) closeSync(fd);
  }
}

/** Whether the path still leads to the file that is open. */
function isOpenAt(fd: number | null, path: string): boolean {
  if (fd === null) return false;
  const [held, present] = [fstatSync(fd), statSync(path, { throwIfNoEntry: false })];
  return held.ino === present?.ino && held.dev === present.dev;
}
