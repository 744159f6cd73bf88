import { randomInt } from 'node:crypto';
import { appendFileSync, chownSync, cpSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './project.ts';

/** Set by `npm test` where it is root: the folder with the tests' own /etc/passwd and /etc/group. */
const { TEST_ACCOUNTS, CI } = process.env;

/** The options of a test that changes users, mounts or namespaces. In CI it fails rather than be skipped. */
export const NEEDS_ROOT = { skip: !TEST_ACCOUNTS && !CI && 'needs root: sudo npm test' };

/**
 * A user that only the tests see, in a second group named `users`, with a copy of the package that it
 * can read wherever the checkout is. `as` holds the options to run the CLI as that user.
 */
export function createUser(_t, project) {
  if (!TEST_ACCOUNTS) throw new Error('this test needs a user: give it NEEDS_ROOT, and run it with npm test');
  const uid = 1_000_000 + randomInt(1e9);
  const [gid, name] = [uid, `tsup${uid}`];
  const home = join(project.base, name);
  appendFileSync(join(TEST_ACCOUNTS, 'group'), `${name}:*:${gid}:\nusers:*:100:${name}\n`);
  appendFileSync(join(TEST_ACCOUNTS, 'passwd'), `${name}:*:${uid}:${gid}::${home}:/bin/sh\n`);
  mkdirSync(home);
  for (const folder of [home, project.dir]) chownSync(folder, uid, gid);
  return {
    name,
    uid,
    gid,
    home,
    as: { uid, gid, env: { HOME: home }, bin: copyPackage(join(project.base, 'package')) },
  };
}

/** Returns the path of the copy's program. */
export function copyPackage(to) {
  for (const part of ['bin', 'dist', 'package.json', 'node_modules/koffi', 'node_modules/@koromix']) {
    cpSync(join(ROOT, part), join(to, part), { recursive: true, dereference: true });
  }
  return join(to, 'bin/tsup-ervisor.cjs');
}
