import { version } from '../../package.json';
import { isOlder } from '../core/version.ts';

/** What to say in place of "restart --supervisor", where that would be a downgrade. Otherwise null. */
export function describeOlderCopy(supervisorVersion: string | null | undefined): string | null {
  if (!supervisorVersion || !isOlder(version, supervisorVersion)) return null;
  return `This copy (${process.argv[1]}) is version ${version}, older than the supervisor's ${supervisorVersion}. Upgrade it, and restart any dashboard that runs from it.`;
}
