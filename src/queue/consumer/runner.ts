import { formatDuration } from '../../core/units.ts';
import type { Envelope } from '../envelope.ts';
import type { Claim } from '../store/exchange.ts';
import type { StateKeys } from '../store/keys.ts';

export interface Delivery extends Claim {
  readonly envelope: Envelope;
  /** Since when it waits for a runner, in `uptimeMs`. */
  readySinceMs: number;
  /** If it is tracked. */
  readonly stateKeys: StateKeys | undefined;
}

interface Cause {
  readonly error: string;
  /** For the failed list. Of a process, it is the end of what that printed. */
  readonly stack?: string | undefined;
}

export type Answer =
  /** The result is turned into JSON only if the message is tracked. */
  | { readonly kind: 'done'; readonly resultJson: () => string }
  | ({
      readonly kind: 'error';
      readonly where?: string | undefined;
      readonly isUnread?: boolean;
      /** The handler has failed, but the message cannot be the cause: it is retried with no attempt counted. */
      readonly isBlameless?: boolean;
    } & Cause)
  /** The handler claims success but has not shown it. It may have done some of the work, so there is no retry. */
  | ({ readonly kind: 'unusable'; readonly isUnread?: boolean } & Cause)
  | ({ readonly kind: 'discard' } & Cause)
  | { readonly kind: 'not_yet'; readonly delayMs?: number | undefined };

export type Settle = (delivery: Delivery, answer: Answer) => void;

/** Runs one handler. A consumer has one runner for each unit of concurrency. */
export interface Runner {
  /** Resolves when the runner is free again. Rejects if no handler can be run at all. If not settled, it goes back. */
  run(delivery: Delivery, settle: Settle): Promise<void>;
  /** Tries the handler as far as it can be tried with no message. Rejects if it cannot start. */
  prepare?(): Promise<void>;
  /** Stops the handler as hard as it can be stopped. */
  interrupt(reason: string): void;
  close(): Promise<void>;
}

export function timedOut(timeoutMs: number): Answer & { kind: 'error' } {
  return { kind: 'error', error: `timed out after ${formatDuration(timeoutMs)}` };
}

export function doneWithoutResult(cause: string): Answer {
  return {
    kind: 'done',
    resultJson() {
      throw new Error(cause);
    },
  };
}
