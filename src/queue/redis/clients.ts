import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { type ConnectionOptions, checkServerIdentity } from 'node:tls';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { messageOf } from '../../core/failure.ts';
import { type Address, formatAddress, type HostAndPort, type RedisTarget } from '../../core/redis-url.ts';
import type { Tracking } from './tracking.ts';

export type Client = Redis | Cluster;

/** What is known of the servers behind a URL. It outlives connections, so that a dead first server strands none. */
export interface Topology {
  clusterNodes: HostAndPort[];
  /** The one that answered last comes first. */
  sentinels: HostAndPort[];
}

/** The session that the clients belong to. */
export interface ClientOwner {
  /** If it is to be told of changes. */
  readonly tracking: Tracking | undefined;
  /** Gets each client, to close it in the end. Throws if the session has ended. */
  own<Kind extends Client>(client: Kind): Kind;
  /** Gets each client whose socket carries requests. */
  carries(client: Redis): void;
  end(reason: Error): void;
}

/** How long one of several Cluster nodes or Sentinels may take to tell where the master is. */
const DISCOVERY_MS = 700;

/** No client reconnects or resends: only the caller knows whether a request may be repeated. */
const SINGLE_USE = {
  protocol: 2,
  retryStrategy: null,
  enableReadyCheck: false,
  disableClientInfo: true,
  maintNotifications: 'disabled',
  disconnectTimeout: 0,
} as const satisfies RedisOptions;

type ServerOptions = Omit<typeof SINGLE_USE, 'protocol'> &
  Pick<RedisOptions, 'protocol' | 'username' | 'password' | 'db' | 'tls' | 'lazyConnect' | 'connectTimeout'>;

/** Connects to the master that has `key`: through Sentinel, in a Cluster, or at `address`. */
export async function connect(
  target: RedisTarget,
  address: Address,
  topology: Topology,
  key: string,
  owner: ClientOwner,
): Promise<Client> {
  if (target.sentinel) return connectThroughSentinel(target, topology, owner);
  if (topology.clusterNodes.length === 0) {
    const server = owner.own(new Redis({ ...optionsFor(target, address, owner), ...address }));
    await connectServer(server, owner);
    // A node that has never met another does not know its own address, and serves as a plain server.
    const slots = await server.cluster('SLOTS').catch((error) => {
      // A full server says so to the first request, whatever that is, and hangs up.
      if (/max number of clients/.test(messageOf(error))) throw error;
      return [];
    });
    if ('path' in address || !slots[0]?.[2]?.[0]) return server;
    server.removeAllListeners('end').disconnect();
    topology.clusterNodes = [address];
  }
  return connectToCluster(target, topology, key, owner);
}

async function connectServer(server: Redis, owner: ClientOwner): Promise<void> {
  owner.carries(server);
  // Also a refused SELECT, after which ioredis would carry on in database 0.
  server.on('error', (error: Error) => owner.end(error));
  server.on('end', () => setImmediate(() => owner.end(new Error('the connection was closed'))));
  await server.connect();
}

async function connectToCluster(
  target: RedisTarget,
  topology: Topology,
  key: string,
  owner: ClientOwner,
): Promise<Cluster> {
  const seeds = distinct([...topology.clusterNodes, ...target.addresses.filter((address) => 'host' in address)]);
  const cluster = owner.own(
    new Cluster(seeds, {
      lazyConnect: true,
      enableReadyCheck: false,
      clusterRetryStrategy: null,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      retryDelayOnTryAgain: 20,
      maxRedirections: 8,
      slotsRefreshTimeout: DISCOVERY_MS,
      // Names are kept, since certificates are checked against them.
      dnsLookup: (name, found) => found(null, name),
      redisOptions: optionsFor(target, target.addresses[0], owner),
    }),
  );
  let cause: Error | undefined;
  cluster.on('+node', (node: Redis) => {
    node.options.tls = tlsOptions(target, addressOf(node));
    owner.carries(node);
  });
  cluster.on('node error', (error: Error) => {
    cause = error;
  });
  cluster.on('refresh', () => {
    topology.clusterNodes = cluster.nodes().map(addressOf);
    // The node that was to tell of changes may no longer have the keys.
    if (cluster.status === 'ready') owner.tracking?.onChange(null);
  });
  cluster.on('error', () => {}).on('end', () => owner.end(cause ?? new Error('the connection was closed')));
  try {
    await cluster.connect();
    // Reaches the master now, so that a dead one fails the connection and not a request that may have been carried out.
    await cluster.exists(key);
    return cluster;
  } catch (error) {
    if (/cluster support disabled/.test(messageOf(cause))) topology.clusterNodes = [];
    throw Object(error).name === 'ReplyError' ? error : (cause ?? error);
  }
}

async function connectThroughSentinel(target: RedisTarget, topology: Topology, owner: ClientOwner): Promise<Redis> {
  const [first] = target.addresses;
  const master = owner.own(
    new Redis({
      ...optionsFor(target, first, owner),
      name: target.sentinel?.name,
      sentinels: distinct([...topology.sentinels, ...target.addresses.filter((address) => 'host' in address)]),
      sentinelUsername: target.sentinel?.username,
      sentinelPassword: target.sentinel?.password,
      sentinelRetryStrategy: () => null,
      sentinelMaxConnections: 3,
      enableTLSForSentinelMode: target.tls !== null,
      // After a planned failover the old master still takes writes for some seconds, and then loses them.
      failoverDetector: true,
    }),
  );
  // ioredis tells only of the last Sentinel that it asked, and that one may just be down.
  const causes = new Set<string>();
  master.on('sentinelError', ({ message }: Error) => causes.add(message.replace(/^.*? because |\.$/g, '')));
  master.on('error', ({ message }: Error) => {
    if (message.startsWith('All sentinels'))
      owner.end(new Error(`no Sentinel names the master: ${[...causes].join('; ')}`));
  });
  // ioredis has no option for these clients, whose sockets would otherwise keep the process alive.
  const connector: { connectToSentinel(address: HostAndPort, options?: RedisOptions): Redis } = Reflect.get(
    master,
    'connector',
  );
  const open = connector.connectToSentinel.bind(connector);
  connector.connectToSentinel = (address, options) => {
    const limits = { connectTimeout: DISCOVERY_MS, commandTimeout: DISCOVERY_MS };
    const sentinel = open(address, { ...options, ...SINGLE_USE, ...limits, tls: tlsOptions(target, address) });
    sentinel.on('error', ({ message }: Error) => causes.add(message.replace(/\.$/, '')));
    const listens = options !== undefined;
    sentinel.once('ready', () => {
      sentinel.stream.unref();
      topology.sentinels = distinct(listens ? [...topology.sentinels, address] : [address, ...topology.sentinels]);
      if (listens) sentinel.once('end', () => owner.end(new Error('a Sentinel closed the connection')));
    });
    return sentinel;
  };
  await connectServer(master, owner);
  return master;
}

function optionsFor(target: RedisTarget, address: Address, { tracking }: ClientOwner): ServerOptions {
  const { username, password, db } = target;
  const tls = tlsOptions(target, address);
  return {
    ...SINGLE_USE,
    protocol: tracking ? 3 : 2,
    username,
    password,
    db,
    tls,
    lazyConnect: true,
    connectTimeout: 0,
  };
}

function tlsOptions({ tls, addresses: [first] }: RedisTarget, address: Address): ConnectionOptions | undefined {
  if (!tls) return undefined;
  const files = Object.entries(tls).map(([name, path]) => [name, readFileSync(path)]);
  return {
    ...Object.fromEntries(files),
    // Node sends no server name unless told to, and hosted services route by it.
    servername: 'host' in address && !isIP(address.host) ? address.host : undefined,
    // A server that was discovered by its IP address may show the certificate for the name in the URL.
    checkServerIdentity(host, certificate) {
      const mismatch = checkServerIdentity(host, certificate);
      return mismatch && 'host' in first ? checkServerIdentity(first.host, certificate) : mismatch;
    },
  };
}

function addressOf({ options: { host = '', port = 0 } }: Redis): HostAndPort {
  return { host, port };
}

function distinct(addresses: readonly HostAndPort[]): HostAndPort[] {
  return [...new Map(addresses.map(({ host, port }) => [formatAddress({ host, port }), { host, port }])).values()];
}
