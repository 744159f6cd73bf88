import { connect, isIP, type Socket } from 'node:net';
import { networkInterfaces } from 'node:os';
import { unescape as percentDecode } from 'node:querystring';
import { setTimeout as sleep } from 'node:timers/promises';
import { fromHex, isLocalhost, receiversOf, toHex } from '../../core/address.ts';
import type { Destination } from '../../core/destination.ts';
import { codeOf } from '../../core/failure.ts';
import { acceptedSocket, type Endpoint, listenersOn } from '../../os/sockets.ts';
import type { RunSockets } from './run-sockets.ts';

const LOOPBACKS = ['127.0.0.1', '::1'];
const NOT_THIS_RUN =
  'is answered by a process that is not part of this run; if that is meant, as with docker or a proxy, add "external: true" to the check';
/** Among listeners that share a port the kernel picks at random, so it takes several connections to reach a given one. */
const TRIES_PER_LISTENER = 20;
const ACCEPT_PAUSES_MS = [1, 4, 15, 30, 50, 150];
const DEFERRED_AFTER_MS = 30;
/** An address may swallow its packets, as IPv6 does on some networks. */
const NEXT_ADDRESS_MS = 1000;
const MOST_HEAD_BYTES = 2 ** 20;
/** The rest of an answer is read for this long, since a reset would show as an error in the server's log. */
const LINGER_MS = 1000;

/**
 * Resolves to why it failed, or null. With `run`, an address of this host must be answered by that run.
 * `sharers` is how many runs accept on one socket there.
 */
export function probeNetwork(
  destination: Destination,
  run: RunSockets | null,
  timeoutMs: number,
  signal: AbortSignal,
  sharers = 1,
): Promise<string | null> {
  return new Promise((resolve) => {
    const attempt = new Attempt(destination, run, sharers);
    const end = (trouble: string | null): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', giveUp);
      attempt.close();
      resolve(trouble);
    };
    const giveUp = (): void =>
      end(destination.url ? 'no answer in time' : `port ${destination.port} did not answer in time`);
    const timer = setTimeout(giveUp, timeoutMs);
    signal.addEventListener('abort', giveUp);
    attempt.tryAll().then(end, (error) => end(causeOf(error)));
  });
}

/** One probe, with all the connections that it takes. No cause repeats the host or the URL, which may be secrets. */
class Attempt {
  private readonly open = new Set<Socket>();
  private isClosed = false;

  constructor(
    private readonly destination: Destination,
    private readonly run: RunSockets | null,
    private readonly sharers: number,
  ) {}

  /** Any address of the host will do. */
  async tryAll(): Promise<string | null> {
    const troubles: string[] = [];
    const ips = await this.addresses();
    for (const ip of ips) {
      const socket = await this.connect(ip, ip === ips.at(-1) ? 0 : NEXT_ADDRESS_MS);
      const trouble = socket && (await this.check(socket).catch(causeOf));
      if (socket && trouble === null) return null;
      if (trouble) troubles.push(trouble);
    }
    return troubles[0] ?? `port ${this.destination.port} is not open`;
  }

  close(): void {
    this.isClosed = true;
    for (const socket of this.open) socket.destroy();
  }

  private async addresses(): Promise<string[]> {
    const { host, port } = this.destination;
    if (host === null) {
      const bound = listenersOn(port).filter(({ address }) => /[^0]/.test(address));
      return [...LOOPBACKS, ...(this.run?.own(bound) ?? []).map(({ address }) => fromHex(address))];
    }
    if (isIP(host)) return [host];
    // Many a hosts file has only one of the two.
    if (isLocalhost(host)) return LOOPBACKS;
    const { lookup } = await import('node:dns/promises');
    return (await lookup(host, { all: true })).map(({ address }) => address);
  }

  /** Null if nothing answers there. */
  private connect(ip: string, timeout: number): Promise<Socket | null> {
    return new Promise((resolve) => {
      if (this.isClosed) return resolve(null);
      const socket = connect({ host: ip, port: this.destination.port, timeout });
      this.open.add(socket);
      socket.on('connect', () => resolve(socket.setTimeout(0)));
      for (const event of ['error', 'timeout']) socket.on(event, () => socket.destroy());
      socket.on('close', () => resolve(null));
    });
  }

  private async check(first: Socket): Promise<string | null> {
    const { port, url } = this.destination;
    const { remoteAddress: ip = '' } = first;
    // None listens here for another host, or where the kernel forwards the port.
    const receivers = this.run && isLocal(first) ? receiversOf(listenersOn(port), toHex(ip)) : [];
    const own = this.run?.own(receivers) ?? [];
    if (own.length === 0 && receivers.length > 0) return `port ${port} ${NOT_THIS_RUN}`;
    if (!url) return null;
    if (receivers.length === 0 || own.length === receivers.length * this.sharers)
      return this.ask(first, await secured(first, url, own.length > 0), requestFor(url));

    let socket: Socket | null = first;
    for (let left = TRIES_PER_LISTENER * receivers.length * this.sharers; socket && left > 0; left -= 1) {
      const [stream, request] = [await secured(socket, url, true), requestFor(url)];
      const sent = await this.awaitOwnAccept(socket, stream, request);
      if (sent !== null) return this.ask(socket, stream, request.slice(sent));
      stream.destroy();
      socket = await this.connect(ip, 0);
    }
    return `port ${port} is shared, and this run accepts no connection on it`;
  }

  /** How much of the request it took for the run to accept the connection. Null if it went to another process. */
  private async awaitOwnAccept(socket: Socket, stream: Socket, request: string): Promise<number | null> {
    const server: Endpoint = { address: toHex(socket.remoteAddress ?? ''), port: this.destination.port };
    const client: Endpoint = { address: toHex(socket.localAddress ?? ''), port: socket.localPort ?? 0 };
    let sent = 0;
    for (const pauseMs of ACCEPT_PAUSES_MS) {
      await sleep(pauseMs);
      const accepted = acceptedSocket(server, client);
      if (accepted) return this.run?.own([accepted]).length ? sent : null;
      // With TCP_DEFER_ACCEPT it waits for data. After the whole request it could be closed before it is seen.
      if (sent === 0 && pauseMs >= DEFERRED_AFTER_MS) {
        sent = request.indexOf('\n') + 1;
        stream.write(request.slice(0, sent));
      }
    }
    return null;
  }

  /** Only the status line is read. Node's own client refuses answers that browsers and curl take, such as bare newlines. */
  private ask(socket: Socket, stream: Socket, request: string): Promise<string | null> {
    return new Promise((resolve, reject) => {
      let head = '';
      const read = (chunk: Buffer): void => {
        head += chunk.toString('latin1');
        const status = finalStatusOf(head);
        if (status === undefined && head.length < MOST_HEAD_BYTES) return;
        stream.off('data', read);
        this.open.delete(socket);
        setTimeout(() => stream.destroy(), LINGER_MS).unref();
        resolve(!status ? 'the answer is not HTTP' : status < 400 ? null : `HTTP status ${status}`);
      };
      const closed = (): void => resolve('the connection was closed without an answer');
      if (stream.destroyed) closed();
      stream.on('data', read).on('error', reject).on('close', closed).write(request);
    });
  }
}

function isLocal({ localAddress, remoteAddress = '' }: Socket): boolean {
  if (remoteAddress === localAddress || remoteAddress.startsWith('127.')) return true;
  try {
    return Object.values(networkInterfaces()).some((all) => all?.some(({ address }) => address === remoteAddress));
  } catch {
    // A sandbox may forbid the question.
    return false;
  }
}

/** The run's own server needs no certificate to prove who it is, and seldom has one for a loopback address. */
async function secured(socket: Socket, { protocol, hostname }: URL, isOwn: boolean): Promise<Socket> {
  if (protocol !== 'https:') return socket;
  const tls = await import('node:tls');
  const host = hostname.replace(/^\[|\]$/g, '');
  const options = { socket, host, rejectUnauthorized: !isOwn, ...(!isIP(host) && { servername: host }) };
  return tls.connect(options).on('error', () => {});
}

function requestFor({ pathname, search, host, username, password }: URL): string {
  const login = Buffer.from(percentDecode(`${username}:${password}`)).toString('base64');
  return [
    `GET ${pathname}${search} HTTP/1.1`,
    `Host: ${host}`,
    'User-Agent: tsup-ervisor',
    'Accept: */*',
    ...(username || password ? [`Authorization: Basic ${login}`] : []),
    'Connection: close\r\n\r\n',
  ].join('\r\n');
}

/** After any interim answers, such as 103. Undefined while more must be read, and 0 for what is not HTTP. */
function finalStatusOf(head: string): number | undefined {
  let rest = head.trimStart();
  for (;;) {
    const status = Number(/^HTTP\/[\d.]+ +(\d{3})/i.exec(rest)?.[1]);
    if (Number.isNaN(status)) return rest.includes('\n') ? 0 : undefined;
    if (status >= 200 || status === 101) return status;
    const end = rest.search(/\n\r?\n/);
    if (end < 0) return undefined;
    rest = rest.slice(end).trimStart();
  }
}

function causeOf(error: unknown): string {
  return `the connection failed (${codeOf(error) ?? 'no cause given'})`;
}
