import type { CallOptions } from '../control/call.ts';
import { messageOf } from '../core/failure.ts';
import type { Outcome } from '../core/fleet/events.ts';
import { hidePasswords } from '../core/secrets.ts';
import type { PlanEntry } from '../core/status.ts';
import { print, printJson } from './print.ts';
import { reportOutcome, showingProgress } from './progress.ts';

export interface Deploying {
  readonly json: boolean;
  /** For the last line of a failure. */
  readonly advice: string;
  /** The last line of a success. */
  success(outcome: Outcome): string;
}

/** The course and the result of `apply`, `reload` and `restart`. With `json`, stdout has the result alone. */
export async function showDeploy(
  { json, advice, success }: Deploying,
  work: (options: CallOptions) => Promise<Outcome>,
): Promise<void> {
  let plan: readonly PlanEntry[] = [];
  const keepingPlan = ({ onProgress }: CallOptions): Promise<Outcome> =>
    work({
      onProgress(progress) {
        if ('plan' in progress) plan = progress.plan;
        onProgress?.(progress);
      },
    });
  const printResult = (outcome: Outcome, error: string | null): void => {
    const planned = plan.flatMap(({ name, action }) => (action === 'untouched' ? [] : name));
    const { troubles, affected = planned, waitsFor, isRolledBack = false } = outcome;
    const ok = error === null && troubles.length === 0;
    const finished = error === null && waitsFor === undefined && !outcome.awaitsResume;
    printJson({
      ok,
      changed: affected.length > 0,
      finished,
      rolled_back: isRolledBack,
      affected,
      plan,
      troubles,
      error,
    });
  };
  try {
    const stream = json ? process.stderr : process.stdout;
    const outcome = await showingProgress(keepingPlan, stream);
    const ending = outcome.isRolledBack ? 'The deploy was rolled back. See "tsup-ervisor status".' : advice;
    if (reportOutcome(outcome, ending, stream) && !json)
      print(
        outcome.awaitsResume
          ? 'deployed while paused; workers get their trial at "tsup-ervisor resume"'
          : success(outcome),
      );
    if (json) printResult(outcome, null);
  } catch (error) {
    if (json) printResult({ troubles: [] }, hidePasswords(messageOf(error)));
    throw error;
  }
}
