import { checkedListener, networkProbesOf } from './listen.ts';
import type { Spec } from './spec.ts';

/** The code that is preloaded in Node and Python servers gets its settings as JSON in this variable. */
export const SERVER_VARIABLE = 'TSUP_ERVISOR_SERVER';

/** What a run says on its notify socket. The first is systemd's. */
export const NOTICES = { ready: 'READY=1', accepting: 'X_ACCEPTING=1', notAccepting: 'X_ACCEPTING=0' } as const;

/** A program in between may have closed the descriptor, and the inode tells whether it is still the same. */
export interface Inherited {
  readonly fd: number;
  readonly inode: number;
}

export interface SharedSocket extends Inherited {
  readonly address: string;
  /** Where to serve checks, on any free port. Null if no check asks for this socket. */
  readonly privateHost: string | null;
}

export interface ServerSettings extends Omit<ServerPolicy, 'checked' | 'isGated'> {
  readonly sockets: readonly SharedSocket[];
  /** Connected to `NOTIFY_SOCKET`, since Node cannot open a datagram socket of that kind. */
  readonly notify: Inherited;
  /** A pipe that ends when the run may take requests. */
  readonly gate: Inherited | null;
  /** The value of `PORT`, which stands for the first socket. */
  readonly port: string;
}

export interface ServerPolicy {
  readonly stopSignal: string;
  readonly stopTimeoutMs: number | null;
  /** A Node server takes no request from the shared sockets until its `ready` has passed, as that needs none. */
  readonly isGated: boolean;
  /** The places in `listen` that checks connect to. */
  readonly checked: readonly number[];
}

/** All of a spec that a server is told at its spawn. Null if it is told nothing. */
export function serverPolicyOf(spec: Spec): ServerPolicy | null {
  const { listen, ready, stopSignal, stopTimeoutMs } = spec;
  if (listen.length === 0 && ready.kind !== 'notify') return null;
  const isAsked = ready.kind === 'http' && checkedListener(spec, ready, 0) >= 0;
  return {
    stopSignal,
    stopTimeoutMs: listen.length === 0 ? null : stopTimeoutMs,
    isGated: isAsked || (ready.kind === 'notify' && listen.length > 0),
    checked: [...new Set(networkProbesOf(spec).map((probe) => checkedListener(spec, probe, 0)))].filter(
      (at) => at >= 0,
    ),
  };
}
