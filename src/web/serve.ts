import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { hostname, networkInterfaces } from 'node:os';
import { bracketed, isWildcard } from '../core/address.ts';
import { codeOf, Failure, messageOf } from '../core/failure.ts';
import type { Location, LocationOptions } from '../store/location.ts';
import { type Access, claimAccess, currentToken, runningDashboards } from './links.ts';
import { Monitor } from './monitor.ts';
import { createHandler } from './server.ts';

export interface Serving extends Pick<Access, 'host' | 'port' | 'isReadOnly'> {
  readonly allowedHosts: readonly string[];
  readonly options: LocationOptions;
}

/** An action that outlasts this goes on in the supervisor, and the page says that it did not see the end. */
const MOST_FINISHING_MS = 10_000;

/** Resolves once it listens. It serves until a signal ends the process. */
export async function serve(location: Location, { allowedHosts, options, ...place }: Serving): Promise<Access> {
  const { host, port, isReadOnly } = place;
  const { stateDir } = location;
  const addresses = Object.values(networkInterfaces()).flatMap((all = []) => all.map(({ address }) => address));
  const names = [host, ...allowedHosts, ...(isWildcard(host) ? [hostname(), ...addresses] : [])];
  const ownNames = names.map((name) => bracketed(name.toLowerCase()));
  const home = await Monitor.open(location);
  const token = (): string => currentToken(stateDir, access);
  const server = createServer(createHandler({ home, options, isReadOnly, ownNames, token }));
  await once(server.listen(port, host), 'listening').catch((error) => {
    if (codeOf(error) !== 'EADDRINUSE') throw new Failure(`cannot serve the dashboard: ${messageOf(error)}`);
    throw new Failure(
      runningDashboards(stateDir).some((other) => other.port === port)
        ? `the dashboard is already running on port ${port}. "tsup-ervisor web --link" prints its link.`
        : `port ${port} is in use. Choose another with --listen.`,
    );
  });
  const access = claimAccess(stateDir, place);
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => finish(server));
  return access;
}

/** Lets the actions in progress give their results, such as the one that is stopping this very process. */
function finish(server: Server): void {
  server.close(() => process.exit());
  server.prependListener('request', (_request, response) => response.setHeader('connection', 'close'));
  setInterval(() => server.closeIdleConnections(), 50);
  setTimeout(() => process.exit(), MOST_FINISHING_MS);
}
