import type { Readable } from 'node:stream';

/** `node:readline` does the same, but loading it slows the watchdog's no-op. */
export function onLines(stream: Readable, listener: (line: string) => void): void {
  let unfinished = '';
  stream.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = chunk.split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? '';
    for (const line of lines) listener(line);
  });
}

/** A socket path over 108 bytes is silently cut, so the socket is reached through its open folder. */
export function shortSocketPath(folderFd: number, socketPath: string): string {
  return `/proc/self/fd/${folderFd}${socketPath.slice(socketPath.lastIndexOf('/'))}`;
}

/** Node has no public way to ask. Null once it is closed. */
export function descriptorOf(socket: object): number | null {
  return (socket as { _handle?: { fd: number } | null })._handle?.fd ?? null;
}
