import type { ExchangeRequest, Move, Settlement } from '../store/exchange.ts';
import type { Delivery } from './runner.ts';

/** The messages that a consumer holds: ready to start, running, or settled but not yet recorded in Redis. */
export class HeldMessages {
  ready: Delivery[] = [];
  readonly running = new Set<Delivery>();
  settled: Settlement[] = [];
  /** Redis holds, or may hold, messages for us that we will not run. */
  mustGiveBack = false;
  #nextTicket = 1;

  start(most: number): Delivery[] {
    const deliveries = this.ready.splice(0, most);
    for (const delivery of deliveries) this.running.add(delivery);
    return deliveries;
  }

  settle(delivery: Delivery, move: Move): void {
    this.running.delete(delivery);
    this.settled.push({ claim: delivery, move });
    if (move.to === 'front') this.giveBackReady();
  }

  /** For deliveries that were started and have no answer. */
  abandon(deliveries: readonly Delivery[]): void {
    for (const delivery of deliveries) if (this.running.delete(delivery)) this.giveBackReady();
  }

  giveBackReady(): void {
    this.ready = [];
    this.mustGiveBack = true;
  }

  get hasUnrecorded(): boolean {
    return this.settled.length > 0 || this.mustGiveBack;
  }

  takeRequest(want: number): ExchangeRequest {
    const keep = this.mustGiveBack ? [...this.running] : undefined;
    const request = { settlements: this.settled, keep, want, firstTicket: this.#nextTicket };
    this.#nextTicket += Math.max(1, want);
    this.settled = [];
    this.mustGiveBack = false;
    return request;
  }

  /** After a request that may or may not have been carried out. */
  restore({ settlements }: ExchangeRequest): void {
    this.settled = [...settlements, ...this.settled];
    this.giveBackReady();
  }
}
