import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { closeSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { type ListenOptions, Server, type Socket } from 'node:net';
import { resolve } from 'node:path';
import { parseAddress } from '../core/address.ts';
import { FIRST_LISTEN_FD, isPath } from '../core/listen.ts';
import { addressesAskedFor, admission, type ListenCall, parseListenCall } from '../core/listen-call.ts';
import { NOTICES, type ServerSettings, type SharedSocket } from '../core/server-settings.ts';
import type { Connections } from './connections.ts';
import { isInherited } from './inherited.ts';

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
  /** Keeps the process alive while it waits to be admitted, as a listening socket would. */
  private waiting: NodeJS.Timeout | undefined;
  private isAdmitted: boolean;
  private isClosed = false;

  constructor(
    private readonly settings: ServerSettings,
    private readonly connections: Connections,
    private readonly notify: (notice: string) => void,
  ) {
    this.isAdmitted = settings.opensAt === 'listen';
  }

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
    const free = wanted.filter((socket) => !this.claims.has(socket) && isInherited(socket));
    if (wanted.length === 0 || server.listening) return false;
    const callback = args.at(-1);
    if (typeof callback === 'function') server.once('listening', callback as () => void);
    if (free.length === 0) {
      const message = `listen EADDRINUSE: ${asked.join(', ')} from "listen" is taken, or was closed by this process`;
      process.nextTick(() => server.emit('error', Object.assign(new Error(message), { code: 'EADDRINUSE' })));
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

  /** Until what `ready` waits for has happened, only checks reach the app, and requests go to the other instances. */
  reach(moment: ServerSettings['opensAt']): void {
    this.isAdmitted ||= moment === this.settings.opensAt;
    this.open();
  }

  /** New connections go to the other instances from now on. */
  close(): void {
    this.isClosed = true;
    clearInterval(this.waiting);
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

  private claim(socket: SharedSocket, handle: Handle, { host }: ListenCall): void {
    const admits = admission(socket.address, host);
    if (admits) console.error(`tsup-ervisor: the app asks for ${host}, so ${socket.address} serves no other address`);
    this.claims.set(socket, { handle, admits });
    setTimeout(() => this.open(), OPEN_AFTER_MS);
  }

  private claimUnasked(handle: Handle, call: ListenCall): void {
    for (const socket of this.settings.sockets)
      if (isPath(socket.address) && !this.claims.has(socket)) this.claim(socket, handle, call);
  }

  private release(handle: Handle): void {
    const own = [...this.claims].flatMap(([socket, claim]) => (claim.handle === handle ? socket : []));
    for (const socket of own) {
      this.claims.delete(socket);
      this.closeAcceptors(socket);
    }
    if (!this.isServing) clearInterval(this.waiting);
    this.onChange();
  }

  private open(): void {
    if (this.isClosed) return;
    const before = this.shared.size;
    for (const [socket, claim] of this.claims) {
      const { fd, privateHost } = socket;
      if (privateHost !== null && !this.forChecks.has(socket)) {
        this.forChecks.set(socket, accept({ host: privateHost, port: 0 }, { ...claim, admits: null }));
        if (!this.isAdmitted) this.awaitPassedCheck(privateHost);
      }
      if (this.isAdmitted && !this.shared.has(socket)) this.shared.set(socket, accept({ fd }, claim));
    }
    clearInterval(this.waiting);
    if (!this.isAdmitted && this.isServing) this.waiting = setInterval(() => {}, 2 ** 30);
    if (before < this.shared.size && this.shared.size === this.settings.sockets.length) this.notify(NOTICES.accepting);
  }

  private awaitPassedCheck(privateHost: string): void {
    const onAnswer = (message: unknown): void => {
      const { response, socket } = message as { response: ServerResponse; socket: Socket };
      if (socket.localAddress !== privateHost || response.statusCode >= 400) return;
      unsubscribe('http.server.response.finish', onAnswer);
      this.reach('check');
    };
    subscribe('http.server.response.finish', onAnswer);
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

function accept(where: ListenOptions | { fd: number }, { handle, admits }: Claim): Server {
  const acceptor = new Server() as WithHandle;
  acceptor.once('listening', () => {
    (acceptor._handle as Handle).onconnection = (status, client) => {
      const local: { address?: string } = {};
      if (admits) client?.getsockname?.(local);
      if (client && admits && !admits(local.address ?? '')) client.close();
      else handle.onconnection?.(status, client);
    };
  });
  return Reflect.apply(listen, acceptor, [{ ...where, backlog: BACKLOG, exclusive: true }]);
}
