import { closeSync } from 'node:fs';
import { type ListenOptions, Server } from 'node:net';
import { resolve } from 'node:path';
import { parseAddress } from '../core/address.ts';
import { FIRST_LISTEN_FD, isPath } from '../core/listen.ts';
import { addressesAskedFor, admission, canServe, type ListenCall, parseListenCall } from '../core/listen-call.ts';
import { NOTICES, type ServerSettings, type SharedSocket } from '../core/server-settings.ts';
import type { Connections } from './connections.ts';
import { hasEnded, isInherited } from './inherited.ts';

/** Node's private side of a server. Its own `cluster` module hands over connections in the same way. */
interface Handle {
  onconnection?(status: number, client?: Handle): void;
  getsockname?(into: { address?: string }): number;
  close(): void;
  [method: string]: unknown;
}
type WithHandle = Server & { _handle: Handle | null; _pipeName?: string; _listen2(): void };

/** A server of the app, on one shared socket. */
interface Claim {
  readonly handle: Handle;
  readonly admits: ((local: string) => boolean) | null;
  /** It passes to a server that does ask for it. */
  readonly isUnasked: boolean;
}

const { listen } = Server.prototype;
/** Each `listen` sets the length of the queue that all instances share. The kernel caps this at its own limit. */
const BACKLOG = 65_535;
/** Code that only tests whether a port is free closes its server before this, and the descriptor stays usable. */
const OPEN_AFTER_MS = 10;
/** A unix socket that no server has asked for by then is one more way to the server on `PORT`. */
const UNASKED_AFTER_MS = 1000;

/** Gives the app's servers the connections of the sockets that the supervisor has bound. */
export class SharedPorts {
  /** Called whenever a server begins or ceases to listen. */
  onChange = (): void => {};
  private readonly claims = new Map<SharedSocket, Claim>();
  private readonly shared = new Map<SharedSocket, Server>();
  private readonly forChecks = new Map<SharedSocket, Server>();
  private isClosed = false;

  constructor(
    private readonly settings: ServerSettings,
    private readonly connections: Connections,
    private readonly notify: (notice: string) => void,
  ) {}

  get isServing(): boolean {
    return this.claims.size > 0;
  }

  /** In place of `server.listen(...args)`. False if that is about no shared socket. */
  serve(server: Server, args: readonly unknown[]): boolean {
    const { sockets, port } = this.settings;
    const call = parseListenCall(args, resolve);
    const asked = addressesAskedFor(
      call,
      sockets.map(({ address }) => address),
      port,
    );
    const wanted = sockets.filter(({ address }) => asked.includes(address));
    const free = wanted.filter(
      (socket) =>
        (this.claims.get(socket)?.isUnasked ?? true) && isInherited(socket) && canServe(socket.address, call.host),
    );
    if (wanted.length === 0 || server.listening) return false;
    const callback = args.at(-1);
    if (typeof callback === 'function') server.once('listening', callback as () => void);
    if (free.length === 0) {
      const [code, cause] = asked.some((address) => canServe(address, call.host))
        ? ['EADDRINUSE', 'is taken, or was closed by this process']
        : ['EADDRNOTAVAIL', `is not the ${call.host} that the app asks for`];
      const error = new Error(`listen ${code}: ${asked.join(', ')} from "listen" ${cause}`);
      process.nextTick(() => server.emit('error', Object.assign(error, { code })));
      return true;
    }

    const handle = this.standIn(server as WithHandle, free[0]?.address ?? '');
    (args[0] as ListenOptions).signal?.addEventListener('abort', () => server.close());
    for (const socket of free) this.claim(socket, handle, call);
    if (call.where === port && this.claims.size < sockets.length)
      setTimeout(() => server.listening && this.claimUnasked(handle, call), UNASKED_AFTER_MS).unref();
    this.connections.follow(server);
    this.onChange();
    return true;
  }

  /** New connections go to the other instances from now on. */
  close(): void {
    this.isClosed = true;
    for (const socket of this.settings.sockets) this.closeAcceptors(socket);
    this.notify(NOTICES.notAccepting);
  }

  /** Makes the server listen on a handle that is no socket, and that any number of sockets can feed. */
  private standIn(server: WithHandle, address: string): Handle {
    const { host = '', port } = parseAddress(address) ?? {};
    const name = { address: host, family: host.includes(':') ? 'IPv6' : 'IPv4', port };
    const handle: Handle = {
      listen: () => 0,
      ref: () => {},
      unref: () => {},
      close: () => this.release(handle),
      ...(!isPath(address) && { getsockname: (into) => Object.assign(into, name) && 0 }),
    };
    if (isPath(address)) server._pipeName = address;
    server._handle = handle;
    server._listen2();
    return handle;
  }

  private claim(socket: SharedSocket, handle: Handle, { host }: ListenCall, isUnasked = false): void {
    const admits = admission(socket.address, host);
    if (admits) console.error(`tsup-ervisor: the app asks for ${host}, so ${socket.address} serves no other address`);
    this.claims.set(socket, { handle, admits, isUnasked });
    setTimeout(() => this.open(), OPEN_AFTER_MS);
  }

  private claimUnasked(handle: Handle, call: ListenCall): void {
    for (const socket of this.settings.sockets)
      if (isPath(socket.address) && !this.claims.has(socket)) this.claim(socket, handle, call, true);
  }

  private release(handle: Handle): void {
    const own = [...this.claims].flatMap(([socket, claim]) => (claim.handle === handle ? socket : []));
    if (!this.isClosed && own.some((socket) => this.shared.has(socket))) this.notify(NOTICES.notAccepting);
    for (const socket of own) {
      this.claims.delete(socket);
      this.closeAcceptors(socket);
    }
    this.onChange();
  }

  /** Until the gate is open only checks reach the app, and requests go to the other instances. */
  private open(): void {
    if (this.isClosed || !this.isServing) return;
    const { gate, sockets } = this.settings;
    const [before, isAdmitted] = [this.shared.size, gate === null || hasEnded(gate)];
    for (const socket of this.claims.keys()) {
      const { fd, privateHost } = socket;
      const claimOf = (): Claim | undefined => this.claims.get(socket);
      if (privateHost !== null && !this.forChecks.has(socket))
        this.forChecks.set(socket, accept({ host: privateHost, port: 0 }, claimOf, false));
      if (isAdmitted && !this.shared.has(socket)) this.shared.set(socket, accept({ fd }, claimOf, true));
    }
    if (!isAdmitted) setTimeout(() => this.open(), OPEN_AFTER_MS);
    if (before < this.shared.size && this.shared.size === sockets.length) this.notify(NOTICES.accepting);
  }

  private closeAcceptors(socket: SharedSocket): void {
    const fd = FIRST_LISTEN_FD + this.settings.sockets.indexOf(socket);
    if (this.shared.has(socket) && isInherited({ ...socket, fd })) closeSync(fd);
    for (const acceptors of [this.shared, this.forChecks]) {
      acceptors.get(socket)?.close();
      acceptors.delete(socket);
    }
  }
}

function accept(where: ListenOptions | { fd: number }, claimOf: () => Claim | undefined, isFiltered: boolean): Server {
  const acceptor = new Server() as WithHandle;
  acceptor.once('listening', () => {
    (acceptor._handle as Handle).onconnection = (status, client) => {
      const local: { address?: string } = {};
      const claim = claimOf();
      const admits = isFiltered ? claim?.admits : null;
      if (admits) client?.getsockname?.(local);
      if (client && admits && !admits(local.address ?? '')) client.close();
      else claim?.handle.onconnection?.(status, client);
    };
  });
  return Reflect.apply(listen, acceptor, [{ ...where, backlog: BACKLOG, exclusive: true }]);
}
