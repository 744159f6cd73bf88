import { readFileSync, readSync, writeSync } from 'node:fs';
import { endianness } from 'node:os';
import { close, libc } from './libc.ts';
import { unlessGone } from './procfs.ts';

export interface TcpSocket {
  /** Its own address, in hex: 8 digits for IPv4, and 32 for IPv6. */
  readonly address: string;
  readonly port: number;
  readonly uid: number;
  readonly inode: number;
}

export interface Endpoint {
  /** In hex. */
  readonly address: string;
  readonly port: number;
}

const socket = libc('int socket(int domain, int type, int protocol)');
const [AF_INET, AF_INET6, AF_NETLINK] = [2, 10, 16];
const SOCK_DGRAM_CLOEXEC = 0o2000002;
const NETLINK_SOCK_DIAG = 4;
const [NLMSG_DONE, SOCK_DIAG_BY_FAMILY] = [3, 20];
const [NLM_F_REQUEST, NLM_F_DUMP] = [1, 0x300];
const IPPROTO_TCP = 6;
const TCP_LISTEN = 10;
const IS_LITTLE_ENDIAN = endianness() === 'LE';

type Row = TcpSocket & { readonly isListening: boolean };

/** As the last list of listeners showed. gVisor and some kernels have no sock_diag. */
let hasSockDiag = false;

/** Port 0 stands for all. */
export function listenersOn(port: number): TcpSocket[] {
  const ask = (family: number): Row[] | null => askKernel(family, { address: '', port }, null);
  const ipv4 = ask(AF_INET);
  hasSockDiag = ipv4 !== null;
  const rows = ipv4 ? [...ipv4, ...(ask(AF_INET6) ?? [])] : readTables(port, 0);
  return rows.filter(({ isListening }) => isListening);
}

/** The server's end of a connection within this host. Undefined until a process has accepted it. */
export function acceptedSocket(server: Endpoint, client: Endpoint): TcpSocket | undefined {
  const family = server.address.length === 8 ? AF_INET : AF_INET6;
  const rows = hasSockDiag ? askKernel(family, server, client) : readTables(server.port, client.port);
  return rows?.find(({ isListening, inode }) => !isListening && inode !== 0);
}

/** The listener at a path, and the connections that it has accepted. Their owner is not told, and is taken to be us. */
export function unixSocketsAt(path: string): { isListening: boolean; inode: number; uid: number }[] {
  const table = unlessGone(() => readFileSync('/proc/net/unix', 'utf8')) ?? '';
  return [...table.matchAll(/^\S+ \S+ \S+ (\S+) \S+ \S+ +([1-9]\d*) (.*)$/gm)]
    .filter(([, , , name]) => name === path)
    .map(([, flags, inode]) => ({
      isListening: Number(flags) !== 0,
      inode: Number(inode),
      uid: process.geteuid?.() ?? 0,
    }));
}

/** See sock_diag(7). Without `peer` it lists the listeners. Null if the kernel answers with an error. */
function askKernel(family: number, own: Endpoint, peer: Endpoint | null): Row[] | null {
  const request = Buffer.alloc(72);
  const fields = new DataView(request.buffer, request.byteOffset);
  fields.setUint32(0, request.length, IS_LITTLE_ENDIAN);
  fields.setUint16(4, SOCK_DIAG_BY_FAMILY, IS_LITTLE_ENDIAN);
  fields.setUint16(6, NLM_F_REQUEST | (peer ? 0 : NLM_F_DUMP), IS_LITTLE_ENDIAN);
  request.set([family, IPPROTO_TCP], 16);
  fields.setUint32(20, 1 << TCP_LISTEN, IS_LITTLE_ENDIAN);
  fields.setUint16(24, own.port);
  fields.setUint16(26, peer?.port ?? 0);
  request.write(own.address, 28, 'hex');
  request.write(peer?.address ?? '', 44, 'hex');
  // No cookie.
  request.fill(0xff, 64);

  const fd = socket(AF_NETLINK, SOCK_DGRAM_CLOEXEC, NETLINK_SOCK_DIAG);
  if (fd < 0) return null;
  try {
    writeSync(fd, request);
    return readReplies(fd, peer === null);
  } catch {
    return null;
  } finally {
    close(fd);
  }
}

function readReplies(fd: number, isList: boolean): Row[] | null {
  const reply = Buffer.allocUnsafeSlow(8192);
  const fields = new DataView(reply.buffer);
  const word = (at: number): number => fields.getUint32(at, IS_LITTLE_ENDIAN);
  const rows: Row[] = [];
  do {
    const length = readSync(fd, reply, 0, reply.length, null);
    for (let at = 0; at < length; at += (word(at) + 3) & ~3) {
      const type = fields.getUint16(at + 4, IS_LITTLE_ENDIAN);
      if (type !== SOCK_DIAG_BY_FAMILY) return type === NLMSG_DONE && word(at + 16) === 0 ? rows : null;
      const address = reply.toString('hex', at + 24, at + (reply[at + 16] === AF_INET ? 28 : 40));
      const port = fields.getUint16(at + 20);
      rows.push({
        address,
        port,
        isListening: reply[at + 17] === TCP_LISTEN,
        uid: word(at + 80),
        inode: word(at + 84),
      });
    }
  } while (isList);
  return rows;
}

/** The same from /proc, where each reading walks all connections of the host. */
function readTables(port: number, peerPort: number): Row[] {
  const hex = (number: number): string => number.toString(16).padStart(4, '0');
  const row = new RegExp(
    `: (\\w+):(${port === 0 ? '\\w+' : hex(port)}) \\w+:${hex(peerPort)} (\\w+)(?: \\S+){3} +(\\d+) +\\d+ (\\d+)`,
    'gi',
  );
  return ['tcp', 'tcp6'].flatMap((table) =>
    [...(unlessGone(() => readFileSync(`/proc/net/${table}`, 'latin1')) ?? '').matchAll(row)].map(
      ([, words = '', own, state, uid, inode]) => {
        const bytes = Buffer.from(words, 'hex');
        const address = (IS_LITTLE_ENDIAN ? bytes.swap32() : bytes).toString('hex');
        const isListening = Number(`0x${state}`) === TCP_LISTEN;
        return { address, port: Number(`0x${own}`), isListening, uid: Number(uid), inode: Number(inode) };
      },
    ),
  );
}
