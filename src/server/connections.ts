import { subscribe } from 'node:diagnostics_channel';
import type { ServerResponse } from 'node:http';
import type { ServerHttp2Session } from 'node:http2';
import type { Server, Socket } from 'node:net';
import { takeTurns } from './take-turns.ts';

/** With the private fields that tell what Node's HTTP server is doing with it. */
type Connection = Socket & { parser?: unknown; _httpMessage?: ServerResponse | null; _parent?: Socket };

/** A client that is using its connection sends the next request within this time. */
const IDLE_MS = 1000;
/** One that has sent no request yet would not try again on another. */
const FIRST_REQUEST_MS = 5000;

/** The open connections of the app's servers, and how to end them without failing a request. */
export class Connections {
  private readonly open = new Set<Connection>();
  private readonly sessions = new Set<ServerHttp2Session>();
  private readonly handshaking = new WeakSet<Socket>();
  private readonly quiet = new WeakMap<Socket, { bytes: number; since: number }>();
  private readonly followed = new WeakSet<Server>();

  get count(): number {
    return this.open.size;
  }

  follow(server: Server): void {
    if (this.followed.has(server)) return;
    this.followed.add(server);
    const { open, sessions, handshaking } = this;
    function forget(this: Socket): void {
      open.delete(this);
    }
    const isTls = 'setSecureContext' in server;
    server.prependListener('connection', (socket) => {
      open.add(socket.on('close', forget));
      if (isTls) handshaking.add(socket);
      takeTurns(open.size);
    });
    server.prependListener('secureConnection', (socket: Connection) => {
      if (socket._parent && open.delete(socket._parent)) open.add(socket.on('close', forget));
    });
    server.on('session', (session: ServerHttp2Session) => {
      sessions.add(session.on('close', () => sessions.delete(session)));
    });
  }

  /** Each answer from now on tells its client to use a new connection. `http.Server#close` would drop the idle ones unasked. */
  beginDrain(): void {
    subscribe('http.server.request.start', (message) => {
      (message as { response: ServerResponse }).response.shouldKeepAlive = false;
    });
    for (const { _httpMessage: response } of this.open)
      if (response && !response.headersSent) response.shouldKeepAlive = false;
  }

  /** Closes those that have stayed idle, but waits no longer than `mostMs`. True while a request is open or may yet come. */
  expectsRequests(now: number, mostMs: number): boolean {
    for (const session of this.sessions) session.close();
    let expects = this.sessions.size > 0;
    for (const socket of this.open) {
      const response = socket._httpMessage;
      // A WebSocket has no parser, and neither has a protocol other than HTTP.
      if (response ? isEventStream(response) : !socket.parser && !this.handshaking.has(socket)) continue;
      expects = true;
      const bytes = socket.bytesRead + socket.bytesWritten;
      const last = this.quiet.get(socket);
      if (response || last?.bytes !== bytes) this.quiet.set(socket, { bytes, since: now });
      else if (now - last.since >= Math.min(mostMs, socket.bytesWritten ? IDLE_MS : FIRST_REQUEST_MS)) socket.destroy();
    }
    return expects;
  }
}

/** Headers that were given to `writeHead` are kept only as text. */
function isEventStream(response: ServerResponse & { _header?: string | null }): boolean {
  return /^content-type: *text\/event-stream/im.test(response._header ?? '');
}
