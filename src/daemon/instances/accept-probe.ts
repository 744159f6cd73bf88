import { connect, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { fromHex, parseAddress, toHex } from '../../core/address.ts';
import { addressesOf, describeUnserved, isPath, isPrivateHost, portOf } from '../../core/listen.ts';
import type { Spec } from '../../core/spec.ts';
import { monotonicMs } from '../../os/clock.ts';
import { acceptedSocket, listenersOn, unixSocketsAt } from '../../os/sockets.ts';
import type { NotifySocket } from '../ports/notify-socket.ts';
import type { Port } from '../ports/port.ts';
import type { RunSockets } from './run-sockets.ts';

/** Several at once, as the instance that is quickest to accept would get a single one every time. */
const CONNECTIONS = 4;
/** A connection keeps a server such as gunicorn's from all others, so each is looked at early and closed once it is accepted. */
const PAUSES_MS = [2, 5, 20, 100, 400];
/** On a unix socket the kernel does not tell which of them was accepted. */
const UNIX_PAUSES_MS = [2, 10];

/** A run, as far as its shared sockets go. */
export interface Server {
  readonly spec: Spec;
  readonly index: number;
  readonly sockets: RunSockets;
  readonly notices: NotifySocket | null;
  failed(cause: string): void;
}

/** Node, gunicorn and uvicorn say when they accept. Only a program that has not by then is sent connections. */
const SILENCE_MS = 1000;
const RETRY_MS = 100;
const WATCH_EVERY_MS = 1000;
const CONFIRM_MS = 3000;

/** Resolves once the run accepts connections on each of its shared sockets, or `isEnough`, or it is called off. */
export async function awaitAccepting(server: Server, signal: AbortSignal, isEnough: () => boolean): Promise<void> {
  const { spec, index, sockets, notices } = server;
  const began = monotonicMs();
  let wake = (): void => {};
  const onNotice = (): void => wake();
  notices?.listeners.add(onNotice);
  for (const address of addressesOf(spec, index)) {
    while (!signal.aborted && !notices?.isAccepting && !isEnough()) {
      const isSilent = monotonicMs() - began >= SILENCE_MS;
      // Said before the probe, as the time may run out during it.
      server.failed(describeUnserved(address, isSilent ? otherPortsOf(server) : []));
      if (isSilent && (await isAccepting(address, sockets))) break;
      await new Promise<void>((resolve) => {
        wake = resolve;
        setTimeout(resolve, notices?.isAccepting ? 0 : RETRY_MS);
      });
    }
  }
  notices?.listeners.delete(onNotice);
}

/** For a run that is ready, with or without a `health` check: fails it once connections no longer reach it. */
export async function watchServing(server: Server, ports: readonly Port[], signal: AbortSignal): Promise<void> {
  const { notices, sockets } = server;
  while (await sleep(WATCH_EVERY_MS, true, { signal }).catch(() => false)) {
    const leftAt = notices?.leftAt ?? null;
    const hasLeft = leftAt !== null && monotonicMs() - leftAt >= WATCH_EVERY_MS;
    for (const port of ports) {
      if (!port.isReachable) return server.failed(`its socket ${port.address} is gone`);
      // It may have been only one of its processes.
      const trouble = hasLeft ? await probeAccepting(port.address, sockets, CONFIRM_MS, signal) : null;
      if (trouble !== null && !signal.aborted) return server.failed(`it has closed its server on ${port.address}`);
    }
    if (hasLeft && notices && !signal.aborted) notices.leftAt = null;
  }
}

/** A `port` check on a shared socket. Resolves to why it failed, or null. */
export async function probeAccepting(
  address: string,
  run: RunSockets,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<string | null> {
  for (const end = monotonicMs() + timeoutMs; monotonicMs() < end && !signal.aborted; await sleep(RETRY_MS))
    if (await isAccepting(address, run)) return null;
  return `it accepts no connection on ${address}`;
}

function otherPortsOf({ spec, index, sockets }: Server): number[] {
  const shared = addressesOf(spec, index).map(portOf);
  const others = listenersOn(0).filter(
    ({ address, port }) => !shared.includes(port) && !isPrivateHost(fromHex(address)),
  );
  return [...new Set(sockets.own(others).map(({ port }) => port))];
}

/** Connects to a shared socket, sends nothing, and tells whether the run was among those that accepted. */
async function isAccepting(address: string, run: RunSockets): Promise<boolean> {
  const { host = '', port = 0 } = parseAddress(address) ?? {};
  const target = isPath(address)
    ? { path: address }
    : { host: host.replace(/^::$/, '::1').replace(/^0\.0\.0\.0$/, '127.0.0.1'), port };
  let isClosedAtOnce = false;
  const probes = Array.from({ length: CONNECTIONS }, () =>
    connect(target)
      .on('error', () => {})
      .on('end', function (this: Socket) {
        isClosedAtOnce ||= this.bytesRead > 0;
      })
      .resume(),
  );
  const isOwn = (probe: Socket): boolean => {
    const server = { address: toHex(probe.remoteAddress ?? ''), port };
    const accepted = acceptedSocket(server, { address: toHex(probe.localAddress ?? ''), port: probe.localPort ?? 0 });
    const isOfRun = accepted !== undefined && run.own([accepted]).length > 0;
    if (accepted) probe.destroy();
    return isOfRun;
  };
  try {
    for (const pauseMs of isPath(address) ? UNIX_PAUSES_MS : PAUSES_MS) {
      await sleep(pauseMs);
      // A server that answers unasked and hangs up leaves nothing to tell the instances apart by.
      if (isClosedAtOnce) return true;
      if (isPath(address) && run.own(unixSocketsAt(address).filter(({ isListening }) => !isListening)).length > 0)
        return true;
      if (!isPath(address) && probes.some((probe) => probe.readyState === 'open' && isOwn(probe))) return true;
      if (probes.every(({ destroyed }) => destroyed)) break;
    }
    return false;
  } finally {
    for (const probe of probes) probe.destroy();
  }
}
