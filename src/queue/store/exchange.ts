import type { QueueSpec } from '../../core/queue-spec.ts';
import { heldKey, type Lane, type StateKeys } from './keys.ts';
import type { LeaseTerm } from './lease.ts';
import type { Store } from './store.ts';

/** How often to ask again when waiting for a message would not help: a serial turn, a pause, an outage. */
export const POLL_MS = 200;

/** What the `consumers` hash holds for each. */
export interface Registration {
  readonly lanes: readonly Lane[];
  /** See `identity.ts`. */
  readonly pidSpace?: string | undefined;
  /** Why its handler gets no work done. */
  readonly failing?: string | undefined;
  /** It has work, and its handler has yet to show that it can do any. */
  readonly unproven?: true | undefined;
  /** The last error, while it has failed each message that it got, and none is left to try. */
  readonly hasOnlyFailed?: string | undefined;
  /** While it is unproven: until when after its start the rate gave it nothing to do. */
  readonly rateWaitMs?: number | undefined;
  /** Consumers of version 0.1 take from a paused queue. */
  readonly heedsPause?: true;
}

/** What is the same in all of a consumer's requests. */
export interface Participant
  extends Pick<QueueSpec, 'serial' | 'resultTtlMs' | 'rate' | 'freeUnique'>,
    Omit<LeaseTerm, 'registrationJson'> {
  readonly lanes: readonly Lane[];
  /** From `exchangeKeys`. */
  readonly keys: readonly string[];
  /** The room that a suspect takes, by its crashes. */
  readonly weights: readonly number[];
}

/** What is known of a message whose consumers have died. */
export interface CrashRecord {
  readonly digest: string;
  readonly deaths: number;
  /** The last of them held no other message. */
  readonly alone: boolean;
}

/** A message that a consumer holds. Tickets are never used twice, so equal messages stay apart. */
export interface Claim {
  readonly lane: Lane;
  readonly ticket: string;
  readonly raw: Buffer;
  readonly crashes: CrashRecord | undefined;
}

export interface Move {
  /** `front` is the head of its queue, which then waits for the delay. */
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
  readonly stateKeys?: StateKeys | undefined;
}

/** Which message to take instead of the oldest. `untried` is the newest that has not failed; `newest` falls back on any. */
export type Probe = 'newest' | 'untried' | 'any';

export interface ExchangeRequest {
  readonly settlements: readonly Settlement[];
  /** Higher in each request, so it also tells a late one. */
  readonly firstTicket: number;
  /** Shuts out earlier requests that are still on their way. */
  readonly fence: boolean;
  readonly want: number;
  readonly probe: Probe | undefined;
  /** For `any`: from 0, the newest, to 1. */
  readonly probePlace: number;
  /** It is a probe that will probably end in the failed list. */
  readonly costly: boolean;
  /** How many messages could start at once. */
  readonly free: number;
  /** What is left for suspects. */
  readonly room: number;
  /** It has the serial turn by its own clock. */
  readonly hadTurn: boolean;
  /** The registration has changed. */
  readonly register: boolean;
  /** For the streak that a queue's consumers share: a success ends it, and these messages have failed since. */
  readonly news: { readonly succeeded: boolean; readonly failures: readonly string[] };
}

export interface ExchangeReply {
  /** Redis did not know this consumer, or its turn: it is new, or was taken for dead. */
  readonly lost: boolean;
  /** Before the new claims. */
  readonly holding: number;
  /** How many different messages have failed, with any consumer, since one succeeded. */
  readonly streak: number;
  /** Above 0, messages may be waiting that cannot be claimed yet. */
  readonly waitMs: number;
  /** It waits because another consumer has the turn, or messages, or for a costly probe. */
  readonly standsBy: boolean;
  /** It stands by for a serial turn, and no message is waiting or held. */
  readonly isQuiet: boolean;
  /** More could have been claimed. */
  readonly more: boolean;
  readonly paused: readonly Lane[];
  /** Above 0, messages are waiting, and the rate lets the next start after this long. */
  readonly rateWaitMs: number;
  readonly claims: readonly Claim[];
}

type Reply = [
  lost: number,
  holding: number,
  streak: number,
  waitMs: number,
  more: number,
  claimed: Buffer[][],
  suspects: [ticket: number, digest: Buffer, deaths: number, alone: number][],
  paused: number[],
  rateWaitMs: number,
  isQuiet: number,
];

export async function exchange(
  store: Store,
  participant: Participant,
  registrationJson: string,
  request: ExchangeRequest,
): Promise<ExchangeReply> {
  const { consumer, lanes, serial, resultTtlMs, leaseMs, weights, rate, freeUnique } = participant;
  const keys = [...participant.keys];
  const done = lanes.map((): string[] => []);
  const survivors: unknown[] = [];
  const moves: unknown[] = [];
  const texts: string[] = [];
  for (const { claim, move, stateKeys } of request.settlements) {
    const index = lanes.indexOf(claim.lane);
    if (claim.crashes) survivors.push([index + 1, claim.crashes.digest]);
    if (move.to === 'nowhere' && move.state === undefined) {
      done[index]?.push(claim.ticket);
    } else {
      const freesUnique = freeUnique.includes(move.to === 'failed' ? 'failed' : 'done');
      moves.push([index + 1, claim.ticket, move.to, move.delayMs ?? 0, freesUnique]);
      texts.push(move.text ?? '', move.state ?? '', ...(stateKeys ?? ['', '']));
      keys.push(...(stateKeys ?? []));
    }
  }
  const { firstTicket, fence, want, probe, costly, free, room, hadTurn, register, news } = request;
  // Spelt out, as spreading the objects would cost more than all the rest of an idle consumer's request.
  const header = JSON.stringify({
    firstTicket,
    fence,
    want,
    probe,
    costly,
    free,
    room,
    hadTurn,
    register,
    news,
    serial,
    resultTtlMs,
    leaseMs,
    weights,
    done,
    survivors,
    moves,
    pollMs: POLL_MS,
    rate: rate ?? undefined,
    place: probe && request.probePlace,
  });

  const args = [consumer, registrationJson, header, ...texts];
  const reply = await store.run<Reply>('exchange', keys, args, { once: true });
  const [lost, holding, streak, waitMs, more, claimed, suspects, paused, rateWaitMs, isQuiet] = reply;
  const records = new Map(
    suspects.map(([ticket, digest, deaths, alone]) => [ticket, { digest: String(digest), deaths, alone: alone === 1 }]),
  );
  const claims: Claim[] = [];
  lanes.forEach((lane, index) => {
    for (const raw of claimed[index] ?? []) {
      const ticket = firstTicket + claims.length;
      claims.push({ lane, ticket: `${ticket}`, raw, crashes: records.size > 0 ? records.get(ticket) : undefined });
    }
  });
  return {
    lost: lost === 1,
    holding,
    streak,
    waitMs: Math.abs(waitMs),
    standsBy: waitMs > 0,
    isQuiet: isQuiet === 1,
    more: more === 1,
    paused: paused.flatMap((number) => lanes[number - 1] ?? []),
    rateWaitMs,
    claims,
  };
}

/** A request of its own, since the keys are known only from the claims. */
export async function markRunning(
  store: Store,
  { consumer, lanes }: Participant,
  tracked: readonly (readonly [Claim, StateKeys])[],
): Promise<void> {
  const rows = tracked.map(([{ lane, ticket }, [result]]) => ({
    held: heldKey(store.base, consumer, lanes.indexOf(lane)),
    ticket,
    result,
  }));
  const keys = new Set(rows.flatMap(({ held, result }) => [held, result]));
  const args = rows.flatMap(({ held, ticket, result }) => [held, ticket, result]);
  await store.run('mark-running', [...keys], args, { once: true });
}

export function exchangeKeys(
  store: Store,
  consumer: string,
  lanes: readonly Lane[],
  { serial, rate }: QueueSpec,
): string[] {
  const keys = store.keys('leases', 'consumers', 'turns', 'fences', 'delayed', 'failed', 'paused');
  keys.push(...store.keys(`streak:${lanes[0]?.queue}`, `probes:${lanes[0]?.queue}`));
  if (serial) keys.push(...store.keys('epoch', ...lanes.map(({ queue }) => `pause:${queue}`)));
  lanes.forEach(({ queue, key }, index) => {
    keys.push(key, heldKey(store.base, consumer, index), ...store.keys(`crashes:${queue}`, `history:${queue}`));
    if (rate) keys.push(...store.keys(`starts:${queue}`, `limited:${queue}`));
  });
  return keys;
}
