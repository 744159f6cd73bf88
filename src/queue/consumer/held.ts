import type { Settlement } from '../store/exchange.ts';
import type { Lane } from '../store/keys.ts';
import type { GiveBack } from '../store/lease.ts';
import { pageLength } from '../store/store.ts';
import type { Delivery } from './runner.ts';

/** The messages that a consumer holds: ready to start, running, or settled but not yet recorded in Redis. */
export class HeldMessages {
  ready: Delivery[] = [];
  /** A suspect that is ready, and waits for the others to finish. */
  isolated: Delivery | undefined;
  readonly running = new Set<Delivery>();
  settled: Settlement[] = [];
  /** Redis holds, or may hold, messages for us that we will not run. */
  mustGiveBack = false;
  #nextTicket = 1;

  get count(): number {
    return this.ready.length + (this.isolated ? 1 : 0) + this.running.size + this.settled.length;
  }

  get hasUnrecorded(): boolean {
    return this.settled.length > 0 || this.mustGiveBack;
  }

  /** Puts it behind those of its own lane and of more urgent ones. */
  addReady(delivery: Delivery, lanes: readonly Lane[]): void {
    const last = this.ready.at(-1);
    const rank = ({ lane }: Delivery): number => lanes.indexOf(lane);
    if (!last || last.lane === delivery.lane) this.ready.push(delivery);
    else this.ready.splice(this.ready.findLastIndex((other) => rank(other) <= rank(delivery)) + 1, 0, delivery);
  }

  start(): void {
    const next = this.ready.shift();
    if (next) this.running.add(next);
  }

  settle(delivery: Delivery, settlement: Settlement): void {
    this.running.delete(delivery);
    this.settled.push(settlement);
    if (settlement.move.to === 'front') this.giveBackReady();
  }

  /** For one that was started, in case it has no answer. */
  abandon(delivery: Delivery): void {
    if (this.running.delete(delivery)) this.giveBackReady();
  }

  giveBackReady(): void {
    this.ready = [];
    this.isolated = undefined;
    this.mustGiveBack = true;
  }

  /** As many as fit in one request. */
  takeSettled(): Settlement[] {
    const bytesOf = ({ claim, move }: Settlement): number => claim.raw.length + (move.state?.length ?? 0);
    return this.settled.splice(0, pageLength(this.settled, bytesOf));
  }

  /** The first of that many tickets. */
  takeTickets(count: number): number {
    this.#nextTicket += Math.max(1, count);
    return this.#nextTicket - Math.max(1, count);
  }

  /** All that Redis holds for us but what is running or unrecorded, also the claims of a reply that never arrived. */
  takeSurplus(): GiveBack {
    this.mustGiveBack = false;
    const keep = [...this.running, ...this.settled.map(({ claim }) => claim)];
    return ['surplus', this.#nextTicket, ...keep.map(({ ticket }) => ticket)];
  }

  /** After a request that may or may not have been carried out. */
  restore(settlements: readonly Settlement[]): void {
    this.settled = [...settlements, ...this.settled];
    this.giveBackReady();
  }
}
