import { existsSync, fstatSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { addressesOf, FIRST_LISTEN_FD, privateHostOf } from '../../core/listen.ts';
import { type Inherited, SERVER_VARIABLE, type ServerPolicy, type ServerSettings } from '../../core/server-settings.ts';
import type { Spec } from '../../core/spec.ts';
import { connectDatagrams } from '../../os/datagrams.ts';
import { close, fcntl } from '../../os/libc.ts';
import { must } from '../../os/listeners.ts';
import { type NotifySocket, notifyName } from './notify-socket.ts';

const F_DUPFD = 0;
/** Node closes its low descriptors when it starts a program, so descriptor 3 does not get through `npm start`. */
const LOWEST_COPY_FD = 200;

export interface Command {
  readonly argv: readonly string[];
  readonly env: Record<string, string>;
}

export interface Loan {
  readonly spec: Spec;
  readonly policy: ServerPolicy;
  readonly index: number;
  readonly mark: number;
  readonly sockets: readonly number[];
  readonly notices: NotifySocket;
  readonly programDir: string;
}

/** Gives `spawn` the command with all that tells a program of its sockets. It must pass those as descriptors 3 and up. */
export function lendSockets<Result>(loan: Loan, command: Command, spawn: (command: Command) => Result): Result {
  const { spec, policy, index, mark, sockets, notices, programDir } = loan;
  const lent: number[] = [];
  // Unlike the original, a duplicate stays open across exec.
  const lend = (fd: number): Inherited => {
    lent.push(must(fcntl(fd, F_DUPFD, LOWEST_COPY_FD)));
    return { fd: lent.at(-1) ?? -1, inode: fstatSync(fd).ino };
  };
  try {
    const sender = connectDatagrams(notifyName(mark));
    lent.push(sender);
    const { checked, isGated, ...told } = policy;
    const gate = isGated ? notices.closeGate() : null;
    if (gate !== null) lent.push(gate);
    const settings: ServerSettings = {
      ...told,
      port: command.env.PORT ?? '',
      notify: lend(sender),
      gate: gate === null ? null : lend(gate),
      sockets: addressesOf(spec, index).map((address, position) => ({
        address,
        ...lend(sockets[position] ?? -1),
        privateHost: checked.includes(position) ? privateHostOf(mark, position) : null,
      })),
    };
    const { LISTEN_PID: _ofOurOwnStart, LISTEN_FDNAMES: _itsNames, WATCHDOG_USEC: _itsWatchdog, ...env } = command.env;
    env[SERVER_VARIABLE] = JSON.stringify(settings);
    env.NOTIFY_SOCKET = `@${notifyName(mark)}`;
    env.NODE_OPTIONS = `--require "${join(programDir, 'server-preload.cjs').replace(/["\\]/g, '\\$&')}" ${env.NODE_OPTIONS ?? ''}`;
    if (sockets.length === 0) return spawn({ argv: command.argv, env });
    env.PYTHONPATH = [join(programDir, 'python'), env.PYTHONPATH].filter(Boolean).join(delimiter);
    env.LISTEN_FDS = String(sockets.length);
    env.LISTEN_FD = String(FIRST_LISTEN_FD);
    return spawn({ argv: spec.runtime === null ? withListenPid(spec, command.argv) : command.argv, env });
  } finally {
    for (const fd of lent) close(fd);
  }
}

/** `LISTEN_PID` must be the program's own pid, which only a process that becomes it can know. The preload sets it in Node. */
function withListenPid({ env }: Spec, argv: readonly string[]): string[] {
  // dash drops variables with names such as `server.port`.
  const needsBash = Object.keys(env).some((name) => /\W/.test(name)) && existsSync('/bin/bash');
  return [needsBash ? '/bin/bash' : '/bin/sh', '-c', 'export LISTEN_PID=$$; exec "$@"', 'sh', ...argv];
}
