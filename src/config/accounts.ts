import { execFileSync } from 'node:child_process';
import { attempt } from '../core/failure.ts';
import type { Account } from '../core/spec.ts';

function ask(program: string, ...args: string[]): string {
  return execFileSync(program, args, { encoding: 'utf8', stdio: ['ignore', 'pipe', 'ignore'], timeout: 10_000 }).trim();
}

/** By name or number, through the system's own lookup, so that LDAP users are found too. */
export function findAccount(user: string): Account | undefined {
  if (user.startsWith('-')) return undefined;
  try {
    const [name = user, , uid, gid, , home = '/'] = ask('getent', 'passwd', user).split(':');
    return { name, uid: Number(uid), gid: Number(gid), groups: ask('id', '-G', name).split(' ').map(Number), home };
  } catch {
    return undefined;
  }
}

export function findGroupId(group: string): number | undefined {
  return attempt(() => Number(ask('getent', 'group', '--', group).split(':')[2]));
}
