import { existsSync, rmSync } from 'node:fs';
import { version } from '../../package.json';
import { defineAll } from '../config/invocation.ts';
import { targetsIn } from '../config/targets.ts';
import type { Boot, RequestOf } from '../control/requests.ts';
import { type Caller, ControlServer, type Handlers } from '../control/server.ts';
import { EXIT, messageOf } from '../core/failure.ts';
import { adopt } from '../core/fleet/adopt.ts';
import { assertSupervising, isFreshStart } from '../core/fleet/commands.ts';
import type { Activation, Alert, Outcome } from '../core/fleet/events.ts';
import { hasNothingToAttend } from '../core/fleet/report.ts';
import { allInstances, hasRun } from '../core/fleet/state.ts';
import type { Target } from '../core/spec.ts';
import type { Status } from '../core/status.ts';
import { plural } from '../core/text.ts';
import { assertLogDir } from '../logs/log-file.ts';
import { reap } from '../os/children.ts';
import { close, exitAtOnce } from '../os/libc.ts';
import { newMark } from '../os/mark.ts';
import { FleetStore } from '../store/fleet.ts';
import { appendHistory } from '../store/history.ts';
import { isInUse, isStoppedOnPurpose, statePath } from '../store/location.ts';
import { createPipesDir } from '../store/pipes.ts';
import { journalFile, type Setup } from '../store/setup.ts';
import { Alerts } from './alerts.ts';
import { ConfigSource, type Proposal, withKnownParts } from './config-source.ts';
import { assertEnoughDescriptors } from './descriptor-budget.ts';
import { Errands } from './errands.ts';
import { Installation } from './installation.ts';
import { Instances } from './instances/instances.ts';
import { findRuns } from './instances/survivors.ts';
import { Journal, type Screen } from './journal.ts';
import type { Locks } from './locks.ts';
import { Machine, type OuterEffect, readClock } from './machine.ts';
import { MetricsServer } from './metrics-server.ts';
import { Processes } from './processes/processes.ts';
import { RedisAccess } from './redis.ts';
import { Saver } from './saver.ts';
import { Standby } from './standby.ts';
import { measureFleet } from './status.ts';
import { type Handover, Upgrade } from './upgrade.ts';
import { Waiting } from './waiting.ts';

/** How long an attendant waits for the command that started it. */
const CALLER_GRACE_MS = 5000;
/** For replies and the screen, whose readers may have stalled. */
const LAST_WORDS_MS = 500;

/** One supervisor, from taking over what it finds until its exit. The machine decides; this carries out its effects. */
export class Supervisor {
  readonly machine = new Machine({
    carryOut: (effect) => this.carryOut(effect),
    rested: (hasChanged) => {
      if (hasChanged) this.server?.announceChange();
      if (this.machine.isIdle) this.standby.update();
      this.leaveIfIdle();
    },
    stumbled: (error) => this.journal.note(null, `internal error: ${(error as Error | null)?.stack ?? error}`),
  });
  readonly processes = new Processes(this.machine.defer);
  readonly installation = new Installation();
  readonly journal: Journal;
  readonly instances: Instances;
  readonly redis: RedisAccess;
  readonly source: ConfigSource;
  readonly saver: Saver;
  readonly standby: Standby;
  readonly waiting: Waiting = new Waiting(this);
  readonly errands = new Errands(() => this.leaveIfIdle());
  /** How many living processes it has taken over. */
  readonly adopted: number;
  setup: Setup;
  private readonly stateDir: string;
  private readonly store: FleetStore;
  private readonly metrics = new MetricsServer(() => this.status([]));
  private readonly alerts: Alerts;
  private readonly upgrading: Upgrade;
  private server: ControlServer | null = null;
  /** Only a supervisor that has been given its role stores a setup. */
  private ownsSetup = false;
  private mayLeave = false;
  private hasLeft = false;
  private turnsCallersAway = false;
  private reloading: Promise<unknown> = Promise.resolve();

  constructor(
    boot: Boot,
    readonly locks: Locks,
    screen: Screen | null,
    /** How many supervisors in a row have died young. */
    deaths: number,
  ) {
    const { machine, processes, errands, installation } = this;
    const { stateDir } = boot.location;
    const wasInUse = isInUse(stateDir);
    const store = new FleetStore(stateDir, boot.setup);
    this.stateDir = stateDir;
    this.store = store;
    this.setup = store.setup;
    const journal = new Journal(journalFile(this.setup.config), screen);
    this.journal = journal;
    this.alerts = new Alerts(processes, journal, errands, () => /^(attending|stopped)$/.test(machine.fleet.role.kind));
    this.redis = new RedisAccess(machine.tell, errands);
    this.source = new ConfigSource(stateDir, () => this.reloadUnattended());
    this.saver = new Saver(stateDir, journal, (durable) =>
      store.save(this.ownsSetup ? this.setup : null, machine.fleet, durable),
    );
    this.instances = new Instances({
      pipesDir: createPipesDir(stateDir),
      journal,
      tell: machine.tell,
      processes,
      errands,
      installation,
      // Those that are adopted are opened before there is a standby.
      onNewPipe: () => this.standby?.outdate(),
    });
    this.upgrading = new Upgrade(this, boot.location);
    if (store.isDamaged)
      journal.note(null, 'the state file is damaged; it is rebuilt from the config and what is alive');
    this.redis.configure(this.setup.config);
    this.instances.configure(this.setup.config.specs);
    journal.logs.configure(this.setup.config, journal.file);
    try {
      const { runs, standbys } = findRuns(processes, boot.location);
      const survivors = this.instances.takeOver(runs);
      this.standby = new Standby(
        {
          location: boot.location,
          isForeground: screen !== null,
          programDir: () => installation.programDir,
          env: () => this.setup.env,
          descriptors: () => this.instances.descriptors(),
          note: (text) => journal.note(null, text),
        },
        standbys,
        deaths,
      );
      const first = adopt(store.findings(survivors, newMark()), readClock());
      this.instances.dropUnclaimed(first.fleet);
      machine.take(first);
      this.adopted = survivors.filter(({ alive }) => alive).length;
    } catch (error) {
      if (!wasInUse) rmSync(statePath(stateDir, 'pipes'), { recursive: true });
      throw error;
    }
  }

  /** Commands are served only once it has its role. */
  async open(boot: Boot, handlers: Handlers): Promise<void> {
    const isActive = boot.mode !== 'attend' && (await this.activate(boot));
    this.server = new ControlServer(handlers, this.allowLeaving);
    await this.server.listen(this.locks.folderFd, statePath(this.stateDir, 'socket'));
    if (boot.mode === 'attend') setTimeout(this.allowLeaving, CALLER_GRACE_MS);
    else if (!isActive) this.shutDown('finishing an earlier stop', true);
  }

  /** After an upgrade in place. Until the commands are back, no output may be read and no exit be seen. */
  async carryOn(boot: Boot, handlers: Handlers, { commands, askers, leftovers }: Handover): Promise<void> {
    this.begin(boot, false);
    const server = new ControlServer(handlers, this.allowLeaving);
    this.server = server;
    for (const { fd, wait } of commands) server.resume(fd, (caller) => this.waiting.resume(wait, caller));
    reap();
    this.standby.update();
    for (const fd of leftovers) close(fd);
    await this.claimResources(this.setup).catch((error) => this.journal.note(null, messageOf(error)));
    await this.reopen();
    for (const fd of askers) server.resume(fd, () => ({ pid: process.pid, adopted: this.adopted }));
  }

  upgrade(request: RequestOf<'upgrade'>, caller: Caller): Promise<never> {
    return this.upgrading.ask(request, caller, this.server as ControlServer);
  }

  /** They find the lock without a socket, and wait. */
  turnCallersAway(): void {
    this.turnsCallersAway = true;
    rmSync(statePath(this.stateDir, 'socket'), { force: true });
  }

  async reopen(): Promise<void> {
    const socket = statePath(this.stateDir, 'socket');
    this.turnsCallersAway = false;
    if (!this.hasLeft && !existsSync(socket)) await this.server?.listen(this.locks.folderFd, socket);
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
      if (isFresh) throw error;
      journal.note(null, messageOf(error));
    });
    machine.takeEvents();
    if (isTooLate()) return false;
    this.begin(boot, isFresh);
    return true;
  }

  private begin(boot: Boot, isFresh: boolean): void {
    const { machine, journal, standby } = this;
    const { role } = machine.fleet;
    this.use(withKnownParts(machine.fleet, boot.setup));
    const { config, env } = this.setup;
    const tookOver = this.adopted > 0 ? `, and adopted ${plural(this.adopted, 'process')}` : '';
    journal.note(null, `supervisor ${version} started (pid ${process.pid})${tookOver}`);
    if (boot.mode === 'recover' && boot.complaint) journal.note(null, `using the last good config: ${boot.complaint}`);
    const targets = boot.mode === 'start' ? targetsIn(config, boot.only) : [];
    machine.ask({ type: 'activate', ...this.situationOf(boot), definitions: defineAll(config.specs, env), targets });
    if (journal.screen) standby.dismissEarlier();
    else standby.turnOn();
    if (role.kind === 'attending' && role.found !== 'stopped' && !isFresh && boot.mode !== 'resume')
      this.alert('supervisor_recovered', `the supervisor had died; it is back${tookOver}`);
  }

  private situationOf({ mode }: Boot): Pick<Activation, 'mode' | 'wasStoppedOnPurpose'> {
    return { mode: mode === 'attend' ? 'start' : mode, wasStoppedOnPurpose: isStoppedOnPurpose(this.stateDir) };
  }

  /**
   * Reads the config again and, if it is good, gives it to `deploy`. One reload at a time gets this far. Throws, with
   * nothing changed, on a bad config.
   */
  reload(
    caller: Pick<Setup, 'env' | 'umask'> | undefined,
    deploy: (proposal: Proposal) => Promise<Outcome>,
  ): Promise<Outcome> {
    const begun = this.reloading.then(async () => {
      const proposal = this.source.read(this.machine.fleet, this.setup, caller);
      if (proposal.setup !== this.setup) {
        await this.claimResources(proposal.setup).catch(async (error) => {
          await this.claimResources(this.setup).catch(() => {});
          throw error;
        });
      }
      assertSupervising(this.machine.fleet);
      if (proposal.setup === this.setup) return { outcome: deploy(proposal) };
      this.use(proposal.setup);
      const outcome = deploy(proposal);
      // The top level of the config may have changed though no worker has.
      this.saver.save('now');
      return { outcome };
    });
    this.reloading = begun.catch((error) => {
      if (this.machine.fleet.role.kind !== 'supervising') return;
      const summary = `reload failed: nothing was changed: ${messageOf(error)}`;
      this.journal.note(null, summary);
      this.alert('reload_failed', summary);
    });
    return begun.then(({ outcome }) => outcome);
  }

  reloadUnattended(): void {
    if (this.machine.fleet.role.kind !== 'supervising') return;
    const deploy = ({ definitions }: Proposal): Promise<Outcome> =>
      this.machine.ask({ type: 'reload', definitions }).outcome;
    this.reload(undefined, deploy).catch(() => {});
  }

  /** Puts back what was deleted of the state directory. Only when asked, so as not to fight an `rm -r` that is under way. */
  async restoreStateDir(): Promise<void> {
    const { stateDir, locks, saver, server } = this;
    const socket = statePath(stateDir, 'socket');
    if (!server || this.hasLeft || this.turnsCallersAway || existsSync(socket)) return;
    try {
      locks.retakeStateDir();
      createPipesDir(stateDir);
      this.store.forgetWritten();
      if (this.machine.fleet.role.kind === 'supervising') saver.markStopped(false);
      saver.save('now');
      await server.listen(locks.folderFd, socket);
      this.journal.note(null, 'the state directory was deleted, in whole or in part, and has been made again');
    } catch (error) {
      this.journal.note(null, `cannot make the state directory again: ${messageOf(error)}`);
    }
  }

  shutDown(cause: string, isDeliberate: boolean, { force = false, isUrgent = false } = {}): void {
    // A deliberate stop is on record, so a successor would finish it. After any other it would start all again.
    if (!isDeliberate) this.dismissStandbys();
    if (!this.hasLeft) this.machine.ask({ type: 'shutdown', cause, isDeliberate, force, isUrgent });
  }

  async status(targets: readonly Target[]): Promise<Status> {
    const { machine, instances, processes, redis, journal } = this;
    const sources = { fleet: () => machine.fleet, instances, tracker: processes.tracker, redis, logs: journal.logs };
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
      log_file: journal.file,
      ...rows,
    };
  }

  /** Exits, and leaves the runs to the next supervisor. */
  leave(exitCode: number): void {
    reap();
    this.machine.takeEvents();
    this.instances.flush();
    const { role, groups } = this.machine.fleet;
    const foundNothing = role.kind === 'attending' && role.found === 'stopped';
    this.exit(exitCode, foundNothing && !groups.some((group) => allInstances(group).some(hasRun)));
  }

  private carryOut(effect: OuterEffect): void {
    switch (effect.type) {
      case 'save':
        this.saver.save(effect.when);
        break;
      case 'markStopped':
        this.saver.markStopped(effect.stopped);
        break;
      case 'spawn':
        this.instances.spawn(effect);
        break;
      case 'signal':
        this.instances.signal(effect);
        break;
      case 'watch':
        this.instances.watch(effect);
        break;
      case 'close':
        this.instances.close(effect.key);
        break;
      case 'acquire':
      case 'renew':
      case 'release':
        this.redis.lock(effect);
        break;
      case 'recordSuccess':
      case 'readSuccess':
        void this.redis.shareSuccess(effect);
        break;
      case 'readQueue':
        void this.redis.readQueue(effect);
        break;
      case 'note':
        this.journal.note(effect.name, effect.text);
        break;
      case 'alert':
        this.alerts.send(this.setup, effect);
        break;
      case 'record':
        appendHistory(this.stateDir, effect.name, effect.exit);
        break;
      case 'exit':
        void this.errands.finish().then(() => {
          this.journal.note(null, 'supervisor stopped');
          this.dismissStandbys();
          this.exit(effect.exitCode, true);
        });
        break;
    }
  }

  /** The part of applying a config that can fail. */
  private async claimResources({ config }: Setup): Promise<void> {
    await this.locks.takePidFile(config.pidFile);
    await this.metrics.listen(config.metricsListen);
    assertLogDir(config.logDir);
    assertEnoughDescriptors(config.specs);
  }

  private use(setup: Setup): void {
    const { config, umask } = setup;
    this.setup = setup;
    this.ownsSetup = true;
    process.umask(umask);
    this.journal.file = journalFile(config);
    this.journal.logs.configure(config, this.journal.file);
    this.redis.configure(config);
    this.instances.configure(config.specs);
    this.source.watch(config);
    this.standby.outdate();
  }

  private alert(event: Alert['event'], summary: string): void {
    this.alerts.send(this.setup, { event, name: null, summary, exit: null });
  }

  private dismissStandbys(): void {
    this.standby.turnOff();
    this.standby.dismissEarlier();
  }

  private readonly allowLeaving = (): void => {
    this.mayLeave = true;
    this.leaveIfIdle();
  };

  private leaveIfIdle(): void {
    const { machine } = this;
    if (!this.mayLeave || machine.fleet.role.kind !== 'attending' || this.server?.callers || this.hasLeft) return;
    if (machine.isIdle && this.errands.areDone && hasNothingToAttend(machine.fleet)) this.leave(EXIT.done);
  }

  /** Without `isClean`, the FIFOs stay as the record of what may be alive. */
  private exit(exitCode: number, isClean: boolean): void {
    if (this.hasLeft) return;
    this.hasLeft = true;
    this.standby.turnOff();
    for (const part of [this.saver, this.machine, this.server]) part?.close();
    try {
      if (isClean) rmSync(statePath(this.stateDir, 'pipes'), { recursive: true, force: true });
      rmSync(statePath(this.stateDir, 'socket'), { force: true });
    } catch {
      // On a disk that has turned read-only, the next supervisor clears them away.
    }
    this.locks.release();
    // Replies to the commands that were waiting leave first.
    setImmediate(() => {
      setTimeout(exitAtOnce, LAST_WORDS_MS, exitCode);
      void Promise.all([this.journal.screen?.flush(), this.server?.flush()]).then(() => exitAtOnce(exitCode));
    });
  }
}
