import { assertLinux } from '../client/client.ts';
import { isLoopback, parseAddress } from '../core/address.ts';
import { EXIT, exitCodeOf, Failure, messageOf } from '../core/failure.ts';
import { type LocationOptions, locate } from '../store/location.ts';
import { addressOf, linkOf, renewTokens, runningDashboards } from '../web/links.ts';
import { serve } from '../web/serve.ts';
import { print, warn } from './print.ts';

export interface WebFlags extends LocationOptions {
  readonly listen: string;
  readonly readOnly?: true;
  readonly allowHost?: readonly string[];
  readonly link?: true;
  readonly newToken?: true;
}

export async function runWeb(flags: WebFlags): Promise<void> {
  assertLinux();
  const location = locate(flags);
  if (flags.newToken) renewTokens(location.stateDir);
  if (flags.link || flags.newToken) return printLinks(location.stateDir, flags.newToken ?? false);

  const address = parseAddress(flags.listen);
  if (!address)
    throw new Failure(`--listen: "${flags.listen}" is no port or address. Write 9413, or 10.0.0.5:9413.`, EXIT.usage);
  const { readOnly: isReadOnly = false, allowHost: allowedHosts = [] } = flags;
  const wrong = allowedHosts.find((name) => !/^(?:[\w.-]+|[\da-f]*:[\da-f]*:[\da-f:]*)$/i.test(name));
  if (wrong !== undefined)
    throw new Failure(`--allow-host: "${wrong}" is no host name. Give it with no scheme or port.`, EXIT.usage);
  const access = await serve(location, { ...address, isReadOnly, allowedHosts, options: flags }).catch((error) => {
    // By now the supervisor is being followed, which would keep the process alive.
    warn(messageOf(error));
    return process.exit(exitCodeOf(error));
  });
  if (!isLoopback(address.host))
    warn('this is plain HTTP, so whoever can read the network can take over. An SSH tunnel is safer.', 'warning:');
  const what = isReadOnly ? 'The read-only dashboard' : 'The dashboard';
  // A pipe or file may be a log that others can read.
  if (process.stdout.isTTY) print(`${what} is at ${linkOf(access)}\nCtrl-C ends it, and leaves the workers running.`);
  else print(`${what} is at ${addressOf(access)}. For its link, which has the token, run "tsup-ervisor web --link".`);
}

function printLinks(stateDir: string, isRenewed: boolean): void {
  const running = runningDashboards(stateDir);
  if (running.length === 0 && isRenewed) print('Earlier links no longer work. No dashboard is running.');
  else if (running.length === 0)
    throw new Failure('no dashboard is running for this project. Start one with "tsup-ervisor web".', EXIT.notRunning);
  for (const access of running)
    print(`${linkOf(access)}${access.isReadOnly && running.length > 1 ? ' (read-only)' : ''}`);
}
