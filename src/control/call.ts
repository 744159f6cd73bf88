import { closeSync, openSync } from 'node:fs';
import { connect } from 'node:net';
import { dirname } from 'node:path';
import { codeOf, EXIT, Failure } from '../core/failure.ts';
import { onLines, shortSocketPath } from './lines.ts';
import { describeOlderCopy } from './older-copy.ts';
import { type Message, PROTOCOL, type Progress, type Results } from './protocol.ts';
import type { CommandName, RequestOf } from './requests.ts';

/** `absent`: nothing listens. `lost`: it died on the way. `silent`: it did not answer in time. */
export class NoAnswer extends Failure {
  constructor(readonly kind: 'absent' | 'lost' | 'silent') {
    super(NO_ANSWER[kind], kind === 'absent' ? EXIT.notRunning : EXIT.failed);
  }
}

const NO_ANSWER = {
  absent: 'the supervisor is not running. Start it with "tsup-ervisor start -d".',
  lost: 'the supervisor ended before it had answered. See "tsup-ervisor status".',
  silent: 'the supervisor does not answer. "tsup-ervisor watchdog" replaces it, and leaves the workers running.',
} as const;

export function noAnswerOf(error: unknown): NoAnswer['kind'] | undefined {
  return (error as Partial<NoAnswer> | null)?.kind;
}

export interface CallOptions {
  readonly onProgress?: (progress: Progress) => void;
  /** For the first word. A command that takes long reports its progress meanwhile. */
  readonly patienceMs?: number;
}

export function call<Name extends CommandName>(
  socketPath: string,
  command: Name,
  request: RequestOf<Name>,
  { onProgress, patienceMs = 15_000 }: CallOptions = {},
): Promise<Results[Name]> {
  return new Promise((resolve, reject) => {
    const fail = (error: unknown): void => {
      const code = codeOf(error) ?? '';
      if (code === 'EACCES')
        reject(new Failure(`${dirname(socketPath)} belongs to another user; run this as that user`));
      else
        reject(
          new NoAnswer(/^(ENOENT|ENOTDIR|ECONNREFUSED)$/.test(code) ? 'absent' : code === 'EAGAIN' ? 'silent' : 'lost'),
        );
    };
    let folder: number;
    try {
      folder = openSync(dirname(socketPath), 'r');
    } catch (error) {
      fail(error);
      return;
    }
    const socket = connect({ path: shortSocketPath(folder, socketPath) });
    const timer = setTimeout(() => {
      reject(new NoAnswer('silent'));
      socket.destroy();
    }, patienceMs);
    socket.write(`${JSON.stringify({ protocol: PROTOCOL, command, request, pid: process.pid })}\n`);
    socket.on('error', fail).on('close', () => {
      clearTimeout(timer);
      closeSync(folder);
      reject(new NoAnswer('lost'));
    });
    onLines(socket, (line) => {
      clearTimeout(timer);
      const message: Message = JSON.parse(line);
      if ('result' in message) resolve(message.result as Results[Name]);
      else if ('error' in message)
        reject(new Failure(describeOlderCopy(message.version) ?? message.error, message.exitCode));
      else onProgress?.(message);
    });
  });
}
