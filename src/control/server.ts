import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer, Socket } from 'node:net';
import { finished } from 'node:stream/promises';
import { version } from '../../package.json';
import { EXIT, exitCodeOf, Failure, messageOf } from '../core/failure.ts';
import { descriptorOf, onLines, shortSocketPath } from './lines.ts';
import { type Message, OTHER_VERSION, PROTOCOL, type Progress, type Results, TIMELESS_COMMANDS } from './protocol.ts';
import { type CommandName, InvalidRequest, parseEnvelope, parseRequest, type RequestOf } from './requests.ts';

/** A caller that goes away aborts nothing. */
export interface Caller {
  readonly pid: number | null;
  tell(progress: Progress): void;
  /** What was told and is not yet read. */
  backlogBytes(): number;
  /** Null once it has gone. */
  descriptor(): number | null;
}

export type Handlers = {
  readonly [Name in Exclude<CommandName, 'subscribe'>]: (
    request: RequestOf<Name>,
    caller: Caller,
  ) => Results[Name] | Promise<Results[Name]>;
};

/** However much happens, a subscriber hears of it at most this often. */
const ANNOUNCE_EVERY_MS = 50;

export class ControlServer {
  private readonly sockets = new Set<Socket>();
  private readonly subscribers = new Set<Socket>();
  private announcement: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(
    private readonly handlers: Handlers,
    private readonly onHangUp: () => void,
  ) {}

  /** Those that wait for an answer. */
  get callers(): number {
    return this.sockets.size - this.subscribers.size;
  }

  get hasSentAll(): boolean {
    return [...this.sockets].every((socket) => socket.writableLength === 0 || this.subscribers.has(socket));
  }

  /** For a connection that the program before this one had accepted. */
  resume(fd: number, serve: (caller: Caller) => unknown): void {
    const socket = new Socket({ fd, readable: true, writable: true });
    this.accept(socket);
    void reply(socket, () => serve(callerAt(socket, null)));
  }

  announceChange(): void {
    if (this.subscribers.size === 0) return;
    this.announcement ??= setTimeout(() => {
      this.announcement = undefined;
      // One that has not read the last notice needs no second.
      for (const socket of this.subscribers) if (socket.writableLength === 0) send(socket, { changed: true });
    }, ANNOUNCE_EVERY_MS);
  }

  /** Only the holder of the lock may call this: it replaces the socket. */
  async listen(folderFd: number, socketPath: string): Promise<void> {
    rmSync(socketPath, { force: true });
    const server = createServer((socket) => this.accept(socket)).listen(shortSocketPath(folderFd, socketPath));
    await once(server, 'listening');
  }

  /** A request after this gets no answer, and its caller turns to the next supervisor. */
  close(): void {
    this.isClosed = true;
  }

  /** Resolves when the replies given so far have left. */
  async flush(): Promise<void> {
    await Promise.allSettled(
      [...this.sockets]
        .filter((socket) => socket.writableLength > 0 && !this.subscribers.has(socket))
        .map((socket) => finished(socket, { readable: false })),
    );
  }

  private accept(socket: Socket): void {
    this.sockets.add(socket);
    socket
      .on('error', () => socket.destroy())
      .on('close', () => {
        this.sockets.delete(socket);
        this.subscribers.delete(socket);
        this.onHangUp();
      });
    onLines(socket, (line) => void (this.isClosed ? socket.destroy() : this.answer(socket, line)));
  }

  private answer(socket: Socket, line: string): Promise<void> {
    return reply(socket, () => {
      const { protocol, command, request, pid = null } = parseEnvelope(line);
      const isKnown = command === 'subscribe' || Object.hasOwn(this.handlers, command);
      if (!isKnown || (protocol !== PROTOCOL && !TIMELESS_COMMANDS.includes(command))) throw new Failure(OTHER_VERSION);
      if (command === 'subscribe') {
        this.subscribers.add(socket);
        send(socket, { changed: true });
        return new Promise(() => {});
      }
      const name = command as keyof Handlers;
      return this.handlers[name](parseRequest(name, request) as never, callerAt(socket, pid));
    });
  }
}

function callerAt(socket: Socket, pid: number | null): Caller {
  return {
    pid,
    tell: (progress) => send(socket, progress),
    backlogBytes: () => socket.writableLength,
    descriptor: () => descriptorOf(socket),
  };
}

async function reply(socket: Socket, work: () => unknown): Promise<void> {
  try {
    send(socket, { result: await work() });
  } catch (error) {
    const isInvalid = error instanceof InvalidRequest || error instanceof SyntaxError;
    const message =
      error instanceof InvalidRequest && error.path.endsWith('.version') ? OTHER_VERSION : messageOf(error);
    send(socket, {
      error: message,
      exitCode: isInvalid ? EXIT.usage : exitCodeOf(error),
      ...(message === OTHER_VERSION && { version }),
    });
  }
  socket.end();
}

function send(socket: Socket, message: Message): void {
  if (socket.writable) socket.write(`${JSON.stringify(message)}\n`);
}
