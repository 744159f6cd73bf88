/** The first slot after a moment, in Unix milliseconds; null if there is none. */
export type NextSlot = (afterMs: number) => number | null;

/** A slot that is reached this late, on a busy host say, still counts as on time. */
export const ON_TIME_MS = 30_000;
/** A clock that steps back further than this was wrong before, as cron takes it too. Waiting for it would stall the job. */
export const CORRECTION_MS = 3 * 3_600_000;
/** Timers do not follow the wall clock through a step or a suspend, so it is looked at this often. */
export const LONGEST_SLEEP_MS = 10_000;

export interface Reached {
  /** Slots up to this moment are dealt with. It does not go back with the clock, so none is repeated. */
  readonly cursor: number;
  /** The latest slot since the previous cursor. However many went by, they count as this one. */
  readonly slot: number | null;
}

export function reach(cursor: number, now: number, nextSlot: NextSlot): Reached {
  let slot = nextSlot(cursor);
  if (slot === null || slot > now) return { cursor, slot: null };
  // By halving, as a job that runs each second has millions of slots in a month.
  for (let limit = now; slot < limit; ) {
    const middle: number = Math.floor((slot + limit) / 2);
    const next = nextSlot(middle);
    if (next !== null && next <= now) slot = next;
    else if ((nextSlot(slot) ?? Number.POSITIVE_INFINITY) > now) break;
    else limit = middle;
  }
  return { cursor: slot, slot };
}
