import { bracketed } from './address.ts';
import { EXIT, Failure } from './failure.ts';

export interface HostAndPort {
  readonly host: string;
  readonly port: number;
}

export type Address = HostAndPort | { readonly path: string };

export interface RedisTarget {
  /** The URL's own first, then the other Cluster nodes or Sentinels that it names. */
  readonly addresses: readonly [Address, ...Address[]];
  readonly username: string;
  readonly password: string;
  readonly db: number;
  /** Paths of PEM files. */
  readonly tls: Readonly<Partial<Record<(typeof TLS_FILES)[number], string>>> | null;
  /** The master's name, and the login for the Sentinels themselves. */
  readonly sentinel: { readonly name: string; readonly username: string; readonly password: string } | null;
}

const TLS_FILES = ['ca', 'cert', 'key'] as const;
const OPTIONS: readonly string[] = ['db', 'addr', ...TLS_FILES];
const SENTINEL_OPTIONS: readonly string[] = [...OPTIONS, 'sentinel_username', 'sentinel_password'];
// Not `new URL`: it refuses a password before a socket's path, and its error holds the whole input.
const REDIS_URL =
  /^(rediss?(?:\+sentinel)?|unix|redis\+unix):\/\/(?:([^:/?#]*)(?::([^/?#]*))?@)?([^/?#@]*)([^?#]*)(?:\?([^#]*))?$/i;
const HOST_AND_PORT = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i;

/** Errors never quote the URL: in a mistyped one, any part may be the password. */
export function parseRedisUrl(url: string): RedisTarget {
  const match = typeof url === 'string' ? REDIS_URL.exec(url.trim()) : null;
  if (!match) throw invalid('it must begin with redis://, rediss://, redis+sentinel:// or unix://');
  const [, scheme = '', username = '', password = '', host = '', path = '', query] = match;
  // Only a form means a space by "+"; in a password it is a plus.
  const options = new URLSearchParams(query?.replaceAll('+', '%2B'));
  const isSentinel = /sentinel/i.test(scheme);
  const known = isSentinel ? SENTINEL_OPTIONS : OPTIONS;
  if ([...options.keys()].some((name) => !known.includes(name))) {
    throw invalid(`the options after "?" can be ${known.join(', ')}`);
  }
  const isSocket = /unix/i.test(scheme);
  if (isSocket && (host !== '' || path === '')) throw invalid('a socket is written unix:///path/to/redis.sock');
  const addressOf = (text: string): Address => parseAddress(text, isSentinel ? '26379' : '6379');
  const first = isSocket ? { path: decode(path) } : addressOf(host);
  const segments = isSocket ? [] : path.split('/').slice(1);
  const name = isSentinel ? decode(segments.shift() ?? '') : null;
  if (name === '') throw invalid("Sentinel needs the master's name, as in redis+sentinel://host:26379/mymaster");
  const db = options.get('db') ?? segments.join('/');
  if (!/^\d*$/.test(db)) throw invalid('the database must be a number');
  const files = [...options].filter(([name]) => TLS_FILES.some((file) => file === name));
  const isTls = /^rediss/i.test(scheme);
  if (files.length > 0 && !isTls) throw invalid('ca, cert and key need rediss:// or rediss+sentinel://');
  return {
    addresses: [first, ...options.getAll('addr').map(addressOf)],
    username: decode(username),
    password: decode(password),
    db: Number(db),
    tls: isTls ? Object.fromEntries(files) : null,
    sentinel:
      name === null
        ? null
        : { name, username: options.get('sentinel_username') ?? '', password: options.get('sentinel_password') ?? '' },
  };
}

export function formatAddress(address: Address): string {
  return 'path' in address ? address.path : `${bracketed(address.host)}:${address.port}`;
}

function parseAddress(text: string, defaultPort: string): Address {
  const [, ipv6, name, port = defaultPort] = HOST_AND_PORT.exec(text) ?? [];
  const host = ipv6 ?? name;
  if (!host || Number(port) < 1 || Number(port) > 65_535) throw invalid('its host or port is wrong');
  return { host, port: Number(port) };
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw invalid('a "%" must be written %25');
  }
}

function invalid(cause: string): Failure {
  return new Failure(
    `The Redis URL is not valid: ${cause}. Write it like redis://user:password@host:6379/0, with any / ? # % in the password percent-encoded.`,
    EXIT.usage,
  );
}
