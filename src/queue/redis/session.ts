import type { Redis } from 'ioredis';
import { after, uptimeMs } from '../clock.ts';
import type { Client, ClientOwner } from './clients.ts';
import { type OnChange, Tracking } from './tracking.ts';

const TICK_MS = 250;
/** A large message may take a while to upload before any answer can come. */
const SLOWEST_UPLOAD_BYTES_PER_MS = 1000;

export type Request<T> = (client: Client, session: Session) => Promise<T>;

/** The socket was lost after the request was written, so Redis may have carried it out. */
export class Unanswered extends Error {}

/** Whether Redis has answered with this error. The Cluster client wraps the last of too many redirections. */
export function isRefusal(error: unknown): boolean {
  return error instanceof Error && (error.name === 'ReplyError' || /Last error: ReplyError/.test(error.message));
}

/** One client, from connect to close. It ends at the first request that gets no answer. */
export class Session implements ClientOwner {
  readonly tracking: Tracking | undefined;
  readonly #clients: Client[] = [];
  readonly #carriers: Redis[] = [];
  /** Each rejects a request that is waiting. */
  readonly #pending = new Set<(reason: Error) => void>();
  readonly #connecting: Promise<void>;
  #client: Client | undefined;
  #endedBy: Error | null = null;
  #watchdog: NodeJS.Timeout | undefined;
  /** The shortest so far. */
  #roundTripMs = Number.POSITIVE_INFINITY;

  constructor(connect: (owner: ClientOwner) => Promise<Client>, onChange?: OnChange) {
    this.tracking = onChange && new Tracking(onChange);
    this.#connecting = connect(this).then(
      (client) => {
        this.#client = client;
      },
      (error: Error) => this.end(error),
    );
  }

  get connected(): boolean {
    return this.#client !== undefined;
  }

  get ended(): boolean {
    return this.#endedBy !== null;
  }

  send<T>(request: Request<T>, silenceLimitMs: number, doubtMs?: number): Promise<T> {
    return new Promise((resolve, reject) => {
      let written = false;
      const doubt = doubtMs === undefined ? undefined : this.#doubt(doubtMs, () => this.#pending.has(fail));
      const forget = (): void => {
        clearTimeout(doubt);
        if (this.#pending.delete(fail) && this.#pending.size === 0) clearInterval(this.#watchdog);
      };
      const fail = (error: Error): void => {
        forget();
        reject(written && !isRefusal(error) ? new Unanswered(error.message) : error);
      };
      const write = (): void => {
        if (this.#endedBy || !this.#client) return;
        written = true;
        const writtenAtMs = uptimeMs();
        request(this.#client, this).then(
          (reply) => {
            this.#roundTripMs = Math.min(this.#roundTripMs, uptimeMs() - writtenAtMs);
            forget();
            resolve(reply);
          },
          (error: Error) => (isRefusal(error) ? fail(error) : this.end(error)),
        );
      };
      if (this.#endedBy) return reject(this.#endedBy);
      if (this.#pending.add(fail).size === 1) this.#watch(silenceLimitMs);
      if (this.#client) write();
      else void this.#connecting.then(write);
    });
  }

  /** See `Tracking`. */
  async watch<T>(request: () => Promise<T>): Promise<T | null> {
    return this.tracking ? this.tracking.read(this.#carriers, request) : null;
  }

  own<Kind extends Client>(client: Kind): Kind {
    if (this.#endedBy) throw this.#endedBy;
    this.#clients.push(client);
    return client;
  }

  carries(client: Redis): void {
    this.#carriers.push(client);
    // The watchdog keeps the process alive while an answer is due; an idle socket does not.
    client.once('connect', () => client.stream.unref());
  }

  end(reason: Error): void {
    if (this.#endedBy) return;
    this.#endedBy = reason;
    // A refusal of one request says nothing of the others that were written.
    for (const fail of this.#pending) fail(this.#client ? new Error(reason.message) : reason);
    for (const client of this.#clients) if (client.status !== 'end') client.disconnect();
  }

  #total(counter: 'bytesRead' | 'writableLength'): number {
    return this.#carriers.reduce((sum, { stream }) => sum + (stream?.[counter] ?? 0), 0);
  }

  #doubt(doubtMs: number, isWaiting: () => boolean): NodeJS.Timeout {
    const bytesRead = this.#total('bytesRead');
    const check = (): void => {
      if (isWaiting() && this.#total('bytesRead') === bytesRead) this.end(new Error('it does not answer'));
    };
    // The immediate lets an answer that is waiting be read first, however late the timer.
    return after(doubtMs + this.#roundTripMs, () => setImmediate(check));
  }

  // Counts ticks, not time: after a handler has blocked the event loop, the answer is waiting to be read.
  #watch(limitMs: number): void {
    let silentMs = 0;
    let bytesRead = this.#total('bytesRead');
    let connected = false;
    let uploadBytes = 0;
    this.#watchdog = setInterval(() => {
      const silent = this.#total('bytesRead') === bytesRead;
      silentMs = silent ? silentMs + TICK_MS : TICK_MS;
      // What is written during a silence does not excuse it, or a busy sender would never time out.
      uploadBytes = Math.min(
        silent && connected ? uploadBytes : Number.POSITIVE_INFINITY,
        this.#total('writableLength'),
      );
      bytesRead = this.#total('bytesRead');
      connected = this.connected;
      const uploadMs = Math.floor(uploadBytes / SLOWEST_UPLOAD_BYTES_PER_MS);
      if (silentMs >= limitMs + uploadMs) this.end(new Error('it does not answer'));
    }, TICK_MS);
  }
}
