import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { Failure, messageOf } from '../../core/failure.ts';
import type { QueueSpec } from '../../core/queue-spec.ts';
import { uptimeMs, Wakeup } from '../clock.ts';
import { readEnvelope, wrapBareValue } from '../envelope.ts';
import { printable } from '../printable.ts';
import { Connection } from '../redis/connection.ts';
import { type Claim, type ExchangeReply, exchange, POLL_MS, type Registration } from '../store/exchange.ts';
import { lanesOf, queuesOf } from '../store/keys.ts';
import { CRASHES_BEFORE_ISOLATION, leave } from '../store/lease.ts';
import { Store } from '../store/store.ts';
import { Arrivals } from './arrivals.ts';
import { decide } from './decide.ts';
import { HeldMessages } from './held.ts';
import { Lease } from './lease.ts';
import { RunnerPool } from './pool.ts';
import type { Answer, Delivery, Runner } from './runner.ts';

/** Messages claimed ahead that have not started by then are behind a slow one: others should have them. */
const STALE_MS = 100;
/** How long a stop waits for Redis to take the last answers. */
const STOP_PATIENCE_MS = 30_000;
/** These mean that the settings are wrong, and that waiting will not help. */
const WRONG_SETTINGS = /WRONGPASS|NOAUTH|NOPERM|CROSSSLOT|WRONGTYPE|DB index|SELECT is not allowed/;

export interface ConsumerOptions {
  readonly url: string;
  readonly spec: QueueSpec;
  readonly newRunner: () => Runner;
  readonly log: (line: string) => void;
  readonly killWhenBlockedMs: number | null;
  /** Its process ends when it does, with any handler still running, and is started again. */
  readonly supervised: boolean;
}

/** Takes messages from Redis to its handlers and records what became of them, with one request in flight at a time. */
export class Consumer {
  /** Resolves after the first try at Redis, reached or not. Rejects if the settings are refused. */
  readonly started: Promise<void>;
  /** Resolves after `stop`. Rejects if the consumer could not go on. */
  readonly finished: Promise<void>;

  readonly #options: ConsumerOptions;
  readonly #store: Store;
  readonly #registration: Registration;
  readonly #pool: RunnerPool;
  readonly #arrivals: Arrivals;
  readonly #held = new HeldMessages();
  readonly #lease = new Lease();
  readonly #wakeup = new Wakeup();
  #stopping = false;
  #fatal: unknown;
  #everJoined = false;
  #outage: 'none' | 'away' | 'refused' = 'none';
  #mayHaveMessages = true;
  #poll: NodeJS.Timeout | undefined;
  #readySinceMs = 0;
  #suspect: Delivery | undefined;

  constructor(options: ConsumerOptions) {
    const { url, spec } = options;
    this.#options = options;
    this.#store = new Store(new Connection(url), { prefix: spec.prefix, keys: spec.keys });
    const id = `${hostname()}-${process.pid}-${randomUUID().slice(0, 8)}`;
    this.#registration = {
      id,
      lanes: lanesOf(spec, queuesOf(spec)),
      serial: spec.serial,
      resultTtlMs: spec.resultTtlMs,
    };
    this.#arrivals = new Arrivals(url, this.#registration.lanes, () => this.#lookForMessages());
    this.#pool = new RunnerPool(spec, options.newRunner, this.#held, {
      mayStart: (nowMs) => nowMs - this.#readySinceMs < STALE_MS && this.#lease.validAt(nowMs),
      onAnswer: (delivery, answer) => this.#settle(delivery, answer),
      onFree: () => this.#wakeup.wake(),
      onFatal: (error) => this.#fail(error),
    });
    this.started = this.#start();
    this.finished = this.#live();
  }

  /** Finishes what is running, and returns the rest in order. */
  stop(): Promise<void> {
    this.#stopping = true;
    if (this.#held.ready.length > 0) this.#held.giveBackReady();
    this.#wakeup.wake();
    return this.finished;
  }

  async #start(): Promise<void> {
    const { url, log, killWhenBlockedMs } = this.#options;
    const renewal = { url, namespace: this.#store.namespace, consumer: this.#registration.id, killWhenBlockedMs };
    await this.#lease.startRenewing(renewal, log);
    await this.#exchange(0);
    if (this.#fatal) throw this.#fatal;
  }

  async #live(): Promise<void> {
    const watchdog = setInterval(() => this.#watch(), STALE_MS);
    try {
      await this.started;
      await this.#consume();
      await this.#leave();
    } finally {
      clearTimeout(this.#poll);
      this.#lease.stopRenewing();
      this.#arrivals.close();
      this.#store.connection.close();
      // The timer keeps the process alive until the handlers have exited.
      await this.#pool.close().finally(() => clearInterval(watchdog));
    }
    if (this.#fatal) throw this.#fatal;
  }

  async #consume(): Promise<void> {
    // A serial handler may outlive its timeout. Where nothing can end it, the turn is kept until it returns.
    const awaitsHandler = this.#registration.serial && !this.#options.supervised;
    while (!this.#stopping || this.#held.running.size > 0 || (awaitsHandler && this.#pool.busy)) {
      const alone = this.#suspect !== undefined && this.#held.running.has(this.#suspect);
      const want = this.#stopping || alone ? 0 : this.#pool.wanted;
      const claims = want > 0 && this.#mayHaveMessages && (this.#pool.hasIdle || this.#held.ready.length === 0);
      if (claims || (this.#held.hasUnrecorded && !this.#pool.hasLongBatch)) await this.#exchange(want);
      else await this.#wakeup.wait();
    }
  }

  async #leave(): Promise<void> {
    const deadlineMs = uptimeMs() + STOP_PATIENCE_MS;
    if (this.#held.mustGiveBack && this.#outage === 'none') await this.#exchange(0);
    while (this.#held.settled.length > 0) {
      if (uptimeMs() > deadlineMs) {
        const count = this.#held.settled.length;
        throw new Failure(`Redis stayed away. Messages that were handled and will be delivered again: ${count}.`);
      }
      await this.#exchange(0);
    }
    // A serial handler that has outlived its timeout is still running: the turn must not pass before the lease ends.
    await nextTurn();
    if (!this.#everJoined || (this.#registration.serial && this.#pool.busy)) return;
    // If this fails, the lease runs out and does the same.
    await leave(this.#store, this.#registration.id).catch(() => {});
  }

  async #exchange(want: number): Promise<void> {
    const held = this.#held;
    const request = held.takeRequest(want);
    const expected = held.ready.length + held.running.size;
    const sentAtMs = uptimeMs();
    if (want > 0) this.#mayHaveMessages = false;
    let reply: ExchangeReply;
    try {
      reply = await exchange(this.#store, this.#registration, request);
    } catch (error) {
      held.restore(request);
      return this.#waitOutError(error);
    }
    if (this.#outage !== 'none') this.#options.log('Redis is back.');
    this.#outage = 'none';
    if (reply.joined && this.#everJoined && expected + request.settlements.length > 0) this.#lostClaims();
    this.#everJoined = true;
    this.#lease.renewed(sentAtMs);
    if (reply.holding > expected || (this.#stopping && reply.claims.length > 0)) held.giveBackReady();
    // What was claimed before a give-back was decided goes back with the rest, in order.
    if (held.mustGiveBack || (want > 0 && reply.claims.length === want)) this.#mayHaveMessages = true;
    else if (want > 0) this.#awaitMessages(reply.waitMs);
    else if (request.keep) this.#mayHaveMessages = true;
    if (!held.mustGiveBack) this.#admit(reply);
  }

  async #waitOutError(error: unknown): Promise<void> {
    const refused = WRONG_SETTINGS.test(messageOf(error));
    // `subscribe` can reject only for the first try. After that, a refusal is logged and tried again.
    const heard = this.#options.supervised || this.#outage === 'none';
    if (refused && heard && !this.#everJoined) return this.#fail(error);
    if (this.#outage === 'none' || (refused && this.#outage === 'away')) {
      this.#options.log(`${printable(messageOf(error))} Waiting for it.`);
      this.#outage = refused ? 'refused' : 'away';
    }
    this.#mayHaveMessages = true;
    await sleep(POLL_MS);
  }

  #admit({ claims, crashes }: ExchangeReply): void {
    const { ready } = this.#held;
    for (const claim of claims) {
      const delivery = this.#read(claim);
      if (!delivery) continue;
      if (crashes > Math.max(CRASHES_BEFORE_ISOLATION, this.#options.spec.maxAttempts)) {
        this.#settle(delivery, { kind: 'discard', error: `its consumer died ${crashes} times while running it` });
        continue;
      }
      if (crashes > 0) this.#suspect = delivery;
      ready.push(delivery);
    }
    if (claims.length > 0) this.#readySinceMs = uptimeMs();
    this.#pool.dispatch();
  }

  #read(claim: Claim): Delivery | null {
    const { lane, ticket, raw } = claim;
    const envelope = lane.bare ? wrapBareValue(raw, lane.queue) : readEnvelope(raw);
    if (envelope) return { lane, ticket, raw, envelope };
    this.#held.settled.push({ claim, move: { to: 'failed' } });
    const fault = lane.bare ? 'is not JSON' : 'is not a JSON object with "data"';
    this.#options.log(printable(`A message of ${lane.queue} ${fault}, and is moved to the failed list as it is.`));
    return null;
  }

  #settle(delivery: Delivery, answer: Answer): void {
    const { move, note } = decide(delivery, answer, this.#options.spec);
    this.#held.settle(delivery, move);
    if (note) this.#options.log(note);
    this.#wakeup.wake();
  }

  #awaitMessages(waitMs: number): void {
    clearTimeout(this.#poll);
    if (waitMs > 0) this.#poll = setTimeout(() => this.#lookForMessages(), waitMs);
    else this.#arrivals.watch();
  }

  #lookForMessages(): void {
    this.#mayHaveMessages = true;
    this.#wakeup.wake();
  }

  #watch(): void {
    const nowMs = uptimeMs();
    this.#lease.showResponsive();
    if (this.#registration.serial && !this.#lease.validAt(nowMs)) this.#pool.interrupt('its serial turn has run out');
    if (this.#held.ready.length > 0 && nowMs - this.#readySinceMs >= STALE_MS) {
      this.#pool.stalled(nowMs - this.#readySinceMs);
      this.#held.giveBackReady();
      this.#wakeup.wake();
    }
  }

  #lostClaims(): void {
    this.#options.log(
      'This consumer has lost the messages that it held: it was taken for dead, or Redis lost its data.',
    );
    this.#held.giveBackReady();
    if (this.#registration.serial) this.#pool.interrupt('its serial turn has passed to another consumer');
  }

  #fail(error: unknown): void {
    this.#fatal ??= error;
    void this.stop();
  }
}
