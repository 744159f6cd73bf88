/** `8080`, `host:8080` or `[::1]:8080`. Without a host it is loopback. */
export function parseAddress(address: string): { host: string; port: number } | undefined {
  const [, ipv6, plain, port] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(address) ?? [];
  if (!(Number(port) >= 1 && Number(port) <= 65_535)) return undefined;
  return { host: ipv6 ?? (plain || '127.0.0.1'), port: Number(port) };
}

const IPV4_IN_IPV6 = '00000000000000000000ffff';

/** An IP address as the kernel's tables have it. */
export function toHex(ip: string): string {
  const ipv4 = /(\d+)\.(\d+)\.(\d+)\.(\d+)$/.exec(ip)?.slice(1);
  if (ipv4) return ipv4.map((byte) => Number(byte).toString(16).padStart(2, '0')).join('');
  const groups = (part: string): string => part.replace(/(\w+):?/g, (_, group: string) => group.padStart(4, '0'));
  const [head = '', tail = ''] = ip.replace(/%.*/, '').split('::').map(groups);
  return head.padEnd(32 - tail.length, '0') + tail;
}

export function fromHex(hex: string): string {
  return hex.length === 8
    ? (hex.match(/../g) ?? []).map((byte) => Number(`0x${byte}`)).join('.')
    : (hex.match(/.{4}/g) ?? []).join(':');
}

/** Those of a port's listeners that the kernel gives a connection to `address` to: the most specific. All in hex. */
export function receiversOf<Listener extends { readonly address: string }>(
  listeners: readonly Listener[],
  address: string,
): Listener[] {
  const [anyIpv4, anyIpv6] = ['0'.repeat(8), '0'.repeat(32)];
  const ranks =
    address.length === 8
      ? [address, IPV4_IN_IPV6 + address, anyIpv4, IPV4_IN_IPV6 + anyIpv4, anyIpv6]
      : [address, anyIpv6];
  const best = ranks.find((rank) => listeners.some((listener) => listener.address === rank));
  return listeners.filter((listener) => listener.address === best);
}

/** As a URL spells it. */
export function bracketed(host: string): string {
  return host.includes(':') ? `[${host}]` : host;
}

export function formatAddress({ host, port }: { host: string; port: number | string }): string {
  return `${bracketed(host)}:${port}`;
}

export function isIp(host: string): boolean {
  return /:|^[\d.]+$/.test(host);
}

export function isLocalhost(host: string): boolean {
  return /(^|\.)localhost$/i.test(host);
}

export function isLoopback(host: string): boolean {
  return isLocalhost(host) || (isIp(host) && /^(7f.{6}|0{31}1)$/.test(toHex(host)));
}

/** `0.0.0.0` or `::`, which stand for every address of the host. */
export function isWildcard(host: string): boolean {
  return /^[0.:]+$/.test(host);
}
