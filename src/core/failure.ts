export const EXIT = { done: 0, failed: 1, usage: 2, notRunning: 3, busy: 75 } as const;

/** An expected error. Its message gives the cause and the next step, and is all that the user sees. */
export class Failure extends Error {
  readonly exitCode: number;

  constructor(message: string, exitCode: number = EXIT.failed) {
    super(message);
    this.exitCode = exitCode;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Node leaves the path out of a failed `write`. */
export function cannotWrite(path: string, error: unknown): Failure {
  return new Failure(`cannot write ${path}: ${messageOf(error)}`);
}

/** By shape, not `instanceof`: each bundle has its own copy of the class. */
export function exitCodeOf(error: unknown): number {
  return (error as Partial<Failure> | null)?.exitCode ?? EXIT.failed;
}

/** The `ENOENT` of a system error. */
export function codeOf(error: unknown): string | undefined {
  return (error as { code?: string } | null)?.code;
}

/** Undefined if it throws, for a caller to whom the cause makes no difference. */
export function attempt<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
