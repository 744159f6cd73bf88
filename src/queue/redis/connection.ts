import { codeOf, Failure, messageOf } from '../../core/failure.ts';
import { type Address, formatAddress, parseRedisUrl, type RedisTarget } from '../../core/redis-url.ts';
import { LUA_SOURCES } from '../lua/sources.ts';
import { type Request, Session, Unanswered } from './session.ts';

const MOVED = /^MOVED \d+ (.*):(\d+)$/;
const MOST_REDIRECTS = 3;
/** This server cannot serve us now; after a failover another one can. */
const WRONG_SERVER = /\b(READONLY|MASTERDOWN|CLUSTERDOWN)\b/;
const ADVICE: readonly (readonly [RegExp, string])[] = [
  [/^(NOAUTH|WRONGPASS)/, 'Check the user and password in the URL.'],
  [/^CROSSSLOT/, 'On Redis Cluster a plain list needs {redis-queue} in its name, and legacy keys cannot be used.'],
  [/ECONNREFUSED|ENOTFOUND/, 'Check that it is running and that the URL is right.'],
];

export type Argument = string | number | Buffer;

export class RedisFailure extends Failure {
  /** Whether Redis may have carried out the request all the same. */
  readonly uncertain: boolean;

  constructor(message: string, uncertain: boolean) {
    super(message);
    this.uncertain = uncertain;
  }
}

/**
 * Connects when a request needs it, and fails each request within seconds rather than queueing it. All keys of a
 * request share a hash slot, so following MOVED is all that Redis Cluster asks.
 */
export class Connection {
  readonly #target: RedisTarget;
  readonly #sessions = new Map<string, Session>();
  #address: Address;
  #failures = 0;
  #closed = false;

  constructor(url: string) {
    this.#target = parseRedisUrl(url);
    this.#address = this.#target.addresses[0];
  }

  /** `blocksMs` is how long Redis may rightly stay silent. */
  async call<T>(request: Request<T>, blocksMs = 0): Promise<T> {
    for (let redirects = 0, unreached = 1; ; ) {
      if (this.#closed) throw new Failure('The connection to Redis has been closed.');
      const address = this.#address;
      let session: Session | undefined;
      try {
        session = this.#sessionAt(address);
        return await session.send(request, blocksMs);
      } catch (error) {
        const [, host, port] = MOVED.exec(messageOf(error)) ?? [];
        if (port && redirects++ < MOST_REDIRECTS) {
          this.#address = { host: host || ('host' in address ? address.host : 'localhost'), port: Number(port) };
          continue;
        }
        if (WRONG_SERVER.test(messageOf(error))) session?.end(error as Error);
        if (session?.ended && address === this.#address) this.#turnToNextAddress();
        if (codeOf(error) === 'ECONNREFUSED' && unreached++ < this.#target.addresses.length) continue;
        throw this.#explain(error, address);
      }
    }
  }

  /** Runs a file of `../lua`. Strings in the reply are Buffers: a message need not be UTF-8. */
  run<T>(script: string, keys: readonly string[], args: readonly Argument[]): Promise<T> {
    return this.call((client) => {
      const name = `lua:${script}`;
      if (!(name in client)) client.defineCommand(name, { lua: withIncludes(`${script}.lua`) });
      return Reflect.get(client, `${name}Buffer`).call(client, keys.length, keys, args);
    });
  }

  close(): void {
    this.#closed = true;
    for (const session of this.#sessions.values()) session.end(new Error('the connection was closed'));
  }

  #sessionAt(address: Address): Session {
    const name = formatAddress(address);
    const open = this.#sessions.get(name);
    if (open && !open.ended) return open;
    const session = new Session(this.#target, address);
    this.#sessions.set(name, session);
    return session;
  }

  #turnToNextAddress(): void {
    const { addresses } = this.#target;
    this.#address = addresses[++this.#failures % addresses.length] ?? addresses[0];
  }

  // A new error with no `cause`: those of ioredis carry the command's arguments, and so the password.
  #explain(error: unknown, address: Address): RedisFailure {
    const { password } = this.#target;
    const refused = error instanceof Error && error.name === 'ReplyError';
    const text = (messageOf(error) || String(codeOf(error))).trim().replace(/\.$/, '');
    const cause = refused && password ? text.replaceAll(`'${password}'`, '***') : text;
    const advice = ADVICE.find(([pattern]) => pattern.test(cause))?.[1];
    const what = `Redis at ${formatAddress(address)} ${refused ? 'refused a request' : 'is unreachable'}: ${cause}.`;
    return new RedisFailure(advice ? `${what} ${advice}` : what, error instanceof Unanswered);
  }
}

/** Puts the file in place of each `-- @include NAME`, once. */
function withIncludes(path: string, included: Set<string> = new Set()): string {
  if (included.has(path)) return '';
  included.add(path);
  const source = LUA_SOURCES[path];
  if (source === undefined) throw new Error(`there is no script ${path}`);
  return source.replace(/^-- @include (\S+)$/gm, (_line, name) => withIncludes(`includes/${name}.lua`, included));
}
