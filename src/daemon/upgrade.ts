import { closeSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { NODE_FLAGS } from '../control/protocol.ts';
import type { RequestOf } from '../control/requests.ts';
import type { Caller } from '../control/server.ts';
import { Failure, messageOf } from '../core/failure.ts';
import { assertSupervising } from '../core/fleet/commands.ts';
import type { Environment } from '../core/spec.ts';
import { reap } from '../os/children.ts';
import { monotonicMs } from '../os/clock.ts';
import { openMemoryFile, replaceProgram } from '../os/exec.ts';
import { newMark } from '../os/mark.ts';
import { PROCESS_TITLE } from '../store/holder.ts';
import type { Location } from '../store/location.ts';
import type { Alerts } from './alerts.ts';
import type { ControlSocket } from './control-socket.ts';
import type { Errands } from './errands.ts';
import type { HeldLocks, Locks } from './locks.ts';
import type { PortsOnDemand } from './ports/on-demand.ts';
import type { HeldSockets } from './ports/ports.ts';
import type { Saver } from './saver.ts';
import type { Standby } from './standby.ts';
import type { HandedCommand, Waiting, WaitingContext } from './waiting.ts';

/** What a program leaves to the one that it turns into. Every later version must understand it, so keys are only added. */
export interface Handover {
  readonly location: Location;
  readonly isForeground: boolean;
  readonly isRaw?: boolean;
  readonly locks: HeldLocks;
  readonly commands: readonly HandedCommand[];
  /** The connections of those who asked for the upgrade. */
  readonly askers: readonly number[];
  /** To be closed once the runs are adopted and there is a new standby. */
  readonly leftovers: readonly number[];
  readonly sockets?: HeldSockets;
}

export interface UpgradeContext extends WaitingContext {
  readonly alerts: Alerts;
  readonly errands: Errands;
  readonly locks: Locks;
  readonly ports: PortsOnDemand;
  readonly saver: Saver;
  readonly standby: Standby;
  readonly waiting: Waiting;
  readonly controlSocket: ControlSocket;
}

/** Not 0, which an empty file would give too. */
export const TRIAL_PASSED = 42;
const TRIAL_MS = 30_000;
const MOST_HOOK_MS = 25_000;
const QUIET_POLL_MS = 5;
/** For alerts, checks and `status` commands that are under way. */
const MOST_QUIET_MS = 3000;
const STOP_SIGNALS = ['SIGTERM', 'SIGINT', 'SIGQUIT'] as const;

/** Turns this process into another version of the supervisor. It stays the parent of its runs, and keeps its locks. */
export class Upgrade {
  private readonly askers = new Set<Caller>();
  private pending: Promise<never> | null = null;

  constructor(
    private readonly supervisor: UpgradeContext,
    private readonly location: Location,
  ) {}

  /** It only ever rejects, with nothing changed. The next program gives the answer. */
  ask(request: RequestOf<'upgrade'>, caller: Caller): Promise<never> {
    this.askers.add(caller);
    this.pending ??= this.carryOut(request).catch(async (error) => {
      this.pending = null;
      this.askers.clear();
      const { machine, controlSocket } = this.supervisor;
      if (machine.fleet.role.kind !== 'stopped') await controlSocket.open();
      throw new Failure(`the supervisor goes on as it was: ${messageOf(error)}`);
    });
    return this.pending;
  }

  private async carryOut({ node, programDir }: RequestOf<'upgrade'>): Promise<never> {
    const { location } = this;
    const { machine, journal, errands, waiting, processes, controlSocket } = this.supervisor;
    const { server } = controlSocket;
    assertSupervising(machine.fleet);
    await controlSocket.restore();
    const args = [...NODE_FLAGS, join(programDir, 'upgraded.cjs')];
    const env = { ...process.env } as Environment;
    const trial = { argv: [node, ...args, 'trial'], cwd: '/', env, user: null, mark: newMark() };
    const trouble = await processes.runBriefly(trial, TRIAL_MS, JSON.stringify(location));
    if (trouble?.split(':')[0] !== `exit ${TRIAL_PASSED}`)
      throw new Error(`the version in ${programDir} cannot start (${trouble ?? 'it does nothing'})`);

    // Nobody would enforce a hook's time-out afterwards.
    for (const end = monotonicMs() + MOST_HOOK_MS; this.supervisor.alerts.isRunningCommands; await sleep(QUIET_POLL_MS))
      if (monotonicMs() > end) throw new Error('an on_event command is still running');
    controlSocket.turnCallersAway();
    journal.note(null, 'supervisor is being replaced in place');
    const giveUpAt = monotonicMs() + MOST_QUIET_MS;
    for (;;) {
      await Promise.race([journal.screen?.flush(), sleep(QUIET_POLL_MS)]);
      await sleep(QUIET_POLL_MS);
      // Signals that have come so far are handled before an immediate.
      await new Promise(setImmediate);
      reap();
      machine.takeEvents();
      assertSupervising(machine.fleet);
      const isLate = monotonicMs() > giveUpAt;
      const isQuiet = errands.areDone && server.callers <= waiting.size + this.askers.size && !journal.screen?.isBusy;
      if (server.hasSentAll && (isQuiet || isLate)) return withoutStopHandlers(() => this.become(node, args));
      if (isLate) throw new Error('a command is not reading its output');
    }
  }

  private become(node: string, args: readonly string[]): never {
    const { location } = this;
    const { saver, standby, locks, instances, waiting, journal, ports } = this.supervisor;
    saver.save('now');
    if (saver.failures.state !== null) throw new Error(`its state cannot be saved: ${saver.failures.state}`);
    // In the foreground, only for the moment in which Node has no signal handlers.
    standby.turnOn(journal.screen ? 'stop' : 'supervise');
    standby.update();
    const handover: Handover = {
      location,
      isForeground: journal.screen !== null,
      isRaw: journal.screen?.isRaw ?? false,
      locks: locks.held,
      commands: waiting.handOver(),
      askers: [...this.askers].flatMap((caller) => caller.descriptor() ?? []),
      leftovers: [...standby.descriptors, ...instances.descriptors()],
      sockets: ports.held,
    };
    const { folder, config, pid } = handover.locks;
    const file = openMemoryFile(JSON.stringify(handover));
    const kept = [file, folder, config ?? [], pid?.fd ?? [], handover.askers, handover.leftovers].flat();
    try {
      // Commands know a supervisor by its title.
      const argv = [`${PROCESS_TITLE} ${location.configFile}`, ...args, String(file)];
      replaceProgram(node, argv, [...kept, ...Object.values(ports.held), ...handover.commands.map(({ fd }) => fd)]);
    } finally {
      closeSync(file);
      if (handover.isForeground) standby.turnOff();
    }
  }
}

/** A signal that is caught now would never be handled. One that kills us is seen by the standby, which carries it out. */
function withoutStopHandlers(work: () => never): never {
  const handlers = STOP_SIGNALS.flatMap((signal) => process.listeners(signal).map((handler) => ({ signal, handler })));
  for (const { signal, handler } of handlers) process.off(signal, handler);
  try {
    return work();
  } finally {
    for (const { signal, handler } of handlers) process.on(signal, handler);
  }
}
