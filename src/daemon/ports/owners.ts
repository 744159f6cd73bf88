import { lstatSync } from 'node:fs';
import { formatAddress, fromHex, parseAddress, toHex } from '../../core/address.ts';
import { codeOf, messageOf } from '../../core/failure.ts';
import { isPath, overlap, portOf } from '../../core/listen.ts';
import { plainText } from '../../core/text.ts';
import { listDescriptors, listPids, readDescriptor, readProc } from '../../os/procfs.ts';
import { listenersOn, unixSocketsAt } from '../../os/sockets.ts';

export interface SocketOwner {
  readonly pid: number;
  readonly fd: number;
}

/** The inodes of the listening sockets that are in the way of an address or, with `isExact`, have that very address. */
export function socketsAt(address: string, isExact: boolean): number[] {
  if (isPath(address)) return unixSocketsAt(address).flatMap(({ isListening, inode }) => (isListening ? inode : []));
  const { host = '', port = 0 } = parseAddress(address) ?? {};
  return listenersOn(port)
    .filter((one) =>
      isExact ? one.address === toHex(host) : overlap(address, formatAddress({ host: fromHex(one.address), port })),
    )
    .map(({ inode }) => inode);
}

/** The first of the processes that has one of the sockets open, as far as we may see. */
export function findSocketOwner(inodes: readonly number[], pids: Iterable<number> = listPids()): SocketOwner | null {
  const targets = new Set(inodes.map((inode) => `socket:[${inode}]`));
  for (const pid of targets.size > 0 ? pids : [])
    for (const fd of listDescriptors(pid)) if (targets.has(readDescriptor(pid, fd) ?? '')) return { pid, fd };
  return null;
}

/** Why an address cannot be bound, and what to do about it. */
export function describeBindError(address: string, error: unknown): string {
  const code = codeOf(error);
  if (code === 'EADDRINUSE') {
    if (isPath(address) && lstatSync(address, { throwIfNoEntry: false })?.isSocket() === false)
      return `${address} exists, and is not a socket`;
    const owner = findSocketOwner(socketsAt(address, false));
    const name = owner && plainText(readProc(`${owner.pid}/comm`)?.trim() ?? '');
    return `${address} is taken by ${owner ? `${name} (pid ${owner.pid})` : 'a process of another user'}`;
  }
  if (code === 'EACCES' && portOf(address) !== null)
    return `${address} is a port for root; start the supervisor as root and give the worker a "user", or choose a higher port`;
  if (code === 'EADDRNOTAVAIL' || code === 'EAFNOSUPPORT') return `${address} is no address of this host`;
  return `${address} cannot be bound: ${messageOf(error)}`;
}
