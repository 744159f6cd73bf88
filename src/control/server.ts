import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { finished } from 'node:stream/promises';
import { EXIT, exitCodeOf, Failure, messageOf } from '../core/failure.ts';
import { onLines, shortSocketPath } from './lines.ts';
import { type Message, PROTOCOL, type Progress, type Results, TIMELESS_COMMANDS } from './protocol.ts';
import { type CommandName, InvalidRequest, parseEnvelope, parseRequest, type RequestOf } from './requests.ts';

/** A caller that goes away aborts nothing. */
export interface Caller {
  readonly pid: number | null;
  tell(progress: Progress): void;
  /** What was told and is not yet read. */
  backlogBytes(): number;
}

export type Handlers = {
  readonly [Name in Exclude<CommandName, 'subscribe'>]: (
    request: RequestOf<Name>,
    caller: Caller,
  ) => Results[Name] | Promise<Results[Name]>;
};

const OTHER_VERSION =
  'the running supervisor is of another version. "tsup-ervisor restart --supervisor" moves to this one, and leaves the workers running.';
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

  private async answer(socket: Socket, line: string): Promise<void> {
    try {
      const { protocol, command, request, pid = null } = parseEnvelope(line);
      const isKnown = command === 'subscribe' || Object.hasOwn(this.handlers, command);
      if (!isKnown || (protocol !== PROTOCOL && !TIMELESS_COMMANDS.includes(command))) throw new Failure(OTHER_VERSION);
      if (command === 'subscribe') {
        this.subscribers.add(socket);
        send(socket, { changed: true });
        return;
      }
      const name = command as keyof Handlers;
      const caller: Caller = {
        pid,
        tell: (progress) => send(socket, progress),
        backlogBytes: () => (socket.writable ? socket.writableLength : 0),
      };
      send(socket, { result: await this.handlers[name](parseRequest(name, request) as never, caller) });
    } catch (error) {
      const isInvalid = error instanceof InvalidRequest || error instanceof SyntaxError;
      const message =
        error instanceof InvalidRequest && error.path.endsWith('.version') ? OTHER_VERSION : messageOf(error);
      send(socket, { error: message, exitCode: isInvalid ? EXIT.usage : exitCodeOf(error) });
    }
    socket.end();
  }
}

function send(socket: Socket, message: Message): void {
  if (socket.writable) socket.write(`${JSON.stringify(message)}\n`);
}
