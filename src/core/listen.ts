import { isLoopback, isWildcard, parseAddress, toHex } from './address.ts';
import { destinationOf } from './destination.ts';
import { forInstance, type Listener, mostInstances, type NetworkProbe, type Spec } from './spec.ts';

/** By systemd's convention, a process finds its sockets from this descriptor on. */
export const FIRST_LISTEN_FD = 3;

export function isPath(address: string): boolean {
  return address.startsWith('/');
}

export function portOf(address: string): number | null {
  return isPath(address) ? null : (parseAddress(address)?.port ?? null);
}

export function listenersOf({ listen }: Spec, instance: number): Listener[] {
  return listen.map((listener) => ({ ...listener, address: forInstance(listener.address, instance) }));
}

export function addressesOf({ listen }: Spec, instance: number): string[] {
  return listen.map(({ address }) => forInstance(address, instance));
}

/** Of all its instances. */
export function allAddressesOf(spec: Spec): Set<string> {
  const count = spec.listen.length === 0 ? 0 : mostInstances(spec);
  return new Set(Array.from({ length: count }, (_, instance) => addressesOf(spec, instance)).flat());
}

/** Whether the kernel would refuse to bind one beside the other. `[::]` takes IPv4 as well. */
export function overlap(one: string, other: string): boolean {
  if (isPath(one) || isPath(other) || portOf(one) !== portOf(other)) return one === other;
  const [a = '', b = ''] = [one, other].map((address) => toHex(parseAddress(address)?.host ?? ''));
  const covers = (any: string, host: string): boolean => !/[^0]/.test(any) && any.length >= host.length;
  return a === b || covers(a, b) || covers(b, a);
}

/**
 * Whether runs of the two cannot live side by side, as they would compete for a port. That is assumed of a program
 * without `listen`, which may bind the port itself.
 */
export function compete(from: Spec, to: Spec): boolean {
  if (from.listen === to.listen) return false;
  if ((from.listen.length === 0) !== (to.listen.length === 0)) return true;
  const [before, after] = [addressesOf(from, 0), addressesOf(to, 0)];
  return before.some((old) => after.some((address) => address !== old && overlap(address, old)));
}

/** Its instances stand in for each other, so whatever ends one, its successor does not wait for that. */
export function keepsServing({ listen, replace }: Spec): boolean {
  return listen.length > 0 && replace === 'start_first';
}

/** The place in `listen` of the socket that a check connects to, or -1. */
export function checkedListener(spec: Spec, probe: NetworkProbe, instance: number): number {
  const { host = null, port } = destinationOf(probe, instance) ?? {};
  const isLocal = host === null || isLoopback(host) || isWildcard(host);
  return addressesOf(spec, instance).findIndex(
    (address) => portOf(address) === port && (isLocal || parseAddress(address)?.host === host),
  );
}

export function networkProbesOf({ ready, health }: Spec): NetworkProbe[] {
  return [ready, health].flatMap((check) => (check?.kind === 'port' || check?.kind === 'http' ? check : []));
}

/**
 * A loopback address that belongs to one run alone. There it serves checks what it serves others on the shared socket,
 * where any instance might answer.
 */
export function privateHostOf(mark: number, position: number): string {
  const number = 2 ** 23 + (Math.floor(mark / 2) % 2 ** 20) * 8 + position;
  return [127, number >> 16, (number >> 8) & 255, number & 255].join('.');
}

export function isPrivateHost(host: string): boolean {
  return host.startsWith('127.') && Number(host.split('.')[1]) >= 128;
}

/** For a run that lives, and has bound `ownPorts` by itself. */
export function describeUnserved(address: string, ownPorts: readonly number[]): string {
  const instead = ownPorts.length > 0 ? `, and listens on port ${ownPorts.join(', ')} by itself` : '';
  return `it accepts no connection on ${address}${instead}. A Node app must listen on $PORT, and any other program accept on descriptor $LISTEN_FD`;
}

/** For a process that has ended before it was ready. */
export function explainBindFailure({ listen }: Spec, output: readonly string[]): string | null {
  if (listen.length === 0 || !output.some((line) => /EADDRINUSE|(address|connection|port)\b.* in use/i.test(line)))
    return null;
  return 'it binds a port itself, which the supervisor or another instance holds. Have it accept on descriptor $LISTEN_FD, and name in "listen" each port that it needs; or remove "listen". A Node app does that by itself, unless a script overwrites NODE_OPTIONS';
}
