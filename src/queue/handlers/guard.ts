import { spawn } from 'node:child_process';
import { closeSync, writeSync } from 'node:fs';
import { uptimeMs } from '../clock.ts';
import { CUT_OFF_MS } from '../store/lease.ts';

// Its stdin ends when the consumer does, however that happens. A timer that runs out writes to that same pipe.
const SCRIPT = `trap '' HUP INT QUIT TERM USR1 USR2
end() { [ -z "$group" ] || kill -s KILL -- "-$group"; }
while read -r order value seconds; do
  case $order in
    group) group=$value ;;
    expired) expired=$value ;;
    timer)
      [ -z "$timer" ] || kill -s ALRM "$timer"
      { trap 'kill -s KILL $!; exit' ALRM; sleep "$seconds" & wait; echo "expired $value" > /proc/$$/fd/0; } &
      timer=$! latest=$value ;;
  esac
  [ "$expired" != "\${latest:-none}" ] || end
done
end
kill -s KILL 0`;

/** Each timer is two processes, so it is set anew only this often. */
const RESET_MS = 2000;
/** From a renewal: after the consumer would have stopped the handler itself, and before the lease ends. */
const TIMER_MS = CUT_OFF_MS + RESET_MS + 250;

/** Kills a serial handler whose consumer is dead or frozen: it must not run on beside its successor. */
export class Guard {
  readonly #orders: number;
  #watching = false;
  #renewedAtMs = 0;
  #timerFromMs = Number.NEGATIVE_INFINITY;

  constructor({ read, write }: { read: number; write: number }) {
    spawn('/bin/sh', ['-c', SCRIPT, 'serial-guard'], { stdio: [read, 'ignore', 'ignore'], detached: true });
    closeSync(read);
    this.#orders = write;
  }

  /** The handler's process group, or none. */
  watch(group: number | undefined): void {
    this.#watching = group !== undefined;
    this.renewed(this.#renewedAtMs);
    this.#order(`group ${group ?? ''}`);
  }

  renewed(atMs: number): void {
    this.#renewedAtMs = atMs;
    if (!this.#watching || atMs - this.#timerFromMs < RESET_MS) return;
    this.#timerFromMs = atMs;
    this.#order(`timer ${Math.floor(atMs)} ${(Math.max(0, atMs + TIMER_MS - uptimeMs()) / 1000).toFixed(2)}`);
  }

  // If the guard was killed this throws, and ends the consumer: without one it must not keep the turn.
  #order(line: string): void {
    writeSync(this.#orders, `${line}\n`);
  }
}
