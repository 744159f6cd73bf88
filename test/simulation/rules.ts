import { MIN_UPTIME_MS } from './configs.ts';

export class Violation extends Error {
  constructor(rule, detail) {
    super(`${rule}: ${detail}`);
    this.rule = rule;
  }
}

const labelOf = ({ key }) => `${key.name}.${key.index}`;
/** What a process was started from, as far as only a new process can change it. */
const versionOf = ({ spec, release }) => `${spec.name} ${release} ${spec.env.EDIT} ${spec.job === null}`;
/** A worker without `listen` may bind the port itself. A lock is in the way like a port. */
const portOf = ({ definition: { spec } }) => `${spec.listen[0]?.address} ${spec.oneHost}`;
const numberOf = (release) => Number(release.slice(2));
const hasFailed = ({ exit, signals }) => exit && signals === 0 && exit.code !== 0;

/** The promises, checked against the world's processes and disk. The fleet is read only for what it says it is doing. */
export class Rules {
  /** Changes with each command, rollback and supervisor. What happens within one is one operation. */
  epoch = 0;
  history = [];
  /** The latest release in which each one-off has succeeded. */
  migrated = new Map();
  /** The versions of one-offs that have run, and that nobody has asked for again. */
  hasRun = new Set();
  /** Releases that may be entered with no migration: at a start, or while there was none. */
  unguarded = new Set();
  slotOf = new Map();
  slotsRun = new Set();
  seen = new Map();

  constructor(world, { freezes = false } = {}) {
    this.world = world;
    this.freezes = freezes;
  }

  get living() {
    return [...this.world.processes].filter(({ exit }) => !exit);
  }

  get fleet() {
    return this.world.daemon.fleet;
  }

  groupOf(name) {
    return this.fleet.groups.find((group) => group.name === name);
  }

  instanceOf({ name, serial }) {
    const group = this.groupOf(name);
    return group.instances.find((one) => one.serial === serial) ?? group.extras.get(serial);
  }

  /** Counts what a history has reached, so that a test can tell that its checks had something to check. */
  count(what) {
    this.seen.set(what, (this.seen.get(what) ?? 0) + 1);
  }

  check(rule, holds, describe) {
    if (!holds) throw new Violation(rule, describe());
  }

  stepped(before, fleet) {
    if (before?.deploy.kind !== fleet.deploy.kind) {
      this.count(`deploy ${fleet.deploy.kind}`);
      if (fleet.deploy.kind !== 'rolling') this.epoch += 1;
    }
    for (const group of before && before.groups !== fleet.groups ? fleet.groups : []) {
      const earlier = group.job && before.groups.find(({ name }) => name === group.name);
      if (!group.job || earlier === group) continue;
      for (const { serial, wanted } of group.instances) {
        const was = earlier?.instances.find((one) => one.serial === serial);
        if (wanted && !(was?.wanted && was.lastExit === group.instances.find((one) => one.serial === serial).lastExit))
          this.slotOf.set(
            serial,
            fleet.waits.some((wait) => wait.serial === serial)
              ? null
              : earlier?.lock?.state === 'asked'
                ? this.world.slotsAsked.get(group.name)
                : group.job.cursor,
          );
      }
    }
    for (const { name, change } of fleet.groups)
      if (change?.isEarly) this.unguarded.add(`${name} ${change.to?.release}`);
    const migrations = fleet.groups.filter(({ definition, inUse }) => inUse && definition.spec.isMigration);
    if (migrations.length === 0 || migrations.some(({ instances }) => !instances[0]?.wanted))
      for (const release of [this.world.project.release, ...fleet.groups.map(({ change }) => change?.to?.release)])
        this.unguarded.add(release);
    return this.freezes ? freeze(fleet) : fleet;
  }

  adopting() {
    this.epoch += 1;
    this.count('adoption');
  }

  rebooted() {
    this.hasRun.clear();
  }

  asked(asked) {
    const { type, targets = [], definitions } = asked.command;
    this.epoch += 1;
    asked.serial0 = this.world.serial;
    this.lastAsked = asked;
    asked.before = this.living;
    if (type === 'stop') for (const one of asked.before) one.wasNamed ||= targets[0].name === one.key.name;
    if (asked.command.force)
      for (const one of asked.before) one.isForced ||= targets.length === 0 || targets[0].name === one.key.name;
    if (type === 'activate') this.unguarded.add(definitions[0].release);
    if (definitions && !definitions.some(({ spec }) => spec.isMigration)) this.unguarded.add(definitions[0].release);
    if (type === 'activate' || targets.length > 0) this.hasRun.clear();
  }

  get holders() {
    return [...this.world.holders].filter(({ isRunning }) => isRunning);
  }

  holding(holder) {
    const { name, index, spec } = holder;
    this.count('hold');
    const keys = [...this.world.processes].map(({ key }) => key);
    const twin = [...keys, ...this.holders].find((one) => one.name === name && one.index === index);
    this.check(
      'a hold holds',
      !twin || spec.job?.overlap === 'allow',
      () => `exec runs ${name}.${index} beside another`,
    );
    const lock = this.world.redisLocks.get(name);
    const isOurs = lock?.token !== 'rival' && lock?.until > this.world.now;
    this.check('one host', !spec.oneHost || isOurs, () => `exec runs ${name} without its lock`);
  }

  spawning(process) {
    const { key, definition } = process;
    const { spec, release } = definition;
    const label = labelOf(process);
    const twin = [...this.world.processes].find(
      (other) =>
        other.key.name === key.name &&
        (other.key.index === key.index || (spec.job && spec.job.overlap !== 'allow' && this.isAlone(other))),
    );
    this.check(
      'never two',
      !twin || spec.replace === 'start_first',
      () => `${label} is spawned beside pid ${twin.pid}`,
    );
    const holder = this.holders.find(({ name, index }) => name === key.name && (spec.job || index === key.index));
    const mayOverlap = spec.job?.overlap === 'allow' && holder?.spec.job;
    this.check('a hold holds', !holder || mayOverlap, () => `${label} is spawned beside exec (pid ${holder.pid})`);
    const rival = this.living.find((one) => one.key.name === key.name && portOf(one) !== portOf(process));
    const isLeaving = rival && (rival.signals > 0 || this.instanceOf(rival.key).replacement?.stage === 'due');
    this.check('no port taken', !isLeaving, () => `${label} is spawned while pid ${rival.pid} holds its port`);
    const lock = this.world.redisLocks.get(key.name);
    const isOurs = lock?.token !== 'rival' && lock?.until > this.world.now;
    if (spec.oneHost) this.count('spawn under a lock');
    this.check('one host', !spec.oneHost || isOurs, () => `${label} is spawned without its lock`);
    const { pausedAt, deploy, waits } = this.fleet;
    const isNeeded =
      deploy.kind === 'migrating' ||
      waits.some(({ serial }) => serial === key.serial) ||
      this.groupOf(key.name).order.neededBy.length > 0;
    this.check('a pause holds', pausedAt === null || isNeeded, () => `${label} is spawned in a pause`);
    const slot = spec.job && this.slotOf.get(key.serial);
    this.check('never two', !this.slotsRun.has(`${key.name} ${slot}`), () => `${key.name} runs its slot ${slot} again`);
    if (slot) this.slotsRun.add(`${key.name} ${slot}`);

    const group = this.world.disk.state?.groups.find(({ name }) => name === key.name);
    const saved = group && [...group.instances, ...group.extras].find(({ serial }) => serial === key.serial);
    const savedDefinition = group && this.world.disk.definitions[group.definition.spec];
    const isSaved =
      (saved?.wanted || (saved && !this.instanceOf(key).wanted)) &&
      savedDefinition.spec.env.EDIT === spec.env.EDIT &&
      (!slot || group.job.cursor >= slot);
    this.check('saved before spawned', isSaved, () => `the disk does not know that ${label} is to run`);

    for (const name of this.world.project.reverses || this.fleet.role.kind === 'attending' ? [] : spec.dependsOn) {
      const needed = this.groupOf(name).definition.spec;
      const isUp = this.living.some(
        (one) => one.key.name === name && (one.isUp || this.world.now - one.startedAt >= 1000),
      );
      const hasExited = (one) => one.key.name === name && one.exit?.code === 0;
      this.check(
        'start order',
        isUp ||
          this.history.some(hasExited) ||
          this.groupOf(name).lock?.state === 'elsewhere' ||
          this.groupOf(name).holds.length > 0,
        () => `${label} starts before ${name} is up`,
      );
      if (needed.isMigration)
        this.check(
          'migrate first',
          this.isMigrated(name, release),
          () => `${label} starts in ${release} before ${name} has run there`,
        );
    }
    const isEarly = spec.isMigration || this.unguarded.has(`${key.name} ${release}`);
    const isMigrated = ['migrate', 'seed'].some((name) => this.isMigrated(name, release));
    this.check(
      'migrate first',
      isEarly || isMigrated || this.unguarded.has(release),
      () => `${label} has got into ${release}`,
    );

    const isGoingBack =
      ['returning', 'held'].includes(this.fleet.deploy.kind) && this.instanceOf(key).replacement?.purpose !== 'restart';
    this.check(
      'no one-off again',
      !(isGoingBack && this.hasRun.has(versionOf(definition))),
      () => `a rollback runs ${label} again`,
    );
    this.history.push(process);
  }

  isMigrated(name, release) {
    return this.migrated.get(name) >= numberOf(release);
  }

  /** A run from when the job allowed overlap may still be beside another. */
  isAlone({ definition }) {
    return definition.spec.job?.overlap !== 'allow';
  }

  ended(process) {
    const { definition, exit, signals } = process;
    const { spec, release } = definition;
    if (spec.job || spec.restart === 'always' || exit.code !== 0 || signals > 0) return;
    this.migrated.set(spec.name, Math.max(numberOf(release), this.migrated.get(spec.name) ?? 0));
    if (process.parent === this.world.daemon) this.hasRun.add(versionOf(definition));
  }

  signalling(process, signal) {
    const { now, daemon, project } = this.world;
    const label = labelOf(process);
    const { phase } = this.instanceOf(process.key).life;
    const { isForced } = process;
    if (signal === 'SIGKILL') {
      const { stopTimeoutMs } = this.instanceOf(process.key).launched.spec;
      const mayKill = isForced || (stopTimeoutMs !== null && now >= phase.since + stopTimeoutMs);
      this.check('no job cut short', mayKill, () => `${label} is killed early`);
      this.check(
        'no wait for the caller',
        isForced || !process.isWaiting,
        () => `${label} is killed while it waits for its own command`,
      );
      process.wasKilled = true;
    } else {
      this.check('no job cut short', process.signalledBy !== daemon, () => `${label} gets a second signal`);
    }
    const { job, ready, stopTimeoutMs } = this.instanceOf(process.key).launched.spec;
    const isEarly = (job || ready.kind === 'exit') && now < phase.since + (stopTimeoutMs ?? Infinity) / 2;
    const mayHurry = isForced || process.wasNamed || this.groupOf(process.key.name).lock?.state === 'lost';
    this.check('no job cut short', !isEarly || mayHurry, () => `the run of ${label} is not let finish`);
    this.keepsServing(process, phase);
    process.signals += 1;
    const isFirst = process.signals === 1;
    process.signalledBy = daemon;
    if (!isFirst || isForced || project.reverses || !['stopped', 'replaced'].includes(phase.cause) || phase.since < now)
      return;

    process.isFinishing = true;
    const { spec } = process.definition;
    this.check(
      'no job cut short',
      !(spec.isMigration && phase.cause === 'replaced'),
      () => `the migration ${label} is interrupted`,
    );
    const hasOutlived =
      process.outlived?.epoch === this.epoch && phase.cause === 'replaced' && this.fleet.deploy.kind !== 'held';
    this.check(
      'stop order',
      !hasOutlived,
      () => `${label} is replaced after ${process.outlived.label}, which it depends on`,
    );
    // Without its lock it must stop, whoever needs it.
    for (const other of this.groupOf(process.key.name).lock?.state === 'lost' ? [] : this.living) {
      const dependsOn = (one) => one.spec.dependsOn.includes(process.key.name);
      if (!dependsOn(other.definition) || !dependsOn(this.instanceOf(other.key).launched)) continue;
      this.count('stop with a dependent');
      const mustBeGone =
        (other.isFinishing && this.instanceOf(other.key).life.phase.kind === 'ending') ||
        this.fleet.role.kind === 'stopping';
      this.check('stop order', !mustBeGone, () => `${label} is stopped under ${labelOf(other)}`);
      if (this.fleet.deploy.kind === 'rolling' && process.isUp) other.outlived = { epoch: this.epoch, label };
    }
  }

  /** A server that works is stopped for a limit or a rollout only once its successor is up. */
  keepsServing(process, { cause, run }) {
    const { name, index } = process.key;
    const { definition, change, instances, order } = this.groupOf(name);
    const { maxRestarts } = definition.spec;
    const seated = instances[index];
    // A deploy may signal it and go back within one step.
    const isServer = [definition, change?.to ?? definition].every(
      ({ spec }) =>
        spec.listen.length > 0 &&
        spec.replace === 'start_first' &&
        portOf(process) === portOf({ definition: { spec } }),
    );
    const isFree = order.needs.length === 0 && maxRestarts === null && this.fleet.role.kind === 'supervising';
    if (!isServer || !isFree || !run.ready || !seated?.wanted || process.flaw || process.parent !== this.world.daemon)
      return;
    if (this.groupOf(name).holds.some((hold) => hold.index === index)) return;
    if (cause === 'unhealthy' || seated.replacement?.wasFinished) return;
    const isSeated = seated.serial === process.key.serial;
    const isFailingItsTrial = cause === 'memory_limit' && seated.replacement?.stage === 'starting';
    if (cause === 'memory_limit' || cause === 'max_uptime') this.count('server recycled');
    this.check(
      'no gap in service',
      !isSeated ||
        isFailingItsTrial ||
        cause === 'stopped' ||
        this.instanceOf(process.key).life.phase.since < this.world.now,
      () => `${labelOf(process)} is stopped (${cause}) before its successor is up`,
    );
  }

  releasing(name) {
    const isHeld = this.holders.some((one) => one.name === name && one.spec.oneHost);
    this.check('one host', !isHeld, () => 'the lock is released under exec');
    const left = [...this.world.processes].filter(
      ({ key, definition }) => key.name === name && definition.spec.oneHost,
    );
    this.check('one host', left.length === 0, () => `the lock is released under ${left.map(labelOf)}`);
  }

  exiting() {
    this.check('nothing left behind', this.holders.length === 0, () => 'the supervisor exits beside exec');
    this.check(
      'nothing left behind',
      this.world.processes.size === 0,
      () => `the supervisor exits beside ${[...this.world.processes].map(labelOf)}`,
    );
  }

  answered(asked) {
    const { command, outcome, since } = asked;
    if (!outcome || outcome.waitsFor) return this.count(outcome ? 'answered early' : 'refused');
    const { type, targets = [] } = command;
    const isOk = outcome.troubles.length === 0;
    this.count(`${type} ${isOk ? 'ok' : 'failed'}`);
    const isAbout = ({ key }) =>
      targets.length === 0 ||
      targets.some(({ name, instance }) => name === key.name && (instance ?? key.index) === key.index);
    const isUndisturbed = this.lastAsked === asked;
    const truly = (holds, describe) =>
      this.check('true exit code', holds, () => `${type} is ${isOk ? 'ok' : 'not ok'}, but ${describe()}`);

    for (const { label, text } of outcome.troubles) {
      const isReal = (one) =>
        labelOf(one) === label &&
        (one.flaw || one.fault || one.wasKilled || hasFailed(one) || one.parent !== this.world.daemon);
      // It cannot be told from a worker that gives up with exit 0, as the run before it was cut off.
      const endsUnlikeBefore = (one) =>
        labelOf(one) === label && one.definition.spec.restart === 'on-failure' && one.signals > 0;
      if (/^exit 0/.test(text) && this.history.some(endsUnlikeBefore)) continue;
      truly(
        /waits for|exec held|stop|unknown|pause|resume|is down/.test(text) || this.history.some(isReal),
        () => `${label} never had "${text}"`,
      );
    }
    if (type === 'run') {
      const run = this.history.findLast(({ key }) => key.serial === asked.serial);
      truly(
        run.pid > asked.serial0 && outcome.exit.code === (run.exit.code ?? null),
        () => `the job ended with ${JSON.stringify(run.exit)}`,
      );
    }
    if (type === 'stop' || type === 'shutdown') {
      const killed = asked.before.filter((one) => isAbout(one) && one.wasKilled && !this.world.processes.has(one));
      truly(!isOk || killed.length === 0, () => `${killed.map(labelOf)} was killed`);
      truly(!isUndisturbed || !this.living.some(isAbout), () => `${this.living.filter(isAbout).map(labelOf)} lives`);
    }
    if (type === 'pause' && command.isOn && isOk && isUndisturbed)
      truly(
        this.living.every((one) => one === asked.caller),
        () => `${this.living.map(labelOf)} lives`,
      );
    if (!isUndisturbed || this.fleet.role.kind !== 'supervising' || this.fleet.pausedAt !== null) return;
    const isWorker = ({ definition: { spec } }) => spec.restart === 'always';
    const workers = this.living.filter(isWorker);
    if (type === 'start' && isOk)
      for (const one of workers.filter(
        (process) =>
          isAbout(process) &&
          process.pid > asked.serial0 &&
          process.startedAt === since &&
          process.flaw === 'crashes at once',
      ))
        truly(false, () => `${labelOf(one)} is not ready`);
    if (type === 'restart' && isOk) {
      const left = asked.before.filter(
        (one) =>
          isAbout(one) &&
          isWorker(one) &&
          !one.exit &&
          this.instanceOf(one.key).wanted &&
          this.groupOf(one.key.name).inUse,
      );
      truly(left.length === 0, () => `${left.map(labelOf)} was not restarted`);
    }
    if (type === 'reload' || type === 'apply') this.deployed(asked, workers, truly);
  }

  deployed({ command, outcome, serial0, since }, workers, truly) {
    const wanted = new Set(command.definitions.map(versionOf));
    // What recycles may follow a symlink that has moved again.
    const isOnTarget = ({ definition }) =>
      wanted.has(versionOf({ ...definition, release: command.definitions[0].release })) &&
      numberOf(definition.release) >= numberOf(command.definitions[0].release);
    const staying = workers.filter(({ signals, key }) => signals === 0 && this.instanceOf(key).wanted);
    if (outcome.troubles.length === 0) {
      for (const one of staying) truly(isOnTarget(one), () => `${labelOf(one)} runs ${versionOf(one.definition)}`);
      for (const one of staying.filter(({ pid }) => pid > serial0)) {
        const earlier = this.history.findLast((other) => other.pid < one.pid && labelOf(other) === labelOf(one));
        const isReplacement =
          earlier?.isFinishing &&
          !(earlier.endedAt <= since) &&
          !earlier.wasNamed &&
          earlier.pid <= serial0 &&
          versionOf(earlier.definition) !== versionOf(one.definition);
        truly(
          !isReplacement || Math.round(this.world.now - one.startedAt) >= MIN_UPTIME_MS,
          () => `${labelOf(one)} has not had its trial`,
        );
      }
      for (const { spec, release } of command.definitions) {
        const replacements = this.history.filter(
          (one) => one.pid > serial0 && versionOf(one.definition) === versionOf({ spec, release }) && one.signals === 0,
        );
        const isJudged =
          outcome.affected.includes(spec.name) &&
          !spec.job &&
          this.groupOf(spec.name).instances.some((one) => one.wanted);
        const flaw =
          isJudged &&
          replacements.length > 0 &&
          // The runs of a deploy that was rolled back set no example.
          !this.history.some((one) => one.pid <= serial0 && one.key.name === spec.name && one.flaw && !one.isUndone) &&
          replacements[0].flaw;
        truly(!flaw, () => `${spec.name} ${flaw} within ${MIN_UPTIME_MS} ms`);
      }
    } else if (outcome.isRolledBack) {
      this.count('rolled back');
      for (const one of this.history)
        one.isUndone ||=
          one.pid > serial0 &&
          isOnTarget(one) &&
          !!one.exit &&
          this.fleet.deploy.kind === 'held' &&
          versionOf(one.definition) !== versionOf(this.groupOf(one.key.name).definition);
      for (const one of staying) {
        const { definition, change, order } = this.groupOf(one.key.name);
        const isParked = order.needs.some((name) => this.groupOf(name).order.supply === 'stuck');
        const isBack =
          !change ||
          (change.from &&
            versionOf(one.definition) === versionOf(change.from) &&
            versionOf(definition) === versionOf(change.from));
        this.check(
          'whole or not at all',
          isBack || isParked,
          () => `${labelOf(one)} still runs ${versionOf(one.definition)}`,
        );
      }
      const releases = new Set(
        this.fleet.groups
          .filter(({ inUse, change }) => inUse && change?.from?.release !== change?.to?.release && change?.to)
          .map(({ definition }) => definition.release),
      );
      this.check(
        'whole or not at all',
        !releases.has(command.definitions[0].release),
        () => 'a worker or job has stayed on the new release',
      );
    }
  }
}

/** Makes a write to a fleet that a step was given throw. */
function freeze(value) {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value;
  if (value instanceof Map) for (const method of ['set', 'delete', 'clear']) value[method] = undefined;
  for (const part of value instanceof Map ? value.values() : Object.values(value)) freeze(part);
  return Object.freeze(value);
}
