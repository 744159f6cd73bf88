import { parseFlag } from '../../config/values.ts';
import type { DraftSettings } from '../draft.ts';
import { portablePath } from '../input.ts';
import type { Template } from '../template.ts';
import type { AppKeys } from './app-keys.ts';
import { pathFrom } from './launch.ts';

/** Signs of a regular expression, which PM2 takes too. `!` is a glob's, and has no meaning here. */
const NO_GLOB = /[\\^$|]|^!/;

/** PM2's paths start at the app's `cwd`, and ours at the config's folder. `restart` is what the app has been given so far. */
export function readWatch(keys: AppKeys, cwd: Template, restart: DraftSettings['restart']): DraftSettings {
  const given = keys.get('watch');
  const flag = Array.isArray(given) ? undefined : parseFlag(String(given ?? false));
  if (flag === false || given === '') return {};
  const fromCwd = (path: Template): Template => portablePath(pathFrom(cwd, path, keys), keys.input);
  const paths = flag ? [] : globsOf(keys, 'watch').map(fromCwd);
  const ignore = globsOf(keys, 'ignore_watch').map((path) => (path.includes('/') ? asPath(fromCwd(path)) : path));
  return {
    watch: paths.length > 0 ? paths : 'true',
    ignore,
    // A save does not run a one-off again, so it becomes a worker that is not retried.
    ...(restart === 'never' && { restart: 'on-failure', max_restarts: '0' }),
  };
}

function globsOf(keys: AppKeys, key: string): Template[] {
  const given = [keys.get(key) ?? []].flat();
  const globs = given.filter((one): one is Template => typeof one === 'string' && one !== '' && !NO_GLOB.test(one));
  if (globs.length < given.length) keys.note(`${keys.spelling(key)}: only its paths and globs were imported`);
  return globs;
}

/** Without a slash it would be a name at any depth. */
function asPath(path: Template): Template {
  return path.includes('/') ? path : `./${path}`;
}
