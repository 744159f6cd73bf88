import { isLoopback } from '../core/address.ts';
import { destinationOf } from '../core/destination.ts';
import { forInstance, INSTANCE_MARK, mostInstances, type Spec } from '../core/spec.ts';
import { outOfRange } from './listen.ts';
import type { Report } from './problems.ts';

export interface PortHints {
  /** Its own `env` has `PORT`. One that comes from an env file or `defaults` says nothing about this worker. */
  readonly setsPort: boolean;
  /** It has `listen: none`. */
  readonly needsNoSharedPort: boolean;
}

/** Reports the ports that a worker's instances cannot all bind for themselves, as far as its config shows them. */
export function checkOwnPorts(spec: Spec, hints: PortHints | undefined, report: Report): void {
  const { setsPort, needsNoSharedPort } = hints ?? {};
  const last = Math.max(0, mostInstances(spec) - 1);
  const { PORT = '' } = spec.env;
  const ports = new Map<string, string>(setsPort || PORT.includes(INSTANCE_MARK) ? [['env', PORT]] : []);
  for (const key of ['ready', 'health'] as const) {
    const check = spec[key];
    if (check?.kind !== 'port' && check?.kind !== 'http') continue;
    const [, port] = /(?:^|:)([\d\0]+)(?:$|[/?#])/.exec(check.kind === 'port' ? check.address : check.url) ?? [];
    const host = destinationOf(check, 0)?.host ?? null;
    const isOwn = !check.external && (host === null || isLoopback(host));
    if (port && (isOwn || port.includes(INSTANCE_MARK))) ports.set(key, port);
  }
  for (const [key, port] of ports) {
    const highest = forInstance(port, last);
    if (port !== highest && Number(highest) > 65_535) report([key], outOfRange(highest, last));
    else if (port === highest && Number(port) > 0 && last > 0 && spec.listen.length === 0 && !needsNoSharedPort)
      report(
        [key],
        `${last + 1} instances cannot all bind port ${port}. Add "listen: ${port}" to share it, or "listen: none" if they do not bind it or use SO_REUSEPORT.`,
      );
  }
}
