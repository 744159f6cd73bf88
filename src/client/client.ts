import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { type CallOptions, call, noAnswerOf } from '../control/call.ts';
import type { Results } from '../control/protocol.ts';
import type { CommandName, RequestOf } from '../control/requests.ts';
import { Failure } from '../core/failure.ts';
import type { Status } from '../core/status.ts';
import { assertOurs, describeHolder, findHolder, rouse } from '../store/holder.ts';
import { type Location, statePath } from '../store/location.ts';
import { journalFile } from '../store/setup.ts';
import { lastSetup } from './setup.ts';

const RECONNECT_MS = 500;
const ROUSE_EVERY_MS = 25;
const MOST_TRIES = 3;
const TAKEOVER_MS = 3000;
const MOST_ROUSING_MS = 10_000;

/** The way to one config's supervisor, for commands and live views alike. */
export class Client {
  constructor(readonly location: Location) {}

  /** Rejects with a `NoAnswer` if no supervisor is there. */
  call<Name extends CommandName>(name: Name, request: RequestOf<Name>, options?: CallOptions): Promise<Results[Name]> {
    return call(statePath(this.location.stateDir, 'socket'), name, request, options);
  }

  /** For a command that only a running supervisor can carry out. Its error says why none did. */
  ask<Name extends CommandName>(name: Name, request: RequestOf<Name>, options?: CallOptions): Promise<Results[Name]> {
    assertLinux();
    return this.call(name, request, options).catch(async (error) => {
      if (noAnswerOf(error) !== 'absent' || !(await this.reach())) throw error;
      return this.call(name, request, options);
    });
  }

  /** For a command that is safe to repeat. If the supervisor dies meanwhile, the one that takes over is asked. */
  async insist<Name extends CommandName>(
    name: Name,
    request: RequestOf<Name>,
    options?: CallOptions,
  ): Promise<Results[Name]> {
    for (let tries = 1; ; tries += 1) {
      try {
        return await this.ask(name, request, options);
      } catch (error) {
        if (noAnswerOf(error) !== 'lost' || tries === MOST_TRIES || !(await this.awaitSuccessor())) throw error;
      }
    }
  }

  private async awaitSuccessor(): Promise<boolean> {
    for (const end = performance.now() + TAKEOVER_MS; performance.now() < end; await sleep(ROUSE_EVERY_MS))
      if ((await this.ping())?.role === 'supervising') return true;
    return false;
  }

  /** Null if nothing listens. */
  async ping(options?: CallOptions): Promise<Results['ping'] | null> {
    return (await this.call('ping', {}, options).catch(unlessItLeft)) ?? null;
  }

  /** Null only if no supervisor has the config. One may hold the lock without a socket: it starts, exits or has lost it. */
  async reach(): Promise<Results['ping'] | null> {
    for (const giveUpAt = performance.now() + MOST_ROUSING_MS; ; await sleep(ROUSE_EVERY_MS)) {
      const running = await this.ping();
      if (running) return running;
      const holder = findHolder(this.location);
      if (!holder) return null;
      assertOurs(holder);
      if (performance.now() > giveUpAt)
        throw new Failure(
          `the supervisor is running (${describeHolder(holder)}), but has no socket in ${this.location.stateDir}. "tsup-ervisor watchdog" replaces it, and leaves the workers running.`,
        );
      rouse(holder);
    }
  }

  /** From the supervisor or, without one, from what it left behind. */
  async status(names: readonly string[] = []): Promise<Status> {
    const status = await this.ask('status', { names }).catch(unlessItLeft);
    if (status) return status;
    const { configFile, stateDir } = this.location;
    // A mistake in the file does not change that nothing is running.
    const setup = await lastSetup(this.location).catch((error) => {
      if (existsSync(configFile)) return null;
      throw error;
    });
    const { offlineRows } = await import('../entries/offline-status.ts');
    return {
      running: false,
      pid: null,
      standby_pid: null,
      version: null,
      config: configFile,
      config_changed: false,
      pid_file: setup?.config.pidFile ?? null,
      state_dir: stateDir,
      state_error: null,
      log_file: setup && journalFile(setup.config),
      ...(setup ? offlineRows(stateDir, setup, names) : { deploy: null, workers: [], jobs: [], totals: {} }),
      queues: [],
    };
  }

  /** Calls `onChange` whenever `status` would differ in more than its measurements, also when a supervisor comes or goes. */
  async subscribe(onChange: () => void): Promise<never> {
    for (; ; await sleep(RECONNECT_MS)) {
      let wasConnected = false;
      const onProgress = (): void => {
        wasConnected = true;
        onChange();
      };
      await this.call('subscribe', {}, { onProgress }).catch(() => {});
      if (wasConnected) onChange();
    }
  }
}

/** Passes over a supervisor that has gone, for a caller that will try again. */
export function unlessItLeft(error: unknown): undefined {
  if (noAnswerOf(error) !== 'absent' && noAnswerOf(error) !== 'lost') throw error;
  return undefined;
}

export function assertLinux(): void {
  if (process.platform !== 'linux')
    throw new Failure('supervising needs Linux. "check", "import", "queue" and the library work anywhere.');
}
