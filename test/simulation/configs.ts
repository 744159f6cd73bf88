export const MIN_UPTIME_MS = 3000;
const WORKERS = ['db', 'migrate', 'seed', 'api', 'app', 'once'];
const JOBS = ['report', 'sync'];
const FLAWS = ['crashes at once', 'crashes late', 'exits 0 late', 'never ready', 'cannot start'];

export function specFor(name, changes = {}) {
  return {
    ...{ name, runtime: null, argv: [name], scriptArg: null, fileArgs: [], cwd: '/current', env: {}, user: null },
    ...{ instances: 1, maxInstances: null, autostart: true, restart: 'always', backoff: { minMs: 100, maxMs: 5000 } },
    ...{
      maxRestarts: null,
      memoryLimitBytes: null,
      memoryKillBytes: null,
      minUptimeMs: MIN_UPTIME_MS,
      maxUptimeMs: null,
      restartAt: [],
      watch: null,
      watchIfAsked: null,
    },
    ...{
      stopSignal: 'SIGTERM',
      isStopSignalGiven: false,
      stopTimeoutMs: 20_000,
      leaveChildren: false,
      forwardSignals: [],
      health: null,
    },
    ...{ ready: { kind: 'after', afterMs: 1000 }, dependsOn: [], isMigration: false, replace: 'stop_first' },
    ...{
      essential: false,
      listen: [],
      perInstance: null,
      backlog: null,
      oneHost: null,
      log: { stderrFile: null },
      queue: null,
      redisUrl: null,
      job: null,
    },
    ...changes,
  };
}

/** A project as its developers change it: the config, the release behind its symlink, and what is wrong with each. */
export class Project {
  release = '/r0';
  specs = [];
  /** By `name release`. */
  flaws = new Map();
  edits = 0;

  constructor(random) {
    this.random = random;
    // Where the order of the workers can change, an edit can reverse a dependency.
    this.reverses = random.chance(0.15);
    this.order = [...WORKERS, ...JOBS];
    this.specs = this.order.filter((name) => name === 'app' || random.chance(0.6)).map((name) => this.invent(name));
    for (const { name } of this.specs) this.change(name, { dependsOn: this.inventDependencies(name) });
  }

  get names() {
    return this.specs.map(({ name }) => name);
  }

  definitions() {
    return this.specs.map((spec) => this.resolve(spec));
  }

  resolve(spec) {
    return { spec, inherited: {}, folders: [this.release], release: this.release };
  }

  flawOf({ spec, release }) {
    return spec.env.FLAW ?? this.flaws.get(`${spec.name} ${release}`) ?? null;
  }

  newRelease(isBroken) {
    this.release = `/r${++this.edits}`;
    if (isBroken) this.flaws.set(`${this.random.pick(this.names)} ${this.release}`, this.random.pick(FLAWS));
  }

  repair() {
    this.newRelease(false);
    for (const { name, env } of this.specs) if (env.FLAW) this.change(name, { env: { EDIT: `${++this.edits}` } });
  }

  edit() {
    const { random } = this;
    const name = random.pick(this.order);
    const spec = this.specs.find((one) => one.name === name);
    const EDIT = `${++this.edits}`;
    const edits = [
      () => this.change(name, { env: { EDIT } }),
      () => this.change(name, { env: { EDIT, FLAW: random.pick(FLAWS) } }),
      () => this.change(name, { ...this.invent(name), env: spec.env, dependsOn: spec.dependsOn }),
      () => this.change(name, { dependsOn: this.inventDependencies(name) }),
      () => name !== 'app' && this.remove(name),
      () => this.reverses && this.reverse(),
      () => name === 'api' && this.turnIntoOtherKind(spec),
    ];
    if (spec) random.pick(edits)();
    else this.specs = [...this.specs, { ...this.invent(name), dependsOn: this.inventDependencies(name) }];
  }

  change(name, changes) {
    this.specs = this.specs.map((spec) => (spec.name === name ? { ...spec, ...changes } : spec));
  }

  remove(name) {
    this.specs = this.specs.filter((spec) => spec.name !== name);
    this.dropDependenciesOn(name);
  }

  dropDependenciesOn(name) {
    for (const spec of this.specs)
      if (spec.dependsOn.includes(name))
        this.change(spec.name, { dependsOn: spec.dependsOn.filter((one) => one !== name) });
  }

  turnIntoOtherKind({ name, job }) {
    this.dropDependenciesOn(name);
    this.change(name, { ...this.invent(job ? name : 'report'), name });
  }

  reverse() {
    this.order = [...this.order.slice(0, WORKERS.length).reverse(), ...JOBS];
    for (const { name } of this.specs) this.change(name, { dependsOn: this.inventDependencies(name) });
  }

  inventDependencies(name) {
    const earlier = this.order.slice(0, this.order.indexOf(name));
    const isAwaitable = (spec) => earlier.includes(spec.name) && !spec.job && spec.name !== 'once';
    return this.specs.filter((spec) => isAwaitable(spec) && this.random.chance(0.45)).map((spec) => spec.name);
  }

  invent(name) {
    const { pick, chance, below } = this.random;
    const stopTimeoutMs = pick([20_000, 20_000, null]);
    if (JOBS.includes(name)) {
      const overlap = pick(['skip', 'queue', 'allow']);
      const oneHost = overlap !== 'allow' && chance(0.4) ? name : null;
      const job = {
        schedule: pick(['7000', '30000']),
        timezone: null,
        overlap,
        timeoutMs: null,
        catchUp: chance(0.5),
        oneHost,
      };
      return specFor(name, {
        job,
        restart: 'never',
        ready: { kind: 'after', afterMs: 0 },
        minUptimeMs: 0,
        stopTimeoutMs,
      });
    }
    if (name === 'migrate' || name === 'seed')
      return specFor(name, {
        restart: 'never',
        ready: { kind: 'exit', timeoutMs: null },
        isMigration: true,
        stopTimeoutMs,
      });
    if (name === 'once') return specFor(name, { restart: pick(['never', 'on-failure']), stopTimeoutMs });
    const listen = chance(0.35)
      ? [{ address: `${pick(['127.0.0.1', '127.0.0.1', '0.0.0.0'])}:${8000 + WORKERS.indexOf(name)}` }]
      : [];
    return specFor(name, {
      listen,
      oneHost: name === 'db' && chance(0.4) ? name : null,
      ...(name === 'app' && chance(0.3) && { maxInstances: 5, backlog: { everyMs: 5000, timeoutMs: 1000 } }),
      instances: 1 + below(4),
      stopTimeoutMs,
      replace: pick(['stop_first', listen.length > 0 ? 'start_first' : 'stop_first', 'start_first']),
      ready: pick([
        { kind: 'after', afterMs: 1000 },
        { kind: 'log', pattern: 'up', timeoutMs: 5000 },
      ]),
      health: chance(0.2) ? { kind: 'port', address: '1', everyMs: 1000, timeoutMs: 1000, failures: 1 } : null,
      maxUptimeMs: chance(listen.length > 0 ? 0.4 : 0.15) ? 40_000 : null,
      maxRestarts: chance(0.1) ? 3 : null,
    });
  }
}
