import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './project.ts';

/** Version 0.1.0. */
const COMMIT = 'ebafdd6';

// Built elsewhere and then moved, as its build goes wrong inside a node_modules.
const BUILD = `set -e
test -e "$2" && exit
work=$(mktemp -d) && trap 'rm -rf "$work"' EXIT
git -c safe.directory='*' archive --prefix=package/ "$1" | tar -x -C "$work"
(cd "$work/package" && npm ci --ignore-scripts --silent && npm run --silent build)
rm -rf "$2.new" && mv "$work/package" "$2.new" && mv "$2.new" "$2"`;

/** The folder of the released version, built once from its own commit and lock file. */
export function releasedPackage() {
  const cache = join(ROOT, 'node_modules/.cache');
  const folder = join(cache, `released-${COMMIT}`);
  mkdirSync(cache, { recursive: true });
  // Several test files may want it at once.
  execFileSync('flock', [cache, 'sh', '-c', BUILD, '-', COMMIT, folder], { cwd: ROOT, stdio: 'pipe' });
  return folder;
}

/** Options to run the released CLI. */
export const releasedCli = () => ({ bin: join(releasedPackage(), 'bin/tsup-ervisor.cjs') });
