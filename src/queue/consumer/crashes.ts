import type { CrashRecord } from '../store/exchange.ts';

// A message that was held by two consumers when they died is a suspect. It may be the cause, or only its neighbour.

const FIRST_ISOLATION_MS = 2000;
const LONGEST_ISOLATION_MS = 3_600_000;

/**
 * By the number of deaths, from one: how much of a consumer's concurrency a message takes from other suspects. So
 * each death splits the suspects into groups a quarter the size, down to one. Other messages use every free place.
 */
export function suspectWeights(concurrency: number): number[] {
  const weights = [1];
  for (let weight = 4; 2 * weight <= concurrency; weight *= 4) weights.push(weight);
  return [...weights, concurrency];
}

export function weightOf(weights: readonly number[], crashes: CrashRecord | undefined): number {
  return crashes ? (weights[Math.min(crashes.deaths, weights.length) - 1] ?? 0) : 0;
}

/** A message fails for its crashes only if it was alone in the last one. */
export function killsConsumers({ deaths, alone }: CrashRecord, maxAttempts: number): boolean {
  return alone && deaths > Math.max(2, maxAttempts);
}

/**
 * For a suspect's last chance: how long to wait for other messages to finish, and then how long to start no more.
 * It doubles each time that this was not enough. 0 for an earlier chance.
 */
export function isolationMs({ deaths }: CrashRecord, weights: readonly number[], maxAttempts: number): number {
  const inconclusive = deaths - Math.max(weights.length, maxAttempts);
  return inconclusive < 0 ? 0 : Math.min(LONGEST_ISOLATION_MS, FIRST_ISOLATION_MS * 2 ** inconclusive);
}
