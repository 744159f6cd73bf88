import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, Failure, messageOf } from '../../core/failure.ts';
import { type Address, formatAddress, parseRedisUrl, type RedisTarget } from '../../core/redis-url.ts';
import { uptimeMs } from '../clock.ts';
import { LUA_SOURCES } from '../lua/sources.ts';
import { connect, type Topology } from './clients.ts';
import { isRefusal, type Request, Session, Unanswered } from './session.ts';
import type { OnChange } from './tracking.ts';

/** How long a request is tried, and the longest silence. */
export const PATIENCE_MS = 2500;
/** A shorter silence ends a try when another can follow: the connection may have been dropped without a word. */
const SUSPICIOUS_SILENCE_MS = 1000;
const SHORTEST_TRY_MS = 500;
/** A Cluster that is moving our slot is alive, and worth a longer wait. */
const RESHARDING_PATIENCE_MS = 30_000;
const RETRY_MS = 50;
/** This server cannot serve us now; another may. */
const WRONG_SERVER = /\b(READONLY|MASTERDOWN|CLUSTERDOWN|UNBLOCKED)\b|^(MOVED|ASK) /;
const NOT_NOW = /\b(LOADING|BUSY|TRYAGAIN|NOREPLICAS|MOVED|ASK|max number of clients)\b/;
const ADVICE: readonly (readonly [RegExp, string])[] = [
  [/^(NOAUTH|WRONGPASS)/, 'Check the user and password in the URL.'],
  [/Sentinel.*(NOAUTH|WRONGPASS)/, 'Check sentinel_password in the URL.'],
  [/Sentinel.*No such master/, "Check the master's name in the URL."],
  [/^CROSSSLOT/, 'On Redis Cluster a plain list needs {redis-queue} in its name, and legacy keys cannot be used.'],
  [/ECONNREFUSED|ENOTFOUND/, 'Check that it is running and that the URL is right.'],
];

export type Argument = string | number | Buffer;

export interface CallOptions {
  /** It would do harm twice, so it is not repeated after it has been written and got no answer. */
  readonly once?: boolean;
  /** Until when it is tried again, in `uptimeMs`. */
  readonly deadlineMs?: number;
  /** How long Redis may rightly stay silent. */
  readonly blocksMs?: number;
  /** A connection that was open already is replaced if the answer is this much later than usual. */
  readonly doubtMs?: number | undefined;
  /** Called before each try. */
  readonly onTry?: (() => void) | undefined;
}

export class RedisFailure extends Failure {
  /** Whether Redis may have carried out the request all the same. */
  readonly uncertain: boolean;

  constructor(message: string, uncertain: boolean) {
    super(message);
    this.uncertain = uncertain;
  }
}

const topologies = new Map<string, Topology>();

/** Connects when a request needs it. A request is tried again where that is safe, and fails within seconds. */
export class Connection {
  readonly #target: RedisTarget;
  readonly #topology: Topology;
  readonly #key: string;
  readonly #patienceMs: number;
  readonly #onChange: OnChange | undefined;
  #session: Session | undefined;
  #addressNumber = 0;
  #closed = false;

  /** All keys share the hash slot of `key`. With no patience, only a dead connection or address is retried. */
  constructor(url: string, key: string, patienceMs: number = PATIENCE_MS, onChange?: OnChange) {
    this.#target = parseRedisUrl(url);
    this.#topology = topologies.get(url) ?? { clusterNodes: [], sentinels: [] };
    topologies.set(url, this.#topology);
    this.#key = key;
    this.#patienceMs = patienceMs;
    this.#onChange = onChange;
  }

  async call<T>(request: Request<T>, options: CallOptions = {}): Promise<T> {
    const startMs = uptimeMs();
    const { once = false, blocksMs = 0, deadlineMs = startMs + this.#patienceMs } = options;
    let silenceEndsMs = Math.min(startMs + PATIENCE_MS, options.deadlineMs ?? Number.POSITIVE_INFINITY);
    let uncertain = false;
    for (let tries = 1, spares = this.#target.addresses.length - 1; ; tries++) {
      if (this.#closed) throw new Failure('The connection to Redis has been closed.');
      const session = this.#currentSession();
      const address = this.#address;
      const isOld = tries === 1 && session.connected;
      const hasSpare = isOld ? !once : spares > 0 && this.#usesOneAddress;
      const limitMs = hasSpare ? SUSPICIOUS_SILENCE_MS : Math.max(SHORTEST_TRY_MS, silenceEndsMs - uptimeMs());
      options.onTry?.();
      try {
        return await session.send(request, limitMs + blocksMs, isOld ? options.doubtMs : undefined);
      } catch (error) {
        const text = messageOf(error);
        uncertain ||= error instanceof Unanswered;
        if (WRONG_SERVER.test(text)) session.end(error as Error);
        if (session.ended && session === this.#session) this.#turnToNextAddress();
        const isFinal = isRefusal(error) ? !WRONG_SERVER.test(text) && !NOT_NOW.test(text) : uncertain && once;
        if (!isFinal && session.ended && (isOld || (this.#usesOneAddress && spares-- > 0))) continue;
        const isResharding = this.#patienceMs > 0 && /TRYAGAIN|Too many Cluster redirections/.test(text);
        if (isResharding) silenceEndsMs = uptimeMs() + PATIENCE_MS;
        const endMs = isResharding ? startMs + RESHARDING_PATIENCE_MS : deadlineMs;
        if (isFinal || uptimeMs() + RETRY_MS > endMs) throw this.#explain(error, address, uncertain);
        await sleep(RETRY_MS);
      }
    }
  }

  /** Reads keys, whose next change then goes to `onChange`. Null if Redis will not tell of changes. */
  watch<T>(request: Request<T>): Promise<T | null> {
    return this.call((client, session) => session.watch(() => request(client, session)));
  }

  /** Runs a file of `../lua`. Strings in the reply are Buffers: a message need not be UTF-8. */
  run<T>(script: string, keys: readonly Argument[], args: readonly Argument[], options?: CallOptions): Promise<T> {
    const name = `lua:${script}`;
    return this.call((client) => {
      if (!(name in client)) client.defineCommand(name, { lua: withIncludes(`${script}.lua`) });
      return Reflect.get(client, `${name}Buffer`).call(client, keys.length, keys, args);
    }, options);
  }

  close(): void {
    this.#closed = true;
    this.#session?.end(new Error('the connection was closed'));
  }

  get #address(): Address {
    const { addresses } = this.#target;
    return addresses[this.#addressNumber % addresses.length] ?? addresses[0];
  }

  /** The Cluster and Sentinel clients go through all addresses themselves. */
  get #usesOneAddress(): boolean {
    return !this.#target.sentinel && this.#topology.clusterNodes.length === 0;
  }

  #currentSession(): Session {
    if (!this.#session || this.#session.ended) {
      this.#session = new Session(
        (owner) => connect(this.#target, this.#address, this.#topology, this.#key, owner),
        this.#onChange,
      );
    }
    return this.#session;
  }

  #turnToNextAddress(): void {
    this.#session = undefined;
    if (this.#usesOneAddress) this.#addressNumber++;
  }

  // A new error with no `cause`: those of ioredis carry the command's arguments, and so the password.
  #explain(error: unknown, address: Address, uncertain: boolean): RedisFailure {
    const { password, sentinel } = this.#target;
    let cause = (messageOf(error) || String(codeOf(error))).trim().replace(/\.$/, '');
    for (const secret of [password, sentinel?.password]) if (secret) cause = cause.replaceAll(`'${secret}'`, '***');
    const advice = ADVICE.find(([pattern]) => pattern.test(cause))?.[1];
    const where = `${sentinel ? `"${sentinel.name}" of the Sentinel ` : ''}at ${formatAddress(address)}`;
    const what = `Redis ${where} ${isRefusal(error) ? 'refused a request' : 'is unreachable'}: ${cause}.`;
    return new RedisFailure(advice ? `${what} ${advice}` : what, uncertain);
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
