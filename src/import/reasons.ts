/** Why the things whose names fit a pattern are left out. The first pattern that fits decides. */
export type Reasons = readonly (readonly [RegExp, string])[];

/** One note for each reason that applies, naming all that it applies to. */
export function leftOutNotes(names: readonly string[], reasons: Reasons): string[] {
  return reasons.flatMap((reason) => {
    const named = names.filter((name) => reasons.find(([pattern]) => pattern.test(name)) === reason);
    return named.length > 0 ? [`${named.join(', ')}: left out; ${reason[1]}`] : [];
  });
}
