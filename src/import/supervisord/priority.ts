import type { Entry } from '../draft.ts';

export const DEFAULT_PRIORITY = 999;

export interface Ranked {
  readonly entries: readonly Entry[];
  /** The priority of the group, then of the program in it. */
  readonly rank: readonly [number, number];
}

const compare = ({ rank: a }: Ranked, { rank: b }: Ranked): number => a[0] - b[0] || a[1] - b[1];

/** Each priority depends on the one before it, so that a database still stops after its workers have finished. */
export function inPriorityOrder(programs: readonly Ranked[]): Entry[] {
  const tiers: Ranked[][] = [];
  for (const program of programs.toSorted(compare)) {
    const tier = tiers.at(-1);
    if (tier?.[0] && compare(tier[0], program) === 0) tier.push(program);
    else tiers.push([program]);
  }

  let after: readonly Entry[] = [];
  return tiers.flatMap((tier) => {
    const entries = tier.flatMap((program) => program.entries).map((entry) => ({ ...entry, after }));
    // Waiting for one that is never started, or never started again, could take for ever.
    const reliable = entries.filter(
      ({ settings }) => settings.autostart === undefined && settings.restart !== 'never' && settings.instances !== '0',
    );
    if (reliable.length > 0) after = reliable;
    return entries;
  });
}
