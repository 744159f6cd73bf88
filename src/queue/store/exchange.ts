import type { QueueSpec } from '../../core/queue-spec.ts';
import type { Lane } from './keys.ts';
import { CRASHES_BEFORE_ISOLATION, LEASE_MS } from './lease.ts';
import type { Store } from './store.ts';

/** How often to ask again when waiting for a message would not help: a serial turn, a pause, an outage. */
export const POLL_MS = 200;
const LIMITS = { pollMs: POLL_MS, leaseMs: LEASE_MS, crashesBeforeIsolation: CRASHES_BEFORE_ISOLATION };

/** A consumer as Redis knows it. */
export interface Registration extends Pick<QueueSpec, 'serial' | 'resultTtlMs'> {
  readonly id: string;
  readonly lanes: readonly Lane[];
}

/** A message that a consumer holds. Tickets are never used twice, so equal messages stay apart. */
export interface Claim {
  readonly lane: Lane;
  readonly ticket: string;
  readonly raw: Buffer;
}

export interface Move {
  /** `front` is the head of its queue, which then pauses for the delay. */
  readonly to: 'nowhere' | 'delayed' | 'front' | 'failed';
  readonly delayMs?: number;
  /** The message as it is to be stored; if left out, as it was. */
  readonly text?: string;
  /** The final state of a tracked message. */
  readonly state?: string | undefined;
}

export interface Settlement {
  readonly claim: Claim;
  readonly move: Move;
}

export interface ExchangeRequest {
  readonly settlements: readonly Settlement[];
  /** If given, all other held messages go back, also those of a reply that never arrived. */
  readonly keep: readonly Claim[] | undefined;
  readonly want: number;
  /** Higher in each request, so it also tells a late one. */
  readonly firstTicket: number;
}

export interface ExchangeReply {
  /** Redis did not know this consumer: it is new, or was taken for dead. */
  readonly joined: boolean;
  /** Before the new claims. */
  readonly holding: number;
  /** Above 0, messages may be waiting that cannot be claimed yet. */
  readonly waitMs: number;
  /** Above 0, the one claim is a suspect that has outlived this many consumers. */
  readonly crashes: number;
  readonly claims: readonly Claim[];
}

export async function exchange(
  store: Store,
  registration: Registration,
  request: ExchangeRequest,
): Promise<ExchangeReply> {
  const { id, lanes, serial, resultTtlMs } = registration;
  const { want, firstTicket } = request;
  const done = lanes.map((): string[] => []);
  const moves: unknown[] = [];
  const texts: string[] = [];
  for (const { claim, move } of request.settlements) {
    const index = lanes.indexOf(claim.lane);
    if (move.to === 'nowhere' && move.state === undefined) {
      done[index]?.push(claim.ticket);
    } else {
      moves.push([index + 1, claim.ticket, move.to, move.delayMs ?? 0]);
      texts.push(move.text ?? '', move.state ?? '');
    }
  }
  const keep = request.keep?.map((claim) => claim.ticket);
  const header = JSON.stringify({ done, moves, keep, want, firstTicket, serial, resultTtlMs, ...LIMITS });

  type Reply = [number, number, number, number, Buffer[][]];
  const args = [id, JSON.stringify({ lanes }), header, ...texts];
  const [joined, holding, waitMs, crashes, claimed] = await store.run<Reply>('exchange', args, lanes);
  let ticket = firstTicket;
  const claims = lanes.flatMap(
    (lane, index) => claimed[index]?.map((raw) => ({ lane, ticket: `${ticket++}`, raw })) ?? [],
  );
  return { joined: joined === 1, holding, waitMs, crashes, claims };
}
