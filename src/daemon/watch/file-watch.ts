import { existsSync, lstatSync, watch as watchNatively } from 'node:fs';
import Watchpack from 'watchpack';
import { attempt, codeOf, messageOf } from '../../core/failure.ts';
import { foldersAbove } from '../../core/paths.ts';
import type { WatchSpec } from '../../core/spec.ts';
import { createFilter, type Filter } from './filter.ts';

/** A burst of saves is over when no further file has changed for this long. */
const QUIET_MS = 250;
const LONGEST_BURST_MS = 10_000;
const RETRY_MS = 5000;
/** Only a new scan tells whether a folder can be read again. */
const RESCAN_MS = 60_000;

export interface FileWatchListener {
  /** `at` is when the last of them changed, in Unix milliseconds. */
  saved(files: readonly string[], at: number): void;
  /** After its `trouble` was looked into. */
  checked(): void;
}

/** Watches one set of paths, and tells of each burst of saves. */
export class FileWatch {
  /** Why saves may go unseen. Undefined until the first scan is over. */
  trouble: string | null | undefined;
  private readonly filter: Filter;
  /** The folders in which a match was seen. Of one that is moved away, no file is reported. */
  private readonly holders = new Set<string>();
  /** Those of them that have gone in this burst. */
  private readonly gone = new Set<string>();
  private watchpack: InstanceType<typeof Watchpack>;
  private error: string | null = null;
  private shortage: string | null = null;
  private burst: { files: Set<string>; beganAt: number; lastAt: number; timer: NodeJS.Timeout } | null = null;
  private retry: NodeJS.Timeout | undefined;

  /** Files that have changed after `since` count as saved. */
  constructor(
    private readonly spec: WatchSpec,
    own: readonly string[],
    private since: number,
    private readonly listener: FileWatchListener,
  ) {
    this.filter = createFilter(spec, own);
    this.watchpack = this.open();
  }

  close(): void {
    clearTimeout(this.burst?.timer);
    clearTimeout(this.retry);
    this.watchpack.close();
  }

  private open(): InstanceType<typeof Watchpack> {
    const { since } = this;
    let isScanning = true;
    const watchpack = new Watchpack({ ignored: this.isLeftOut, aggregateTimeout: QUIET_MS });
    watchpack.on('change', (path, _time, _how, kind) => {
      // The scan also offers files from just before `since`, and from the future. Its times have a margin added.
      const at = (isScanning && attempt(() => Math.floor(lstatSync(path).mtimeMs))) || Date.now();
      if (kind === 'unlink-dir') this.remove(path);
      else if (kind !== 'add-dir' && at > since && at <= Date.now()) this.add(path, at);
    });
    watchpack.on('remove', (path) => isScanning || this.remove(path));
    watchpack.on('error', (error) => {
      this.error = `cannot watch all of its files: ${messageOf(error)}`;
    });
    watchpack.on('aggregated', () => isScanning || this.check());
    watchpack.on('ready', () => {
      isScanning = false;
      this.check();
    });
    watchpack.watch({ ...this.roots(), startTime: since });
    return watchpack;
  }

  /** Watchpack asks this of every path that it finds. */
  private readonly isLeftOut = (path: string): boolean => {
    if (this.filter.isLeftOut(path)) return true;
    if (this.filter.isNamed(path)) for (const folder of foldersAbove(path)) this.holders.add(folder);
    return false;
  };

  private remove(path: string): void {
    if (this.holders.delete(path)) this.gone.add(path);
    this.add(path, Date.now());
  }

  private roots(): { files: string[]; directories: string[] } {
    const bases = this.spec.paths.map(({ base }) => base);
    const isFile = (path: string): boolean => existsSync(path) && !existsSync(`${path}/`);
    return { files: bases.filter(isFile), directories: bases.filter((path) => !isFile(path)) };
  }

  private add(file: string, at: number): void {
    this.burst ??= { files: new Set(), beganAt: Date.now(), lastAt: at, timer: setTimeout(this.endBurst, QUIET_MS) };
    const { files, beganAt, timer, lastAt } = this.burst;
    // Only a further file prolongs it, or one that is written all the time would hold up every save.
    if (!files.has(file) && Date.now() - beganAt < LONGEST_BURST_MS) timer.refresh();
    files.add(file);
    this.burst.lastAt = Math.max(lastAt, at);
  }

  private readonly endBurst = (): void => {
    const { files = [], lastAt = 0 } = this.burst ?? {};
    this.burst = null;
    this.since = Math.max(this.since, lastAt);
    const saved = [...files].filter((file) => this.gone.delete(file) || this.filter.isWatched(file));
    if (saved.length > 0) this.listener.saved(saved, lastAt);
  };

  private check(): void {
    const missing = this.spec.paths.find(({ base }) => !existsSync(base));
    this.shortage ??= findShortage();
    this.trouble = this.shortage ?? this.error ?? (missing ? `cannot watch ${missing.base}: it does not exist` : null);
    clearTimeout(this.retry);
    if (this.trouble !== null) this.retry = setTimeout(this.tryAgain, this.error ? RESCAN_MS : RETRY_MS);
    this.listener.checked();
  }

  private readonly tryAgain = (): void => {
    const isMissing = this.spec.paths.some(({ base }) => !existsSync(base));
    if (this.shortage ? findShortage() : isMissing) {
      this.check();
      return;
    }
    this.watchpack.close();
    this.shortage = null;
    this.error = null;
    this.watchpack = this.open();
  };
}

/** Watchpack polls what the kernel will not watch, and tells no listener. So we try whether one more watch can be had. */
function findShortage(): string | null {
  try {
    watchNatively('/proc/self').close();
    return null;
  } catch (error) {
    const limit = `fs.inotify.max_user_${codeOf(error) === 'ENOSPC' ? 'watches' : 'instances'}`;
    return `is out of inotify watches, and sees saves late: raise ${limit}, or "ignore" more`;
  }
}
