const PAUSE_MS = 0.3;
const FORGET_AFTER_MS = 1000;
const neverSet = new Int32Array(new SharedArrayBuffer(4));
let [most, since] = [0, 0];

/**
 * Called for each new connection, with how many are open. The instance that wakes first would take a whole burst, and keep
 * those that stay open, so one whose number is rising lets the others run. Connections that come and go cost no pause.
 */
export function takeTurns(open: number): void {
  const now = performance.now();
  if (now - since > FORGET_AFTER_MS) [most, since] = [open - 1, now];
  if (open <= most) return;
  most = open;
  Atomics.wait(neverSet, 0, 0, PAUSE_MS);
}
