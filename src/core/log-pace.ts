/** Waking up costs far more than a line does, so the pipes of chatty workers are read together, this often. */
export const BEAT_MS = 25;
/** Fewer reads than this in a beat are a quiet worker's, whose lines are logged at once. */
const CHATTY_READS = 3;

/** What a pipe has given during one beat. */
export interface Traffic {
  readonly reads: number;
  readonly bytes: number;
}

/** Whether to leave a pipe alone until the next beat. Never if it could fill by then, as its writer would have to wait. */
export function waitsForBeat(hasWaited: boolean, { reads, bytes }: Traffic, capacityBytes: number): boolean {
  return reads >= (hasWaited ? 1 : CHATTY_READS) && bytes < capacityBytes / 4;
}
