import {
  chmodSync,
  chownSync,
  closeSync,
  constants,
  fchmodSync,
  fstatSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  openSync,
  rmSync,
} from 'node:fs';
import { endianness } from 'node:os';
import { dirname } from 'node:path';
import { close, lastError, libc } from './libc.ts';

const socket = libc('int socket(int domain, int type, int protocol)');
const bind = libc('int bind(int fd, const void *address, unsigned int length)');
const connect = libc('int connect(int fd, const void *address, unsigned int length)');
const listen = libc('int listen(int fd, int backlog)');
const setsockopt = libc('int setsockopt(int fd, int level, int name, const void *value, unsigned int length)');
const shutdown = libc('int shutdown(int fd, int how)');
const [AF_UNIX, AF_INET, AF_INET6] = [1, 2, 10];
const [SOCK_STREAM, SOCK_NONBLOCK, SOCK_CLOEXEC] = [1, 0o4000, 0o2000000];
const [SOL_SOCKET, SO_REUSEADDR, IPPROTO_IPV6, IPV6_V6ONLY] = [1, 2, 41, 26];
const SHUT_RD = 0;
const O_PATH = 0o10000000;
/** The kernel caps this at `net.core.somaxconn`. */
const BACKLOG = 65_535;

export interface SocketFile {
  readonly mode: string;
  readonly uid: number | null;
  readonly gid: number | null;
}

/** Throws an error with a `code` if the call has failed. */
export function must(result: number): number {
  if (result >= 0) return result;
  const code = lastError();
  throw Object.assign(new Error(code), { code });
}

export function setOption(fd: number, level: number, name: number, value: number): void {
  must(setsockopt(fd, level, name, Int32Array.of(value), 4));
}

/** A name that begins with NUL is in no folder. */
export function unixAddress(name: string): Buffer {
  return withFamily(AF_UNIX, Buffer.from(`..${name}`));
}

function withFamily(family: number, address: Buffer): Buffer {
  new DataView(address.buffer, address.byteOffset).setUint16(0, family, endianness() === 'LE');
  return address;
}

/** `prepare` gets the new socket, which is closed if it throws. */
export function openSocket(family: number, type: number, prepare: (fd: number) => void): number {
  const fd = must(socket(family, type | SOCK_CLOEXEC, 0));
  try {
    prepare(fd);
    return fd;
  } catch (error) {
    close(fd);
    throw error;
  }
}

export function bindTo(fd: number, address: Buffer): void {
  must(bind(fd, address, address.length));
}

export function connectTo(fd: number, address: Buffer): void {
  must(connect(fd, address, address.length));
}

/** `host` is in hex. It is blocking, as under systemd: all holders share that flag, and each server sets what it needs. */
export function bindPort(host: string, port: number): number {
  const family = host.length === 8 ? AF_INET : AF_INET6;
  const address = withFamily(family, Buffer.alloc(family === AF_INET ? 16 : 28));
  address.writeUInt16BE(port, 2);
  address.write(host, family === AF_INET ? 4 : 8, 'hex');
  return openSocket(family, SOCK_STREAM, (fd) => {
    setOption(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (family === AF_INET6) setOption(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    bindTo(fd, address);
  });
}

/** It takes the place of a socket file that nobody listens on, and of nothing else. */
export function bindPath(path: string, file: SocketFile): number {
  mkdirSync(dirname(path), { recursive: true });
  if (lstatSync(path, { throwIfNoEntry: false })?.isSocket() && isAbandoned(path)) rmSync(path);
  return openSocket(AF_UNIX, SOCK_STREAM, (fd) => {
    // The file gets this mode. A chmod of its path would follow a symlink that the folder's owner has put there.
    fchmodSync(fd, file.mode);
    const umask = process.umask(0);
    try {
      bindTo(fd, unixAddress(path));
    } finally {
      process.umask(umask);
    }
    lchownSync(path, file.uid ?? -1, file.gid ?? -1);
  });
}

/** Through a descriptor, so that root changes nothing else that the folder's owner may have put in its place. */
export function changeSocketFile(path: string, { mode, uid, gid }: SocketFile): void {
  const fd = openSync(path, O_PATH | constants.O_NOFOLLOW);
  try {
    if (!fstatSync(fd).isSocket()) return;
    chownSync(`/proc/self/fd/${fd}`, uid ?? process.geteuid?.() ?? -1, gid ?? process.getegid?.() ?? -1);
    chmodSync(`/proc/self/fd/${fd}`, mode);
  } finally {
    closeSync(fd);
  }
}

function isAbandoned(path: string): boolean {
  try {
    close(openSocket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, (fd) => connectTo(fd, unixAddress(path))));
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ECONNREFUSED';
  }
}

export function beginListening(fd: number): void {
  must(listen(fd, BACKLOG));
}

/** For all processes that hold it: new connections are refused. Those that were accepted go on. */
export function endListening(fd: number): void {
  shutdown(fd, SHUT_RD);
}
