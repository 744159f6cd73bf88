/** Monotonic, and the same in every thread of the process. */
export function uptimeMs(): number {
  return process.uptime() * 1000;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** `setTimeout`, but a delay over 24 days does not fire at once. */
export function after(delayMs: number, action: () => void): NodeJS.Timeout {
  return setTimeout(action, Math.min(delayMs, LONGEST_TIMER_MS));
}

/** Ends early, without an error, when `signal` aborts. */
export function pause(delayMs: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', end);
      resolve();
    };
    const timer = after(signal.aborted ? 0 : delayMs, end);
    signal.addEventListener('abort', end);
  });
}

/** Lets one loop sleep until something has changed. */
export class Wakeup {
  #resolve: (() => void) | null = null;

  wait(): Promise<void> {
    return new Promise((resolve) => {
      this.#resolve = resolve;
    });
  }

  /** Wakes it once this turn of the event loop is over, so that all the turn's changes are seen together. */
  wake(): void {
    if (this.#resolve) setImmediate(this.#resolve);
    this.#resolve = null;
  }
}
