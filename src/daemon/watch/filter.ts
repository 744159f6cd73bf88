import { existsSync } from 'node:fs';
import picomatch from 'picomatch';
import { foldersAbove, isWithin } from '../../core/paths.ts';
import type { PathPattern, WatchSpec } from '../../core/spec.ts';

const IGNORED_NAMES = [
  // Dependencies, and what tools keep for themselves.
  'node_modules vendor .venv .git .hg .svn .idea .vscode __pycache__ .*_cache .DS_Store',
  // What running programs write.
  '*.pyc *.log *.log.[0-9]* *.pid *.sock *.sqlite *.sqlite3 *.sqlite-* *.sqlite3-* nohup.out dump.rdb celerybeat-schedule*',
  // Editors' temporary files. Vim tries a folder with 4913.
  '*~ .*.sw? 4913 .#* #*# *___jb_* *.tmp *.kate-swp *.crswap .goutputstream-*',
].flatMap((names) => names.split(' '));

/** Laravel and Symfony write these as they work. */
const FRAMEWORK_CACHE = /\/(?:storage\/framework|bootstrap\/cache|var\/cache)$/;

export interface Filter {
  /** For a scan, which does not look into a folder that is left out. */
  isLeftOut(path: string): boolean;
  isWatched(file: string): boolean;
  /** Whether an entry of `watch` matches this very path. */
  isNamed(path: string): boolean;
}

/** `own` has the paths that the supervisor writes. All paths are real ones. */
export function createFilter({ paths, ignoredNames, ignoredPaths }: WatchSpec, own: readonly string[]): Filter {
  // One expression, as it is tried on every file.
  const names = [...IGNORED_NAMES, ...ignoredNames].map((name) => picomatch.makeRe(name, { dot: true }).source);
  const ignoredName = new RegExp(names.join('|'));
  const [isIgnored, isNamed] = [matcherOf(ignoredPaths), matcherOf(paths)];
  const [bases, ownPaths] = [new Set(paths.map(({ base }) => base)), new Set(own)];
  // A rotated log has a number after its name.
  const isOwn = (path: string): boolean => ownPaths.has(path) || ownPaths.has(path.replace(/\.\d+$/, ''));
  const isVirtualenv = (path: string): boolean => existsSync(`${path}/pyvenv.cfg`);
  // What `watch` names is watched even inside `vendor`.
  const isLeftOut = (path: string): boolean =>
    isOwn(path) ||
    (!bases.has(path) &&
      (ignoredName.test(path.slice(path.lastIndexOf('/') + 1)) ||
        isIgnored(path) ||
        FRAMEWORK_CACHE.test(path) ||
        isVirtualenv(path)));
  return {
    isLeftOut,
    isNamed,
    isWatched(file) {
      const way = [...foldersAbove(file), file];
      const belowBase = way.slice(way.findLastIndex((path) => bases.has(path)) + 1);
      // A new virtualenv was an ordinary folder when the scan found it.
      return way.some(isNamed) && !belowBase.some(isLeftOut);
    },
  };
}

function matcherOf(patterns: readonly PathPattern[]): (path: string) => boolean {
  const matchers = patterns.map(({ base, glob }) => {
    const matches = glob === null ? null : picomatch(glob, { dot: true });
    return (path: string): boolean =>
      matches ? isWithin(path, base) && matches(path.slice(base.length).replace(/^\//, '')) : path === base;
  });
  return (path) => matchers.some((matches) => matches(path));
}
