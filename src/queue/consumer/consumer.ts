import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { Failure, messageOf } from '../../core/failure.ts';
import type { QueueSpec } from '../../core/queue-spec.ts';
import { uptimeMs, Wakeup } from '../clock.ts';
import { readEnvelope, wrapBareValue } from '../envelope.ts';
import { newConsumerId } from '../identity.ts';
import { printable } from '../printable.ts';
import {
  type Claim,
  type ExchangeReply,
  type ExchangeRequest,
  exchange,
  exchangeKeys,
  markRunning,
  type Participant,
  POLL_MS,
} from '../store/exchange.ts';
import { lanesOf, queuesOf, type StateKeys, stateKeysOf } from '../store/keys.ts';
import { CUT_OFF_MS, giveAllBack, SERIAL_LEASE_MS } from '../store/lease.ts';
import { Store } from '../store/store.ts';
import { Arrivals } from './arrivals.ts';
import { isolationMs, killsConsumers, suspectWeights, weightOf } from './crashes.ts';
import { decide, failedRunOf, isFirstRun } from './decide.ts';
import { HeldMessages } from './held.ts';
import { HoldBack } from './hold-back.ts';
import { Isolation } from './isolation.ts';
import { Lease } from './lease.ts';
import { RunnerPool } from './pool.ts';
import { Prefetch, STALE } from './prefetch.ts';
import type { Answer, Delivery, Runner } from './runner.ts';
import { Standing } from './standing.ts';

/** How often it asks whether another consumer has succeeded, after a failure of its own. */
const STREAK_POLL_MS = 2000;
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
  /** Told often when Redis last renewed the lease, in `uptimeMs`. */
  readonly onRenewed?: ((atMs: number) => void) | undefined;
}

/** Takes messages from Redis to its handlers and records what became of them, with one request in flight at a time. */
export class Consumer {
  /** Resolves after the first try at Redis, reached or not. Rejects if the settings are refused. */
  readonly started: Promise<void>;
  /** Resolves after `stop`. Rejects if the consumer could not go on. */
  readonly finished: Promise<void>;

  readonly #options: ConsumerOptions;
  readonly #store: Store;
  readonly #participant: Participant;
  readonly #pool: RunnerPool;
  readonly #prefetch: Prefetch;
  readonly #isolation: Isolation;
  readonly #arrivals: Arrivals;
  readonly #lease: Lease;
  readonly #holdBack: HoldBack;
  readonly #held = new HeldMessages();
  readonly #wakeup = new Wakeup();
  readonly #standing: Standing;
  #stopping = false;
  #fatal: unknown;
  #everJoined = false;
  #doubtsLease = false;
  #wasHolding = false;
  #saidHeld = false;
  #outage: 'none' | 'away' | 'refused' = 'none';
  #mayHaveMessages = true;
  /** The reply to the last request for messages. */
  #lastHeard = { more: false, standsBy: false, isQuiet: false, atMs: 0 };
  #probe: Delivery | undefined;
  /** When it last saw that another consumer had the serial turn. */
  #stoodByAtMs = Number.NEGATIVE_INFINITY;
  #claimsAfterMs = 0;

  constructor(options: ConsumerOptions) {
    const { url, spec } = options;
    this.#options = options;
    this.#store = new Store(url, spec, 0);
    this.#lease = new Lease(spec.serial);
    this.#holdBack = new HoldBack(spec);
    const [consumer, lanes] = [newConsumerId(), lanesOf(spec, queuesOf(spec))];
    this.#participant = {
      consumer,
      lanes,
      keys: exchangeKeys(this.#store, consumer, lanes, spec),
      serial: spec.serial,
      resultTtlMs: spec.resultTtlMs,
      rate: spec.rate,
      freeUnique: spec.freeUnique,
      leaseMs: this.#lease.lengthMs,
      weights: suspectWeights(spec.concurrency),
    };
    this.#standing = new Standing(lanes);
    this.#arrivals = new Arrivals(url, spec, lanes, () => this.#lookForMessages());
    this.#prefetch = new Prefetch(spec.serial ? 1 : spec.concurrency);
    this.#pool = new RunnerPool(spec, options.newRunner, this.#held, this.#prefetch, {
      mayStart: ({ readySinceMs }, nowMs) =>
        nowMs - readySinceMs < this.#prefetch.staleMs && this.#lease.validAt(nowMs),
      onAnswer: (delivery, answer) => this.#settle(delivery, answer),
      onFree: () => this.#wakeup.wake(),
      onFatal: (error) => this.#fail(error),
    });
    this.#isolation = new Isolation(this.#held, this.#pool);
    this.started = this.#start();
    this.finished = this.#live();
  }

  /** Finishes what is running, and returns the rest in order. */
  stop(): Promise<void> {
    this.#stopping = true;
    if (this.#held.ready.length > 0 || this.#held.isolated) this.#held.giveBackReady();
    this.#wakeup.wake();
    return this.finished;
  }

  async #start(): Promise<void> {
    const { url, log, killWhenBlockedMs, supervised } = this.#options;
    const { consumer, leaseMs } = this.#participant;
    const term = { consumer, leaseMs, registrationJson: this.#standing.registration.json };
    const renewal = { url, namespace: this.#store.namespace, term, killWhenBlockedMs, mayKill: supervised };
    await this.#lease.startRenewing(renewal, ({ lost, text }) => {
      if (!lost) return log(text);
      this.#doubtsLease = true;
      this.#wakeup.wake();
    });
    await this.#exchange(0);
    if (this.#fatal) throw this.#fatal;
  }

  async #live(): Promise<void> {
    const watchdog = setInterval(() => this.#watch(), STALE.ms);
    try {
      await this.started;
      await this.#consume();
      await this.#leave();
    } finally {
      this.#lease.stopRenewing();
      this.#arrivals.close();
      this.#store.connection.close();
      // The timer keeps the process alive until the handlers have exited.
      await this.#pool.close().finally(() => clearInterval(watchdog));
    }
    if (this.#fatal) throw this.#fatal;
  }

  async #consume(): Promise<void> {
    const held = this.#held;
    // A serial handler may outlive its timeout. Where nothing can end it, the turn is kept until it returns.
    const awaitsHandler = this.#participant.serial && !this.#options.supervised;
    while (!this.#stopping || held.running.size > 0 || (awaitsHandler && this.#pool.busy)) {
      const { want, probe } = this.#demand(uptimeMs());
      const claims = want > 0 && this.#mayHaveMessages && this.#pool.isRunningLow;
      const reports = (held.hasUnrecorded && !this.#pool.hasLongBatch) || !this.#standing.registration.recorded;
      if (claims || reports || this.#doubtsLease) await this.#exchange(want, probe);
      else await this.#wakeup.wait();
    }
  }

  /** How many messages to claim now, and which. */
  #demand(nowMs: number): { want: number; probe?: ExchangeRequest['probe'] } {
    if (this.#stopping || nowMs < this.#claimsAfterMs || this.#isolation.advance(nowMs)) return { want: 0 };
    // With no backlog, a new message is for a consumer that can start it.
    if (!this.#holdBack.holding) return { want: this.#lastHeard.more || this.#pool.hasIdle ? this.#pool.wanted : 0 };
    const isProbing = this.#probe !== undefined && this.#held.running.has(this.#probe);
    const probe = isProbing || !this.#pool.hasIdle ? null : this.#holdBack.probeAt(nowMs);
    return probe === null ? { want: 0 } : { want: 1, probe: probe === 'oldest' ? undefined : probe };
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
    if (!this.#everJoined || (this.#participant.serial && this.#pool.busy)) return;
    this.#lease.hasTurn = false;
    // If this fails, the lease runs out and does the same.
    await giveAllBack(this.#store, this.#participant.consumer, ['left']).catch(() => {});
  }

  async #exchange(wanted: number, probe?: ExchangeRequest['probe']): Promise<void> {
    const [held, registration] = [this.#held, this.#standing.registration];
    const request = this.#takeRequest(wanted, probe);
    const expected = held.count;
    const sentAtMs = uptimeMs();
    if (request.want > 0) this.#mayHaveMessages = false;
    // A standby of quiet queues does not ask, so for all it knows the other has had the turn until now.
    if (this.#lastHeard.isQuiet) this.#stoodByAtMs = sentAtMs;
    if (request.want > 0) this.#lastHeard.isQuiet = false;
    try {
      const reply = await exchange(this.#store, this.#participant, registration.json, request).catch((error) => {
        held.restore(request.settlements);
        throw error;
      });
      // The first request also has to connect.
      if (this.#everJoined && this.#outage === 'none') this.#prefetch.requested(uptimeMs() - sentAtMs);
      if (this.#outage !== 'none') this.#options.log('Redis is back.');
      this.#outage = 'none';
      registration.recorded = true;
      if (reply.lost && this.#everJoined) this.#onLeaseLost(expected + request.settlements.length);
      this.#everJoined = true;
      this.#lease.renewed(sentAtMs);
      const mayClaim = !this.#stopping && sentAtMs >= this.#claimsAfterMs;
      if (reply.holding > expected || (!mayClaim && reply.claims.length > 0)) held.giveBackReady();
      if (request.want > 0) this.#onClaims(request, reply);
      if (request.fence) await this.#giveBackSurplus();
    } catch (error) {
      await this.#waitOutError(error);
    }
  }

  #takeRequest(wanted: number, probe: ExchangeRequest['probe']): ExchangeRequest {
    const held = this.#held;
    const { weights, serial } = this.#participant;
    // Nothing is claimed until what goes back is in its place again.
    const want = held.mustGiveBack ? 0 : wanted;
    let room = this.#options.spec.concurrency;
    for (const { crashes } of held.running) room -= weightOf(weights, crashes);
    for (const { crashes } of held.ready) room -= weightOf(weights, crashes);
    this.#doubtsLease = false;
    return {
      settlements: held.takeSettled(),
      firstTicket: held.takeTickets(want),
      fence: held.mustGiveBack,
      want,
      probe,
      probePlace: this.#holdBack.probePlace,
      costly: this.#holdBack.probesAreCostly,
      free: this.#pool.free,
      room,
      hadTurn: serial && this.#lease.hasTurn && this.#lease.validAt(uptimeMs()),
      register: !this.#standing.registration.recorded,
      news: this.#holdBack.takeNews(),
    };
  }

  async #giveBackSurplus(): Promise<void> {
    const held = this.#held;
    this.#mayHaveMessages = true;
    // A retry that is not yet recorded goes back too, and its place is in front.
    if (held.settled.some(({ move }) => move.to === 'front')) return;
    this.#prefetch.gaveBack();
    await giveAllBack(this.#store, this.#participant.consumer, held.takeSurplus()).catch((error) => {
      held.giveBackReady();
      throw error;
    });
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
    this.#prefetch.disconnected();
    await sleep(POLL_MS);
  }

  #onClaims({ probe }: ExchangeRequest, reply: ExchangeReply): void {
    const { claims, more, waitMs, standsBy, isQuiet, streak, paused, rateWaitMs } = reply;
    const [held, nowMs] = [this.#held, uptimeMs()];
    this.#lastHeard = { more, standsBy, isQuiet, atMs: nowMs };
    if (paused.length > 0 && held.ready.some(({ lane }) => paused.includes(lane))) held.giveBackReady();
    if (standsBy && this.#participant.serial) this.#stoodByAtMs = nowMs;
    const isIdle = claims.length + held.count === 0 && !standsBy && probe !== 'untried';
    this.#standing.heard(reply, claims.length + held.count === 0, nowMs);
    this.#holdBack.heard(streak, isIdle, nowMs);
    if (isIdle && !this.#stopping) this.#pool.prepare();
    this.#followHoldBack();
    // What was claimed before a give-back was decided goes back with the rest, in order.
    if (!held.mustGiveBack && claims.length > 0) this.#admit(claims);
    if (held.mustGiveBack || more) this.#mayHaveMessages = true;
    else if (isQuiet) this.#arrivals.expect(0, { paused, standsBy });
    else this.#arrivals.expect(rateWaitMs || (probe === 'untried' ? POLL_MS : waitMs), { paused, standsBy: false });
  }

  #admit(claims: readonly Claim[]): void {
    const { spec, onRenewed } = this.#options;
    const tracked: [Claim, StateKeys][] = [];
    const nowMs = uptimeMs();
    this.#lease.showIdle(false);
    for (const claim of claims) {
      const delivery = this.#read(claim, nowMs);
      if (!delivery) continue;
      const { crashes, stateKeys } = delivery;
      if (crashes && killsConsumers(crashes, spec.maxAttempts) && !this.#holdBack.blamesHandler) {
        this.#settle(delivery, {
          kind: 'unusable',
          error: `its consumer died ${crashes.deaths} times while running it`,
        });
        continue;
      }
      if (stateKeys) tracked.push([claim, stateKeys]);
      if (this.#holdBack.holding) this.#probe = delivery;
      const lengthMs = crashes ? isolationMs(crashes, this.#participant.weights, spec.maxAttempts) : 0;
      if (lengthMs > 0) this.#isolation.begin(delivery, lengthMs, nowMs);
      else this.#held.addReady(delivery, this.#participant.lanes);
    }
    // Written before any handler can block the event loop. An outage shows in the next exchange.
    if (tracked.length > 0) markRunning(this.#store, this.#participant, tracked).catch(() => {});
    if (spec.serial) this.#lease.hasTurn = true;
    onRenewed?.(this.#lease.renewedAtMs);
    this.#pool.dispatch();
  }

  #read(claim: Claim, readySinceMs: number): Delivery | null {
    const { lane, ticket, raw, crashes } = claim;
    const envelope = lane.bare ? wrapBareValue(raw, lane.queue) : readEnvelope(raw);
    const stateKeys = envelope?.fields.track === true ? stateKeysOf(this.#store.base, envelope.fields) : undefined;
    if (envelope) return { lane, ticket, raw, crashes, envelope, stateKeys, readySinceMs };
    this.#held.settled.push({ claim, move: { to: 'failed' } });
    const fault = lane.bare ? 'is not JSON' : 'is not a JSON object with "data"';
    this.#options.log(printable(`A message of ${lane.queue} ${fault}, and is moved to the failed list as it is.`));
    return null;
  }

  #settle(delivery: Delivery, answer: Answer): void {
    const run = failedRunOf(delivery, answer, delivery === this.#probe, this.#options.spec);
    if (answer.kind === 'done') this.#holdBack.succeeded(delivery.lane.queue, isFirstRun(delivery.envelope));
    this.#standing.answered(run);
    const counts = run === null || this.#holdBack.failed(run, uptimeMs());
    const { move, note } = decide(delivery, answer, this.#options.spec, counts);
    this.#held.settle(delivery, { claim: delivery, move, stateKeys: delivery.stateKeys });
    if (note) this.#options.log(note);
    this.#followHoldBack();
    this.#wakeup.wake();
  }

  /** Acts on what has changed. */
  #followHoldBack(): void {
    const { holding, failing } = this.#holdBack;
    if (holding !== this.#wasHolding) this.#mayHaveMessages = true;
    if (holding && !this.#wasHolding) this.#held.giveBackReady();
    this.#wasHolding = holding;
    this.#standing.update(holding, failing, this.#pool.isChecking, this.#holdBack.lastError);
    const isHeld = holding && failing !== undefined;
    if (isHeld !== this.#saidHeld) {
      const held = `Holding back the queue until a message succeeds. The last error: ${failing}`;
      this.#options.log(isHeld ? printable(held) : 'The queue is no longer held back.');
    }
    this.#saidHeld = isHeld;
  }

  #lookForMessages(): void {
    this.#mayHaveMessages = true;
    this.#wakeup.wake();
  }

  #watch(): void {
    const [held, nowMs] = [this.#held, uptimeMs()];
    this.#lease.showResponsive();
    this.#options.onRenewed?.(this.#lease.renewedAtMs);
    if (nowMs - this.#lease.renewedAtMs >= CUT_OFF_MS) this.#stopHandlers('it is cut off from Redis');
    this.#lease.showIdle(held.count === 0 && (!this.#lastHeard.standsBy || this.#lastHeard.isQuiet));
    const waitedMs = held.ready.reduce((most, { readySinceMs }) => Math.max(most, nowMs - readySinceMs), 0);
    if (waitedMs >= this.#prefetch.staleMs) {
      this.#prefetch.stalled(waitedMs);
      held.giveBackReady();
    }
    if (this.#holdBack.lastError !== undefined && nowMs - this.#lastHeard.atMs >= STREAK_POLL_MS)
      this.#mayHaveMessages = true;
    this.#holdBack.review(held.running.size === 0, nowMs);
    this.#followHoldBack();
    // Probes and isolation go by the clock.
    this.#wakeup.wake();
  }

  #onLeaseLost(heldCount: number): void {
    // Redis has forgotten the turn that another had. That one may be frozen or cut off, with its handler running.
    this.#claimsAfterMs = this.#stoodByAtMs + SERIAL_LEASE_MS;
    this.#stopHandlers('it was taken for dead, or Redis lost its data');
    if (heldCount === 0) return;
    this.#options.log(
      'This consumer has lost the messages that it held: it was taken for dead, or Redis lost its data.',
    );
    this.#held.giveBackReady();
  }

  // A process that is not serial finishes its message, which another consumer may run too: it can only be killed.
  #stopHandlers(cause: string): void {
    const { serial, handler } = this.#options.spec;
    this.#lease.hasTurn = false;
    const reason = `the consumer has lost its ${serial ? 'serial turn' : 'lease'}: ${cause}`;
    if (serial || handler === 'module') this.#pool.interrupt(reason);
  }

  #fail(error: unknown): void {
    this.#fatal ??= error;
    void this.stop();
  }
}
