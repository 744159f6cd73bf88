import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { version } from '../../package.json';
import { defineAll } from '../config/invocation.ts';
import { sourcesChanged } from '../config/source.ts';
import { targetsIn } from '../config/targets.ts';
import type { Boot } from '../control/requests.ts';
import type { Handlers } from '../control/server.ts';
import { EXIT, messageOf } from '../core/failure.ts';
import { adopt } from '../core/fleet/adopt.ts';
import { isFreshStart } from '../core/fleet/commands.ts';
import type { Activation, Alert } from '../core/fleet/events.ts';
import { isOccupied } from '../core/fleet/queries.ts';
import { hasNothingToAttend } from '../core/fleet/report.ts';
import type { Target } from '../core/spec.ts';
import type { Status } from '../core/status.ts';
import { plural } from '../core/text.ts';
import { assertLogDir } from '../logs/log-file.ts';
import { reap } from '../os/children.ts';
import { close, exitAtOnce } from '../os/libc.ts';
import { newMark } from '../os/mark.ts';
import { FleetStore } from '../store/fleet.ts';
import { isInUse, isStoppedOnPurpose, statePath } from '../store/location.ts';
import { Outbox } from '../store/outbox.ts';
import { createPipesDir } from '../store/pipes.ts';
import { journalFile, type Setup } from '../store/setup.ts';
import { Alerts } from './alerts.ts';
import { Backlogs } from './backlogs.ts';
import { ConfigSource, withKnownParts } from './config-source.ts';
import { ControlSocket } from './control-socket.ts';
import { assertEnoughDescriptors } from './descriptor-budget.ts';
import { DiskWatch } from './disk-watch.ts';
import { carryOut } from './effects.ts';
import { Errands } from './errands.ts';
import { Holds } from './holds.ts';
import { HostReporter } from './host-reporter.ts';
import { Installation } from './installation.ts';
import { Instances } from './instances/instances.ts';
import { findRuns } from './instances/survivors.ts';
import { Journal, type Screen } from './journal.ts';
import type { Locks } from './locks.ts';
import { Machine, readClock } from './machine.ts';
import { MetricsServer } from './metrics-server.ts';
import { PortsOnDemand } from './ports/on-demand.ts';
import type { HeldSockets } from './ports/ports.ts';
import { Processes } from './processes/processes.ts';
import { RedisAccess } from './redis.ts';
import { Reloader } from './reloader.ts';
import { Saver } from './saver.ts';
import { Standby, type Task } from './standby.ts';
import { measureFleet } from './status.ts';
import { type Handover, Upgrade } from './upgrade.ts';
import { Waiting } from './waiting.ts';
import { watchOnDemand } from './watch/on-demand.ts';

/** How long an attendant waits for the command that started it. */
const CALLER_GRACE_MS = 5000;
/** For replies, whose readers may have stalled. */
const LAST_WORDS_MS = 500;

/** What the supervisor before has left to this one. */
export interface FromPredecessor {
  /** How many supervisors in a row have died young. */
  readonly deaths: number;
  readonly sockets?: HeldSockets | undefined;
}

/** One supervisor, from taking over what it finds until its exit. It puts the machine and the other parts together. */
export class Supervisor {
  readonly machine = new Machine({
    carryOut: (effect) => carryOut(this, effect),
    afterBatch: (hasChanged) => {
      if (hasChanged) {
        this.controlSocket.server.announceChange();
        this.ports.ifLoaded?.closeUnused();
        this.followWatches();
        this.holds.follow();
      }
      if (this.machine.isIdle) this.standby.update();
      this.leaveIfIdle();
    },
    internalError: (error) => this.journal.note(null, `internal error: ${(error as Error | null)?.stack ?? error}`),
  });
  readonly processes = new Processes(this.machine.defer);
  readonly installation = new Installation();
  readonly journal: Journal;
  readonly instances: Instances;
  readonly ports: PortsOnDemand;
  readonly redis: RedisAccess;
  readonly source: ConfigSource;
  readonly saver: Saver;
  readonly standby: Standby;
  readonly alerts: Alerts;
  readonly controlSocket: ControlSocket;
  readonly upgrade: Upgrade;
  readonly backlogs: Backlogs = new Backlogs(this, this.machine.tell);
  readonly reloader: Reloader = new Reloader(this);
  readonly stateDir: string;
  readonly waiting: Waiting = new Waiting(this);
  readonly errands: Errands;
  /** How many living processes it has taken over. */
  readonly adopted: number;
  setup: Setup;
  private readonly hostReporter: HostReporter = new HostReporter(this);
  private readonly followWatches: () => void = watchOnDemand(this);
  private readonly holds: Holds = new Holds(this);
  private readonly disk: DiskWatch = new DiskWatch(this);
  private readonly metrics = new MetricsServer(() => this.status([]));
  /** Only a supervisor that has been given its role stores a setup. */
  private ownsSetup = false;
  /** No supervisor has run this config before. */
  private readonly isFirst: boolean;
  private mayLeave = false;
  private hasLeft = false;

  constructor(
    boot: Boot,
    readonly locks: Locks,
    screen: Screen | null,
    { deaths, sockets = {} }: FromPredecessor,
    handlersFor: (supervisor: Supervisor) => Handlers,
  ) {
    const { stateDir } = boot.location;
    this.errands = new Errands(stateDir, () => this.leaveIfIdle());
    const { machine, processes, errands, installation } = this;
    const wasInUse = isInUse(stateDir);
    const store = new FleetStore(stateDir, boot.setup);
    this.stateDir = stateDir;
    this.setup = store.setup;
    this.isFirst = store.setup === boot.setup;
    const journal = new Journal(journalFile(this.setup.config), screen, this.disk.noticeFailure);
    this.journal = journal;
    this.alerts = new Alerts(processes, journal, errands, new Outbox(stateDir), () =>
      /^(attending|stopped)$/.test(machine.fleet.role.kind),
    );
    this.redis = new RedisAccess(machine.tell, errands);
    this.source = new ConfigSource(stateDir, () => this.reloader.reloadUnattended());
    this.saver = new Saver(stateDir, journal, this.disk.noticeFailure, (durable) =>
      store.save(this.ownsSetup ? this.setup : null, machine.fleet, durable),
    );
    this.ports = new PortsOnDemand(
      {
        fleet: () => machine.fleet,
        pidsOf: (key) => {
          processes.tracker.discover();
          return [...(this.instances.runOf(key)?.tree.members.keys() ?? [])];
        },
        markOf: (pid) => processes.tracker.markOf(pid),
        onChange: (isUrgent) => {
          this.standby.outdate();
          if (isUrgent) this.standby.update();
        },
        note: (name, text) => journal.note(name, text),
      },
      sockets,
    );
    this.instances = new Instances({
      pipesDir: createPipesDir(stateDir),
      journal,
      tell: machine.tell,
      processes,
      errands,
      installation,
      ports: this.ports,
      // Those that are adopted are opened before there is a standby.
      onNewPipe: () => this.standby?.outdate(),
    });
    this.upgrade = new Upgrade(this, boot.location);
    this.controlSocket = new ControlSocket(stateDir, locks, journal, handlersFor(this), this.allowLeaving, () => {
      createPipesDir(stateDir);
      store.forgetWritten();
      if (machine.fleet.role.kind === 'supervising') this.saver.markStopped(false);
      this.saver.save('now');
    });
    if (store.isDamaged)
      journal.note(null, 'the state file is damaged; it is rebuilt from the config and what is alive');
    this.redis.configure(this.setup.config);
    this.instances.configure(this.setup.config.specs);
    journal.logs.configure(this.setup.config, journal.file);
    try {
      const { runs, standbys, errands: left } = findRuns(processes, boot.location);
      const timeoutMs = Math.max(0, ...this.setup.config.onEvent.map((hook) => hook.timeoutMs));
      for (const tree of left) errands.inherit(tree, processes.sweeper, timeoutMs);
      const survivors = this.instances.takeOver(runs);
      this.standby = new Standby(
        {
          location: boot.location,
          programDir: () => installation.programDir,
          env: () => this.setup.env,
          descriptors: () => this.instances.descriptors(),
          sockets: () => this.ports.held,
          note: (text) => journal.note(null, text),
        },
        standbys,
        deaths,
      );
      const first = adopt(store.findings(survivors, newMark()), readClock());
      this.instances.dropUnclaimed(first.fleet);
      this.alerts.resume(this.setup.config);
      machine.take(first);
      this.ports.ifLoaded?.adopt();
      this.adopted = survivors.filter(({ alive }) => alive).length;
    } catch (error) {
      if (!wasInUse) rmSync(statePath(stateDir, 'pipes'), { recursive: true });
      throw error;
    }
  }

  /** Commands are served only once it has its role. */
  async open(boot: Boot): Promise<void> {
    const isActive = boot.mode !== 'attend' && (await this.activate(boot));
    await this.controlSocket.open();
    if (boot.mode === 'attend') setTimeout(this.allowLeaving, CALLER_GRACE_MS);
    else if (!isActive) this.shutDown('finishing an earlier stop', true);
  }

  /** After an upgrade in place. Until the commands are back, no output may be read and no exit be seen. */
  async carryOn(boot: Boot, { commands, askers, leftovers }: Handover): Promise<void> {
    const { server } = this.controlSocket;
    this.begin(boot, false);
    for (const { fd, wait } of commands) server.resume(fd, (caller) => this.waiting.resume(wait, caller));
    reap();
    this.standby.update();
    for (const fd of leftovers) close(fd);
    await this.claimResources(this.setup).catch((error) => this.journal.note(null, messageOf(error)));
    await this.controlSocket.open();
    for (const fd of askers) server.resume(fd, () => ({ pid: process.pid, adopted: this.adopted }));
  }

  /** From attending to supervising. False if a stop, or another start, came first. */
  async activate(boot: Boot): Promise<boolean> {
    const { machine, journal, stateDir } = this;
    // The watchdog looked before it had the lock, and a `stop` may have come in between.
    const isTooLate = (): boolean =>
      machine.fleet.role.kind !== 'attending' ||
      this.hasLeft ||
      (boot.mode === 'recover' && isStoppedOnPurpose(stateDir));
    if (isTooLate()) return false;
    const isFresh = isFreshStart(machine.fleet, this.situationOf(boot));
    // With workers to look after, a supervisor without its PID file or metrics is better than none.
    await this.claimResources(boot.setup).catch((error) => {
      if (isFresh || (this.isFirst && this.adopted === 0)) throw error;
      journal.note(null, messageOf(error));
    });
    machine.takeEvents();
    if (isTooLate()) return false;
    this.begin(boot, isFresh);
    return true;
  }

  private begin(boot: Boot, isFresh: boolean): void {
    const { machine, journal } = this;
    const { role } = machine.fleet;
    this.use(withKnownParts(machine.fleet, boot.setup));
    const { config, env } = this.setup;
    const tookOver = this.adopted > 0 ? `, and adopted ${plural(this.adopted, 'process')}` : '';
    journal.note(null, `supervisor ${version} started (pid ${process.pid})${tookOver}`);
    if (boot.mode === 'recover' && boot.complaint) journal.note(null, `using the last good config: ${boot.complaint}`);
    const targets = boot.mode === 'start' ? targetsIn(config, boot.only) : [];
    machine.ask({ type: 'activate', ...this.situationOf(boot), definitions: defineAll(config.specs, env), targets });
    this.guard('supervise');
    if (config.watchConfig && sourcesChanged(config.sources)) this.reloader.reloadUnattended();
    if (role.kind !== 'attending' || role.found === 'stopped' || isFresh || boot.mode === 'resume') return;
    journal.note(null, role.found === 'left' ? 'the last supervisor had died' : 'the host or container was restarted');
    this.alert('supervisor_recovered', `the supervisor had died; it is back${tookOver}`);
  }

  private situationOf({ mode }: Boot): Pick<Activation, 'mode' | 'wasStoppedOnPurpose'> {
    return { mode: mode === 'attend' ? 'start' : mode, wasStoppedOnPurpose: isStoppedOnPurpose(this.stateDir) };
  }

  shutDown(cause: string, isDeliberate: boolean, { force = false, isUrgent = false } = {}): void {
    if (this.hasLeft) return;
    if (this.adopted > 0 || this.standby.pid !== null) this.guard('stop');
    this.machine.ask({ type: 'shutdown', cause, isDeliberate, force, isUrgent });
  }

  async status(targets: readonly Target[]): Promise<Status> {
    const { machine, instances, processes, redis, journal } = this;
    const sources = {
      fleet: () => machine.fleet,
      instances,
      tracker: processes.tracker,
      redis,
      logs: journal.logs,
    };
    const rows = await measureFleet(sources, targets);
    const running = machine.fleet.role.kind !== 'attending';
    const { config } = this.setup;
    return {
      running,
      pid: running ? process.pid : null,
      standby_pid: this.standby.pid,
      version: running ? version : null,
      config: config.file,
      config_changed: running && this.source.unchanged(machine.fleet, this.setup) === null,
      pid_file: config.pidFile,
      state_dir: this.stateDir,
      state_error: this.saver.failures.state,
      log_file: journal.file,
      ...rows,
    };
  }

  /** Exits, and leaves the runs to the next supervisor. */
  leave(exitCode: number): void {
    reap();
    this.machine.takeEvents();
    const { role, groups } = this.machine.fleet;
    const foundNothing = role.kind === 'attending' && role.found === 'stopped';
    this.exit(exitCode, foundNothing && !groups.some(isOccupied));
  }

  /** Once the machine has stopped all. */
  finish(exitCode: number): void {
    this.backlogs.cancel();
    this.hostReporter.signOff();
    void this.errands.finish().then(() => {
      this.ports.ifLoaded?.closeUnused();
      this.journal.note(null, 'supervisor stopped');
      this.standby.dismissEarlier();
      this.exit(exitCode, true);
    });
  }

  /** The part of applying a config that can fail. */
  async claimResources({ config }: Setup): Promise<void> {
    await this.locks.takePidFile(config.pidFile);
    await this.metrics.listen(config.metricsListen);
    assertLogDir(config.logDir);
    assertEnoughDescriptors(config.specs);
  }

  use(setup: Setup): void {
    const { config, umask } = setup;
    this.setup = setup;
    this.ownsSetup = true;
    process.umask(umask);
    this.journal.file = journalFile(config);
    this.journal.logs.configure(config, this.journal.file);
    this.redis.configure(config);
    this.hostReporter.configure(config);
    this.instances.configure(config.specs);
    this.source.watch(config);
    this.standby.outdate();
  }

  alert(event: Alert['event'], summary: string): void {
    this.alerts.send(this.setup, { event, name: null, summary, exit: null });
  }

  /** An earlier standby may lack some of the FIFOs that were adopted, and their runs may be signalled at once. */
  private guard(task: Task): void {
    const { standby } = this;
    if (this.journal.screen) standby.dismissEarlier();
    else standby.turnOn(task);
    if (this.adopted > 0) standby.update();
  }

  private readonly allowLeaving = (): void => {
    this.mayLeave = true;
    this.leaveIfIdle();
  };

  private leaveIfIdle(): void {
    const { machine } = this;
    if (!this.mayLeave || machine.fleet.role.kind !== 'attending' || this.controlSocket.server.callers || this.hasLeft)
      return;
    if (machine.isIdle && this.errands.areDone && hasNothingToAttend(machine.fleet)) this.leave(EXIT.done);
  }

  /** Without `isClean`, the FIFOs stay as the record of what may be alive. */
  private exit(exitCode: number, isClean: boolean): void {
    if (this.hasLeft) return;
    this.hasLeft = true;
    this.standby.turnOff();
    for (const part of [this.saver, this.machine, this.controlSocket.server]) part.close();
    try {
      this.controlSocket.turnCallersAway();
      if (isClean) rmSync(statePath(this.stateDir, 'pipes'), { recursive: true, force: true });
    } catch {
      // On a disk that has turned read-only, the next supervisor clears them away.
    }
    this.locks.release();
    // Replies to the commands that were waiting leave first.
    setImmediate(() => {
      const replied = Promise.race([this.controlSocket.server.flush(), sleep(LAST_WORDS_MS)]);
      void Promise.all([this.journal.screen?.flush(), replied]).then(() => exitAtOnce(exitCode));
      // Nobody has to sit through a slow reader.
      process.once('SIGINT', () => exitAtOnce(exitCode));
    });
  }
}
