import { isIp, isLoopback, isWildcard, parseAddress, toHex } from './address.ts';
import { FIRST_LISTEN_FD, portOf } from './listen.ts';

/** What a Node server has asked to listen on. */
export interface ListenCall {
  /** A port or an absolute path. */
  readonly where: string;
  readonly host: string | null;
  readonly fd: number | null;
}

/** Reads the arguments of `net.Server#listen`. */
export function parseListenCall([first, second]: readonly unknown[], resolve: (path: string) => string): ListenCall {
  const isOptions = typeof first === 'object' && first !== null;
  const { port, path, host, fd }: Record<string, unknown> = isOptions ? { ...first } : { port: first, host: second };
  const where = port ?? path ?? 0;
  return {
    where: typeof where === 'string' && Number.isNaN(Number(where)) ? resolve(where) : String(Number(where)),
    host: typeof host === 'string' && host !== '' ? host : null,
    fd: typeof fd === 'number' ? fd : null,
  };
}

/** The shared addresses that a call means. `PORT` stands for the first, unless it is itself the port of another. */
export function addressesAskedFor(call: ListenCall, addresses: readonly string[], portVariable: string): string[] {
  if (call.fd !== null) return addresses.filter((_, position) => FIRST_LISTEN_FD + position === call.fd);
  const whereOf = (address: string): string => String(portOf(address) ?? address);
  const on = (where: string): string[] => addresses.filter((address) => whereOf(address) === where);
  const isAlias = on(call.where).length === 0 && call.where === portVariable;
  const onPort = on(isAlias ? whereOf(addresses[0] ?? '') : call.where);
  const exact = onPort.filter((address) => parseAddress(address)?.host === call.host);
  return exact.length > 0 ? exact : onPort;
}

/**
 * Which connections to a shared address an app may get, by the local address that they came to: none that its own
 * socket would not have had. Null stands for all.
 */
export function admission(address: string, host: string | null): ((local: string) => boolean) | null {
  const bound = parseAddress(address)?.host;
  if (host === null || bound === undefined || isLoopback(bound)) return null;
  if (isLoopback(host)) return isLoopback;
  const isOneAddress = isIp(host) && !isWildcard(host);
  return isOneAddress && toHex(host) !== toHex(bound) ? (local) => toHex(local) === toHex(host) : null;
}

/** False if no connection to the address could be admitted. */
export function canServe(address: string, host: string | null): boolean {
  const bound = parseAddress(address)?.host;
  return bound === undefined || isWildcard(bound) || (admission(address, host)?.(bound) ?? true);
}
