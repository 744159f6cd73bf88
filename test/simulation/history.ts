import { Project } from './configs.ts';
import { createRandom } from './random.ts';
import { Rules, Violation } from './rules.ts';
import { World } from './world.ts';

const ROUNDS = 4;
const ACTIONS_IN_A_ROUND = 12;
/** Longer than any chain of stops, starts and trials in these configs. */
const PATIENCE_MS = 600_000;

/** Plays one seed: rounds of random commands, edits and kills, each followed by a calm in which all must settle. */
export function playHistory(machine, seed, log = undefined) {
  const random = createRandom(seed);
  const project = new Project(random);
  const world = new World(machine, project, random);
  world.rules = new Rules(world, { freezes: seed % 8 === 0 });
  world.log = log && ((text) => log(`${world.now} ${text}`));
  try {
    world.startDaemon('start');
    for (let round = 0; round < ROUNDS; round += 1) {
      world.frailty = random.pick([1e-9, 1e-9, 0.002, 0.02]);
      const pauses = random.pick([
        [0, 1, 30, 700, 3000],
        [700, 3000, 15_000, 40_000],
      ]);
      for (let count = 0; count < ACTIONS_IN_A_ROUND; count += 1) {
        act(world);
        world.run(random.pick(pauses));
      }
      calmDown(world, round === ROUNDS - 1 || random.chance(0.4));
    }
    answer(world, { type: 'shutdown', cause: 'the end', isDeliberate: true, force: false });
  } catch (error) {
    log?.(describeFleet(world.daemon?.fleet));
    error.message = `seed ${seed}, at ${world.now} ms: ${error.message}\nReplay it with SIM_SEED=${seed} npm run test:unit -- test/simulation/simulation.test.ts`;
    throw error;
  }
  return { events: world.events, seen: world.rules.seen };
}

function act(world) {
  const { random, project } = world;
  const say = (text) => world.log?.(`> ${text}`);
  if (!world.daemon) {
    const mode = random.pick(['start', 'start', 'recover', 'recover', null]);
    say(`a daemon starts to ${mode}`);
    world.startDaemon(mode);
    return;
  }
  const { groups, role } = world.daemon.fleet;
  const living = [...world.processes].filter(({ exit }) => !exit);
  const ask = (request) => {
    const caller = random.chance(0.1)
      ? random.pick(living.filter(({ isWaiting, signals }) => !isWaiting && signals === 0))
      : null;
    say(
      `${JSON.stringify({ ...request, definitions: request.definitions?.map(describe), resolved: undefined })} by ${caller?.pid}`,
    );
    world.ask(request, caller);
  };
  const target = () => {
    const { name, instances, job } = random.pick(groups);
    return {
      name,
      instance: !job && instances.length > 0 && random.chance(0.3) ? random.below(instances.length) : null,
    };
  };
  const reload = () => ask({ type: random.pick(['reload', 'apply']), definitions: project.definitions() });
  const restart = (targets) => {
    const resolved = groups.filter(({ inUse }) => inUse).map(({ definition }) => project.resolve(definition.spec));
    ask({ type: 'restart', targets, resolved });
  };
  const choices = [
    [4, () => project.newRelease(false) ?? reload()],
    [4, () => project.newRelease(true) ?? reload()],
    [5, () => project.edit() ?? reload()],
    [2, () => project.edit()],
    [1, () => project.newRelease(random.chance(0.5)) ?? say(`the link leads to ${project.release}`)],
    [1, reload],
    [2, () => restart([])],
    [2, () => restart([target()])],
    [2, () => ask({ type: 'start', targets: [target()] })],
    [2, () => ask({ type: 'stop', targets: [target()], force: random.chance(0.1) })],
    [2, () => ask({ type: 'run', name: target().name, borrowed: null })],
    [1, () => ask({ type: 'shutdown', cause: 'asked', isDeliberate: random.chance(0.5), force: random.chance(0.1) })],
    [2, () => living.length > 0 && world.end(random.pick(living), { kind: 'signal', signal: 'SIGKILL' })],
    [2, () => world.fault(random.pick(living.filter(({ definition }) => definition.spec.listen.length > 0)))],
    [1, () => ask({ type: 'scale', name: target().name.replace('once', 'app'), count: random.pick([null, 1, 2, 5]) })],
    [1, () => ask({ type: 'pause', isOn: true })],
    [2, () => say('exec') ?? world.exec(target())],
    [world.holders.size, () => say('an exec ends') ?? world.endHolder(random.pick([...world.holders]))],
    [world.daemon.fleet.pausedAt === null ? 0 : 6, () => ask({ type: 'pause', isOn: false })],
    [2, () => say('another host asks for db, or is done with it') ?? world.rival('db')],
    [1, () => Object.assign(world, { backlog: random.pick([0, 3, 50]) })],
    [1, () => say('the daemon is killed') ?? world.killDaemon()],
    [0.2, () => say('the host reboots') ?? world.reboot()],
    [role.kind === 'attending' ? 30 : 0, () => say('it is activated') ?? world.activate('start')],
  ];
  let roll = (random.below(1e6) / 1e6) * choices.reduce((sum, [weight]) => sum + weight, 0);
  const [, action] = choices.find(([weight]) => {
    roll -= weight;
    return roll < 0;
  });
  action();
}

function describe({ spec, release }) {
  const { name, instances, env, dependsOn, replace, ready, listen } = spec;
  return `${name}×${instances} ${release} ${Object.values(env)} ${replace} ${ready.kind} ${listen[0]?.address} after ${dependsOn}`;
}

function describeFleet(fleet) {
  const lines = (fleet?.groups ?? []).flatMap(({ name, inUse, change, order, instances, extras }) => [
    `${name} ${inUse ? 'in use' : 'unused'} ${change?.from?.release}→${change?.to?.release} ${JSON.stringify(order)}`,
    ...[...instances, ...extras.values()].map(
      ({ index, wanted, life, replacement, launched, pid }) =>
        `  ${index} ${wanted ? 'wanted' : 'unwanted'} ${life.phase.kind}${life.blocked ? ' blocked' : ''} pid ${pid} ${launched?.release} ${JSON.stringify(replacement)}`,
    ),
  ]);
  return [JSON.stringify(fleet?.deploy), ...lines].join('\n');
}

/** Every command gets its answer and every deploy its end. Then, with a healthy project, exactly what it names runs. */
function calmDown(world, repairs) {
  const { project } = world;
  world.frailty = 0;
  world.log?.('> calm');
  const isWindingDown = ({ pausedAt, role }) => pausedAt !== null || role.kind === 'stopping';
  const isQuiet = () => {
    if (!world.daemon) world.startDaemon('start');
    // A pause or a stop waits for a job's run, as it would for any other.
    for (const holder of world.daemon && isWindingDown(world.daemon.fleet) ? world.holders : [])
      if (holder.spec?.job) world.endHolder(holder);
    if (world.daemon?.fleet.role.kind === 'attending') world.activate('start');
    if (
      world.daemon?.fleet.role.kind === 'supervising' &&
      world.daemon.fleet.pausedAt !== null &&
      world.daemon.asked.size === 0
    )
      world.ask({ type: 'pause', isOn: false });
    const { fleet, asked } = world.daemon ?? {};
    return fleet?.role.kind === 'supervising' && asked.size === 0 && ['steady', 'held'].includes(fleet.deploy.kind);
  };
  if (!world.run(PATIENCE_MS, isQuiet)) {
    const { fleet, asked } = world.daemon;
    throw new Violation(
      'all settles',
      `it is ${fleet.role.kind} and ${fleet.deploy.kind}, with ${[...asked.values()].map(({ command }) => command.type)} open`,
    );
  }
  if (!repairs) return;

  // Only now, as nothing may have waited for them.
  for (const holder of world.holders) world.endHolder(holder);
  world.run(1, () => false);
  world.run(PATIENCE_MS, isQuiet);
  project.repair();
  if (world.redisLocks.get('db')?.token === 'rival') world.rival('db');
  answer(
    world,
    { type: 'shutdown', cause: 'a fresh start', isDeliberate: true, force: false },
    world.random.chance(0.25),
  );
  world.run(PATIENCE_MS, isQuiet);
  const startAndApply = () => {
    const inUse = world.daemon.fleet.groups.filter((group) => group.inUse);
    world.ask({ type: 'start', targets: inUse.map(({ name }) => ({ name, instance: null })) });
    return answer(world, { type: 'apply', definitions: project.definitions() }).outcome;
  };
  // The first may bring back what was stopped by name before a failed deploy removed it.
  startAndApply();
  for (const { name, override } of world.daemon.fleet.groups)
    if (override !== null) answer(world, { type: 'scale', name, count: null });

  // For a lock that Redis has failed to grant, and for a one-off to finish.
  world.run(20_000, () => false);
  world.oneOffsTakeLongest = true;
  const { troubles } = startAndApply();
  world.oneOffsTakeLongest = false;
  if (troubles.length > 0) throw new Violation('all settles', `a healthy project has ${JSON.stringify(troubles)}`);

  const expected = project.specs
    .filter(({ restart }) => restart === 'always')
    .flatMap(({ name, instances }) =>
      Array.from({ length: instances }, (_, index) => `${name}.${index} ${project.release}`),
    );
  const running = () =>
    [...world.processes]
      .filter(({ definition }) => definition.spec.restart === 'always')
      .map(({ key, definition }) => `${key.name}.${key.index} ${definition.release}`);
  if (!world.run(PATIENCE_MS, () => `${running().sort()}` === `${expected.sort()}`))
    throw new Violation('all settles', `${running()} runs in place of ${expected}`);
}

function answer(world, request, isAsked = true) {
  if (!isAsked) return null;
  world.log?.(`> ${request.type} ${JSON.stringify(request.definitions?.map(describe))}`);
  const asked = world.ask(request);
  if (!world.run(PATIENCE_MS, () => asked.isOver)) throw new Violation('all settles', `${request.type} gets no answer`);
  return asked;
}
