import type { ServerSettings } from '../core/server-settings.ts';
import { NO_SIGNAL } from '../core/spec.ts';
import type { Connections } from './connections.ts';
import type { SharedPorts } from './shared-ports.ts';

const LOOK_EVERY_MS = 10;
/** Streams that never end are closed this long before the supervisor would kill the process. */
const LAST_MOMENT_MS = 1000;

/**
 * Holds a stop signal back from the app until its requests are answered, as its handler may exit or close the database.
 * The handler then runs while streams are still open, since it may be what closes them.
 */
export function drainAtStop(settings: ServerSettings, ports: SharedPorts, connections: Connections): void {
  const signals = [...new Set([settings.stopSignal, 'SIGTERM', 'SIGINT'])].filter(
    (signal) => signal !== NO_SIGNAL && signal !== 'SIGKILL',
  );
  // A worker of Node's `cluster` is stopped by losing its primary.
  const events = process.connected && require('node:cluster').isWorker ? [...signals, 'disconnect'] : signals;
  const timeoutMs = settings.stopTimeoutMs ?? Number.POSITIVE_INFINITY;
  const keepAlive = (): void => {};
  let state: 'serving' | 'draining' | 'passed on' = 'serving';

  const catchSignals = (isOn: boolean): void => {
    for (const signal of signals) {
      if (!isOn) process.off(signal, keepAlive);
      else if (!process.listeners(signal as NodeJS.Signals).includes(keepAlive)) process.on(signal, keepAlive);
    }
  };
  ports.onChange = () => state === 'serving' && catchSignals(ports.isServing);

  // Node hands a signal to the `emit` that was there when its first listener came, so this is set before the app runs.
  const { emit } = process;
  process.emit = function (this: NodeJS.Process, event: string, ...args: unknown[]): boolean {
    const isHeldBack = events.includes(event) && (state === 'serving' ? ports.isServing : state === 'draining');
    if (!isHeldBack) return Reflect.apply(emit, this, [event, ...args]);
    if (state === 'serving') drain(event, args);
    return true;
  } as typeof emit;

  function drain(event: string, args: readonly unknown[]): void {
    const began = performance.now();
    let isHandled = false;
    state = 'draining';
    // tsx kills a child whose hidden listener has not answered within 30 ms.
    const visible: unknown[] = process.listeners(event as NodeJS.Signals);
    for (const listener of process.rawListeners(event))
      if (!visible.includes(Reflect.get(listener, 'listener') ?? listener)) listener(...args);
    ports.close();
    connections.beginDrain();
    const timer = setInterval(() => {
      const now = performance.now();
      const isBusy = connections.expectsRequests(now, timeoutMs / 4);
      if (state === 'draining' && (!isBusy || now - began >= timeoutMs / 2)) {
        state = 'passed on';
        // Some libraries end the process only if theirs is the last listener.
        catchSignals(false);
        isHandled = process.listenerCount(event) > 0 && Reflect.apply(emit, process, [event, ...args]);
        if (isHandled) timer.unref();
        else catchSignals(true);
      }
      const isLate = now - began >= timeoutMs - Math.min(LAST_MOMENT_MS, timeoutMs / 10);
      if (!isBusy && (isHandled ? isLate && connections.count > 0 : isLate || connections.count === 0)) process.exit();
    }, LOOK_EVERY_MS);
  }
}
