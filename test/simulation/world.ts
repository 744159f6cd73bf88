import { readGroup, storeGroup } from '../../src/store/fleet.ts';

const NO_EVIDENCE = { memory_bytes: null, memory_trend: null, output: [], unreadyBecause: null, isCaughtBelow: null };

class Killed extends Error {}

/**
 * A host with a fake clock, disk, Redis and processes, and a daemon that carries out the machine's effects as the real
 * one does. The daemon can die between any two of them. `rules` is told of all that happens.
 */
export class World {
  now = 0;
  wallOffset = 1_800_000_000_000;
  events = 0;
  /** How likely the daemon is to die before each effect. */
  frailty = 0;
  oneOffsTakeLongest = false;
  processes = new Set();
  fifos = new Map();
  /** The processes of `exec`, each with its request. One that `isRunning` has become the worker. */
  holders = new Set();
  redisLocks = new Map();
  slotsAsked = new Map();
  disk = { state: null, stopped: false, inUse: false, boot: 0, definitions: [] };
  backlog = 0;
  boot = 0;
  daemon = null;
  timers = [];
  serial = 0;

  constructor(machine, project, random) {
    Object.assign(this, { machine, project, random });
  }

  get clock() {
    const nextSlot = ({ schedule }, after) => (Math.floor(after / schedule) + 1) * schedule;
    return { now: this.now, wall: this.wallOffset + this.now, nextSlot };
  }

  after(delayMs, task) {
    const timer = { at: this.now + Math.max(0, delayMs), task };
    const position = this.timers.findLastIndex(({ at }) => at > timer.at);
    this.timers.splice(position + 1, 0, timer);
    return timer;
  }

  /** Lets time pass until the condition holds, or for the whole span. */
  run(spanMs, isOver = () => false) {
    const end = this.now + spanMs;
    while (!isOver()) {
      if (!(this.timers.at(-1)?.at <= end)) {
        this.now = end;
        return false;
      }
      const { at, task } = this.timers.pop();
      this.now = at;
      task();
    }
    return true;
  }

  // The daemon.

  /** A timer that goes with the daemon, in place of any earlier one of that name. */
  remind(name, at, task) {
    const { daemon } = this;
    const timer =
      at === null
        ? null
        : this.after(at - this.now, () => this.daemon === daemon && daemon.timers.get(name) === timer && task());
    daemon.timers.set(name, timer);
  }

  /** Events that come close together are taken as one batch. */
  tell(event, daemon = this.daemon) {
    if (!daemon || daemon !== this.daemon) return;
    daemon[event.type === 'tick' ? 'ticks' : 'queue'].push(event);
    this.remind('slice', this.now, () => {
      while (this.daemon === daemon && daemon.queue.length + daemon.ticks.length > 0)
        this.step(daemon.queue.length > 0 ? daemon.queue.splice(0) : daemon.ticks.splice(0, 4));
    });
  }

  step(events) {
    this.events += events.length;
    this.take(this.machine.step(this.daemon.fleet, events, this.clock));
  }

  take({ fleet, effects }) {
    const { daemon } = this;
    const before = daemon.fleet;
    daemon.fleet = this.rules.stepped(before, fleet);
    try {
      for (const effect of effects) {
        this.mayDie();
        this.carryOut(effect);
      }
      for (const { name, holds } of fleet.groups) for (const hold of holds) this.followHold(name, hold);
    } catch (error) {
      if (!(error instanceof Killed)) throw error;
      this.killDaemon();
    }
  }

  mayDie() {
    if (this.frailty > 0 && this.random.chance(this.frailty)) throw new Killed();
  }

  /** Returns the command, which gets its `outcome` or `refusal` in time. A process that gives one waits for it. */
  ask(request, caller = null) {
    const { daemon } = this;
    while (this.daemon === daemon && daemon.queue.length > 0) this.step(daemon.queue.splice(0));
    if (this.daemon !== daemon) return null;
    const command = { ...request, request: ++this.serial, caller: caller?.mark ?? null };
    const asked = { command, since: this.now, caller };
    let next = null;
    try {
      next = this.machine.step(daemon.fleet, [command], this.clock);
    } catch (error) {
      if (!('exitCode' in error)) throw error;
      return Object.assign(asked, { refusal: error.message, isOver: true });
    }
    this.events += 1;
    daemon.asked.set(command.request, asked);
    if (caller) caller.isWaiting = true;
    this.rules.asked(asked);
    this.take(next);
    return asked;
  }

  finish(asked, answer) {
    this.daemon?.asked.delete(asked.command.request);
    Object.assign(asked, answer, { isOver: true });
    if (!asked.caller) return;
    asked.caller.isWaiting = false;
    for (const task of asked.caller.delayed.splice(0)) this.after(1, task);
  }

  /** As `start`, the watchdog, `restart --supervisor`, or a command that needs an attendant. */
  startDaemon(mode) {
    const { disk, project } = this;
    const survivors = [...this.fifos.values()].map(({ key, mark, process }) => ({
      key,
      mark,
      pid: process?.pid ?? null,
      alive:
        process && !process.exit ? { uptimeMs: this.now - process.startedAt, cwd: process.definition.release } : null,
    }));
    const isSameBoot = disk.boot === this.boot;
    const findings = {
      saved: disk.state && this.load(),
      predecessor: !disk.inUse ? 'stopped' : isSameBoot ? 'left' : 'rebooted',
      isSameBoot,
      survivors,
      definitions: disk.state ? [] : project.definitions(),
      firstMark: ++this.serial * 1e6,
    };
    disk.inUse = true;
    this.daemon = { fleet: null, queue: [], ticks: [], timers: new Map(), asked: new Map(), watches: new Map() };
    this.rules.adopting();
    this.take(this.machine.adopt(findings, this.clock));
    if (mode && this.daemon) this.activate(mode);
  }

  activate(mode) {
    const wasStoppedOnPurpose = this.disk.stopped;
    if (mode === 'recover' && wasStoppedOnPurpose)
      this.ask({ type: 'shutdown', cause: 'earlier', isDeliberate: true, force: false });
    else
      this.ask({ type: 'activate', mode, definitions: this.project.definitions(), targets: [], wasStoppedOnPurpose });
  }

  killDaemon() {
    const { daemon } = this;
    this.daemon = null;
    for (const asked of daemon?.asked.values() ?? []) this.finish(asked, { isLost: true });
  }

  reboot() {
    this.killDaemon();
    for (const process of this.processes) process.exit ??= { kind: 'unknown' };
    this.processes.clear();
    for (const holder of this.holders) this.endHolder(holder);
    this.fifos.clear();
    this.boot += 1;
    this.rules.rebooted();
  }

  /** Another host takes a worker's lock if it is free, or gives it back. */
  rival(name) {
    const held = this.redisLocks.get(name);
    if (held?.token === 'rival') this.redisLocks.delete(name);
    else if (!(held?.until > this.now)) this.redisLocks.set(name, { token: 'rival', until: Infinity });
  }

  save() {
    const { deploy, groups, pausedAt } = this.daemon.fleet;
    const { definitions } = this.disk;
    const refer = (definition) => ({
      spec: definitions.includes(definition) ? definitions.indexOf(definition) : definitions.push(definition) - 1,
    });
    Object.assign(this.disk, {
      boot: this.boot,
      state: { deploy, pausedAt, groups: groups.map((group) => storeGroup(group, refer)) },
    });
    this.remind('save', null);
  }

  load() {
    const { deploy, groups, pausedAt } = JSON.parse(JSON.stringify(this.disk.state));
    return {
      deploy,
      pausedAt,
      groups: groups.map((group) =>
        readGroup(group, (reference) => reference && this.disk.definitions[reference.spec]),
      ),
    };
  }

  carryOut(effect) {
    const { daemon, random } = this;
    const { name } = effect;
    const answerLater = (answer) => this.after(random.below(30), () => this.tell(answer(), daemon));
    switch (effect.type) {
      case 'save':
        if (effect.when !== 'soon') this.save();
        else if (!daemon.timers.get('save')) this.remind('save', this.now + 100, () => this.save());
        return;
      case 'markStopped':
        this.disk.stopped = effect.stopped;
        return;
      case 'spawn':
        return this.spawn(effect);
      case 'signal':
        return this.signal(effect);
      case 'watch':
        return this.watch(effect);
      case 'close':
        return this.fifos.delete(effect.key.serial);
      case 'remind':
        return this.remind(`${effect.event.type} ${effect.event.name}`, effect.at, () => this.tell(effect.event));
      case 'acquire': {
        this.slotsAsked.set(name, effect.slot);
        const [held, askedAt] = [this.redisLocks.get(name), this.now];
        const isFree = !(held?.until > this.now) || (effect.isForWorker && held.token === effect.lock.token);
        const answer =
          random.chance(0.1) && this.frailty > 0 ? { error: 'Redis is down' } : isFree ? 'acquired' : 'held';
        if (isFree) this.redisLocks.set(name, { token: effect.lock.token, until: this.now + effect.ttlMs });
        return answerLater(() => ({
          type: 'acquired',
          name,
          token: effect.lock.token,
          askedAt,
          ttlMs: effect.ttlMs,
          answer,
        }));
      }
      case 'renew': {
        const [{ token }, held, askedAt] = [effect.lock, this.redisLocks.get(name), this.now];
        const isOurs = held?.token === token && held.until > this.now;
        if (isOurs) held.until = this.now + effect.ttlMs;
        return answerLater(() => ({ type: 'renewed', name, token, askedAt, ttlMs: effect.ttlMs, isOurs }));
      }
      case 'release':
        this.rules.releasing(name);
        return this.redisLocks.get(name)?.token === effect.lock.token && this.redisLocks.delete(name);
      case 'readBacklog': {
        const fails = this.frailty > 0 && random.chance(0.1);
        const reading = fails ? { error: 'it is down' } : { waiting: this.frailty > 0 ? this.backlog : 0, running: 0 };
        return answerLater(() => ({ type: 'backlog', name, definition: effect.definition, reading }));
      }
      case 'began':
        daemon.asked.get(effect.request).serial = effect.key.serial;
        return;
      case 'reply':
      case 'refuse': {
        const asked = daemon.asked.get(effect.request);
        this.finish(asked, { outcome: effect.outcome, refusal: effect.message });
        return this.rules.answered(asked);
      }
      case 'exit':
        this.rules.exiting();
        return this.remind('exit', this.now, () => {
          this.save();
          this.fifos.clear();
          this.disk.inUse = false;
          this.killDaemon();
        });
      case 'note':
        return this.log?.(effect.text);
    }
  }

  // Holds.

  /** As `exec` without a command, which asks until it may run. */
  exec(target) {
    const holder = { ...target, pid: ++this.serial, isRepeat: false, isRunning: false };
    this.holders.add(holder);
    const askAgain = () => {
      if (!this.holders.has(holder)) return;
      const request = { type: 'hold', ...target, holder: { pid: holder.pid }, isRepeat: holder.isRepeat };
      const asked = this.daemon && this.ask(request);
      if (asked?.refusal) return this.endHolder(holder);
      holder.isRepeat ||= Boolean(asked?.outcome);
      const group = asked?.outcome && this.daemon?.fleet.groups.find(({ name }) => name === target.name);
      const hold = group?.holds.find((one) => one.holder.pid === holder.pid);
      if (!hold?.isGranted) return this.after(200, askAgain);
      this.rules.holding(Object.assign(holder, { index: hold.index, spec: group.definition.spec }));
      holder.isRunning = true;
    };
    askAgain();
  }

  endHolder(holder) {
    this.holders.delete(holder);
    for (const { name, holds } of this.daemon?.fleet.groups ?? [])
      for (const hold of holds) this.followHold(name, hold);
  }

  followHold(name, { mark, holder: { pid }, ending }) {
    const holder = [...this.holders].find((one) => one.pid === pid);
    if (!holder && (!ending?.isUrgent || ending.signal))
      this.tell({ type: ending?.signal ? 'holdCleared' : 'holdAbandoned', name, hold: mark });
    if (!holder || !ending?.signal || holder.signal === ending.signal) return;
    holder.signal = ending.signal;
    this.after(ending.signal === 'SIGKILL' ? 0 : this.random.pick([5, 6000]), () => this.endHolder(holder));
  }

  // Processes.

  spawn({ key, mark, definition: wanted, followLinks }) {
    const definition = followLinks === 'always' ? this.project.resolve(wanted.spec) : wanted;
    const flaw = this.project.flawOf(definition);
    const process = {
      key,
      mark,
      definition,
      flaw,
      pid: ++this.serial,
      startedAt: this.now,
      exit: null,
      delayed: [],
      signals: 0,
    };
    const fifo = { key, mark, process: null };
    this.fifos.set(key.serial, fifo);
    this.mayDie();
    this.rules.spawning(process);
    fifo.process = process;
    this.processes.add(process);
    this.tell({ type: 'spawned', key, mark, pid: process.pid, definition });
    process.parent = this.daemon;
    this.live(process);
  }

  /** Schedules what a process does when it is left alone. */
  live(process) {
    const { random } = this;
    const { flaw, definition } = process;
    const { restart, job, ready } = definition.spec;
    const exitAfter = (ms, code) => this.schedule(process, ms, () => this.end(process, { kind: 'exit', code }));
    const isOneOff = job || restart !== 'always';
    if (flaw === 'cannot start') this.after(0, () => this.end(process, { kind: 'spawn_failed' }));
    else if (flaw === 'crashes at once') exitAfter(random.below(200), 1);
    // An `on-failure` one-off fails its trial if it ends sooner than the run before it, which a repaired one must not.
    else if (restart === 'on-failure' && !flaw && this.oneOffsTakeLongest) exitAfter(2900, 0);
    else if (isOneOff) exitAfter(random.pick([50, 800, 2500, job ? 12_000 : 2900]), flaw ? 1 : 0);
    else if (flaw === 'never ready' && ready.kind === 'log') return;
    else if (flaw) exitAfter(1200 + random.below(1500), flaw === 'exits 0 late' ? 0 : 1);
    if (!isOneOff && flaw !== 'crashes at once' && flaw !== 'cannot start')
      this.schedule(process, 50 + random.below(900), () => {
        process.isUp = true;
        this.probe(process);
      });
  }

  /** A process that waits for its own command does nothing else until it is answered. */
  schedule(process, ms, task) {
    const attempt = () => (process.exit ? null : process.isWaiting ? process.delayed.push(attempt) : task());
    this.after(ms, attempt);
  }

  end(process, exit) {
    if (process.exit) return;
    process.exit = exit;
    process.endedAt = this.now;
    this.rules.ended(process);
    const { key, mark } = process;
    this.tell({
      type: 'exited',
      key,
      mark,
      exit: process.parent === this.daemon ? exit : { kind: 'unknown' },
      detail: null,
    });
    // Some leave a child behind, which ends a little later.
    this.after(exit.kind === 'exit' && this.random.chance(0.1) ? 300 : 0, () => {
      this.processes.delete(process);
      process.onGone?.();
    });
  }

  /** It passes its memory limit, or fails its health check. */
  fault(process, causes = ['memory_limit', 'memory_limit', 'unhealthy']) {
    if (!process) return;
    process.fault = this.random.pick(causes);
    this.log?.(`> pid ${process.pid} has the fault ${process.fault}`);
    this.tell({ type: 'fault', key: process.key, mark: process.mark, cause: process.fault, detail: '', kill: false });
  }

  signal({ key, mark, signal, signalled }) {
    const { daemon, random } = this;
    const process = [...this.processes].find((one) => one.mark === mark);
    const cleared = () => this.tell({ type: 'cleared', key, mark, evidence: NO_EVIDENCE }, daemon);
    if (!process) return cleared();
    process.onGone = cleared;
    if (process.exit || (signal !== 'SIGKILL' && signalled.length > 0)) return;
    this.rules.signalling(process, signal);
    if (signal === 'SIGKILL') return this.end(process, { kind: 'signal', signal });
    this.tell({ type: 'signalled', key, mark, processes: [`${process.pid}`] });
    const isDeaf = process.definition.spec.stopTimeoutMs !== null && this.frailty > 0 && random.chance(0.03);
    // A reload may take the time-out away, so even the deaf end at last.
    this.schedule(process, isDeaf ? 120_000 : random.pick([5, 5, 400, 6000]), () =>
      this.end(process, { kind: 'exit', code: 0 }),
    );
  }

  watch(effect) {
    const { key, tickAt } = effect;
    this.daemon.watches.set(key.serial, effect);
    this.remind(`tick ${key.serial}`, tickAt, () => this.tell({ type: 'tick', key }));
    const process = this.fifos.get(key.serial)?.process;
    if (process) this.probe(process);
  }

  probe(process) {
    const { key, mark, isUp, exit, flaw, definition } = process;
    const { check } = this.daemon?.watches.get(key.serial) ?? {};
    if (check && isUp && !exit) this.tell({ type: 'everyMs' in check ? 'healthy' : 'ready', key, mark });
    // An adopted run counts as ready without its log line, and then only its health check shows that it never came up.
    else if (check && 'everyMs' in check && flaw === 'never ready' && definition.spec.ready.kind === 'log')
      this.schedule(process, check.everyMs, () => this.fault(process, ['unhealthy']));
  }
}
