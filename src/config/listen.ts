import { isIP, SocketAddress } from 'node:net';
import { formatAddress, parseAddress } from '../core/address.ts';
import { addressesOf, allAddressesOf, checkedListener, isPath, overlap, portOf } from '../core/listen.ts';
import {
  type Account,
  type Config,
  type Environment,
  forInstance,
  type Listener,
  mostInstances,
  type Spec,
  withInstanceVariable,
} from '../core/spec.ts';
import { findGroupId } from './accounts.ts';
import type { Report } from './problems.ts';
import type { Settings } from './schema.ts';
import { absolutePath, type Scope } from './scope.ts';

type Entry = NonNullable<Settings['listen']>[number];

/** Descriptors 3 to 9. A run has its own from 10 on. */
const MOST_LISTENERS = 7;
/** The kernel's limit. */
const MOST_PATH_BYTES = 107;
const DEFAULT_MODE = '660';
const EXPECTED = 'expected a port, IP:port such as 0.0.0.0:3000 or "[::]:3000", or the path of a unix socket';

export function isNone(listen: Settings['listen']): boolean {
  return listen?.length === 1 && /^none$/i.test(String(listen[0]));
}

export function resolveListen({ listen }: Settings, user: Account | null, scope: Scope, report: Report): Listener[] {
  if (listen === undefined || isNone(listen)) return [];
  if (listen.length > MOST_LISTENERS) report(['listen'], `${listen.length} is over the limit of ${MOST_LISTENERS}`);
  const reportHere = (message: string): void => report(['listen'], message);
  return listen.slice(0, MOST_LISTENERS).flatMap((entry): Listener[] => {
    const address = addressOf(entry, scope.folder);
    if (address === null)
      reportHere(`${EXPECTED}${typeof entry === 'string' ? `, but found "${withInstanceVariable(entry)}"` : ''}`);
    if (address === null) return [];
    return [
      {
        address,
        file: isPath(address) ? fileOf(typeof entry === 'string' ? {} : entry, user, scope, reportHere) : null,
      },
    ];
  });
}

/** In the one spelling by which sockets are told apart. */
function addressOf(entry: Entry, folder: string): string | null {
  if (typeof entry !== 'string') return entry.path ? absolutePath(folder, entry.path) : null;
  const [, path] = /^(?:unix:(?:\/\/(?=\/))?|(?![a-z]+:\/\/)(?=.*\/|.*\.sock$))(.+)$/s.exec(entry) ?? [];
  // `3000/tcp` and `localhost:3000/` are no paths.
  if (path) return /^([^/]*:)?\d+\//.test(path) ? null : absolutePath(folder, path);
  const [, given = '', port] = /^(?:(\[.*\]|[^:]*):)?([\d\0]+)$/.exec(entry) ?? [];
  const host = /^(localhost)?$/i.test(given) ? '127.0.0.1' : given.replace(/^\[(.*)\]$/, '$1');
  if (port === undefined || !isIP(host) || host.includes('%')) return null;
  const { address } = new SocketAddress({ address: host, family: isIP(host) === 6 ? 'ipv6' : 'ipv4' });
  return formatAddress({ host: address, port: port.replace(/^0+(?=\d)/, '') });
}

function fileOf(
  { mode = DEFAULT_MODE, owner: ownerName, group }: Exclude<Entry, string>,
  user: Account | null,
  scope: Scope,
  report: (message: string) => void,
): Listener['file'] {
  const owner = ownerName === undefined ? user : scope.accountOf(ownerName);
  const gid = group === undefined ? owner?.gid : findGroupId(group);
  const ownUid = process.geteuid?.();
  if (owner === undefined) report(`there is no user "${ownerName}"`);
  else if (group !== undefined && gid === undefined) report(`there is no group "${group}"`);
  else if (ownUid !== 0 && owner && owner.uid !== ownUid) report(`only root can give a socket to "${owner.name}"`);
  else if (ownUid !== 0 && group !== undefined && !process.getgroups?.().includes(gid ?? -1))
    report(`only root or a member of "${group}" can give a socket to that group`);
  return { mode, uid: owner?.uid ?? null, gid: gid ?? null };
}

/** The first port. It is laid over env files, which several workers may share. */
export function portVariable(addresses: readonly string[], env: unknown): Environment {
  const first = addresses.find((address) => !isPath(address))?.replace(/.*:/, '');
  return first === undefined || Object.hasOwn(env ?? {}, 'PORT') ? {} : { PORT: first };
}

/** For `${PORT}` in the other keys of a worker, from its `listen` before that is validated. */
export function portVariableOf(listen: unknown, env: unknown, folder: string): Environment {
  const entries = [listen].flat().filter((entry) => typeof entry === 'string');
  return portVariable(
    entries.flatMap((entry) => addressOf(entry, folder) ?? []),
    env,
  );
}

/** Reports what `listen` contradicts in its own worker. */
export function checkListen(spec: Spec, report: Report): void {
  if (spec.listen.length === 0) return;
  if (spec.queue) report(['listen'], 'a queue consumer accepts no connections; make the server a worker of its own');
  if (spec.ready.kind === 'exit') report(['listen'], '"ready: exit" is for a worker that ends, not for a server');
  for (const instance of new Set([0, Math.max(0, mostInstances(spec) - 1)]))
    for (const address of spec.listen.map(({ address }) => forInstance(address, instance))) {
      if (isPath(address) && Buffer.byteLength(address) > MOST_PATH_BYTES)
        report(['listen'], `the path of a socket has at most ${MOST_PATH_BYTES} bytes, and ${address} has more`);
      if (!isPath(address) && !parseAddress(address))
        report(['listen'], outOfRange(address.replace(/.*:/, ''), instance));
    }
  const [, overwritten] = /\b(NODE_OPTIONS|PYTHONPATH)=(?!.*\$\{?\1)/.exec(spec.argv.join(' ')) ?? [];
  if (overwritten) report(['command'], `"listen" needs to add to ${overwritten}, so set it under "env"`);
  const places = addressesOf(spec, 0).map((address) => (isPath(address) ? address : `:${portOf(address)}`));
  for (const key of ['ready', 'health'] as const) {
    const check = spec[key];
    const words = check?.kind === 'command' ? check.argv.join(' ').replace(/\$\{?PORT\b\}?/g, spec.env.PORT ?? '') : '';
    const reached = words.match(/(?<=localhost|127\.0\.0\.1|\[::1\]):\d+|(?<![^\s='"])\/[^\s'"]+/g) ?? [];
    if (reached.some((place) => places.includes(place)))
      report(
        [key, 'command'],
        'any instance would answer this on a socket of "listen"; use "http" or "port", which reach the one that they judge',
      );
    if (check && 'external' in check && checkedListener(spec, check, 0) >= 0)
      report([key, 'external'], 'on a port of "listen" this would let another instance answer; remove it');
  }
}

export function outOfRange(port: string, instance: number): string {
  return `${instance > 0 ? `instance ${instance} would get port ${port}` : `${port} is no port`}; ports go from 1 to 65535`;
}

/** No two sockets of a config may get in each other's way. */
export function checkAddressesApart(
  specs: readonly Spec[],
  metrics: Config['metricsListen'] | undefined,
  report: (name: string, message: string) => void,
): void {
  const taken = new Map<string | number, { address: string; by: string }[]>();
  if (metrics) taken.set(metrics.port, [{ address: formatAddress(metrics), by: '"metrics_listen"' }]);
  for (const spec of specs) {
    if (new Set(spec.listen.map(({ address }) => address)).size < spec.listen.length)
      report(spec.name, 'an address is listed twice');
    for (const address of allAddressesOf(spec)) {
      const others = taken.get(portOf(address) ?? address) ?? [];
      const other = others.find((one) => overlap(one.address, address));
      if (other) report(spec.name, `${address} cannot be bound beside ${other.address} of ${other.by}`);
      else taken.set(portOf(address) ?? address, [...others, { address, by: spec.name }]);
    }
  }
}
