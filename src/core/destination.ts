import { parseAddress } from './address.ts';
import { forInstance, type NetworkProbe } from './spec.ts';

/** Where a `port` or `http` check connects to. */
export interface Destination {
  /** Null for a bare port. */
  readonly host: string | null;
  readonly port: number;
  readonly url: URL | null;
}

/** Null where the number of the instance makes it invalid. */
export function destinationOf(probe: NetworkProbe, instance: number): Destination | null {
  if (probe.kind === 'port') {
    const address = forInstance(probe.address, instance);
    const parsed = parseAddress(address);
    return parsed ? { host: /^:?\d+$/.test(address) ? null : parsed.host, port: parsed.port, url: null } : null;
  }
  const text = forInstance(probe.url, instance);
  if (!URL.canParse(text)) return null;
  const url = new URL(text);
  const port = Number(url.port || (url.protocol === 'https:' ? 443 : 80));
  return { host: url.hostname.replace(/^\[|\]$/g, ''), port, url };
}
