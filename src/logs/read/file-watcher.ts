import { type FSWatcher, statSync, watch } from 'node:fs';
import { dirname, join } from 'node:path';

/** Tells at once which files have changed. Some folders cannot be watched, so callers also poll. */
export class FileWatcher {
  private readonly folders = new Map<string, { inode: number; watcher: FSWatcher }>();
  private changed = new Set<string>();
  private wake = (): void => {};

  /** Call it again for folders that have appeared or were replaced. */
  watch(paths: readonly string[]): void {
    for (const folder of new Set(paths.map((path) => dirname(path)))) {
      try {
        const inode = statSync(folder).ino;
        const known = this.folders.get(folder);
        if (known?.inode === inode) continue;
        known?.watcher.close();
        const watcher = watch(folder, (_event, name) => {
          this.changed.add(join(folder, name ?? ''));
          this.wake();
        });
        this.folders.set(folder, { inode, watcher: watcher.on('error', () => {}) });
      } catch {
        // Not there yet, or the user's inotify quota is spent.
      }
    }
  }

  /** The paths that have changed since the last call; none if the time runs out first. */
  async next(timeoutMs: number): Promise<Set<string>> {
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, this.changed.size > 0 ? 0 : timeoutMs);
      this.wake = (): void => {
        clearTimeout(timer);
        resolve();
      };
    });
    const { changed } = this;
    this.changed = new Set();
    return changed;
  }

  close(): void {
    for (const { watcher } of this.folders.values()) watcher.close();
  }
}
