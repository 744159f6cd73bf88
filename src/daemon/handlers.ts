import { withExtraArguments } from '../config/extra-arguments.ts';
import { define, defineAll } from '../config/invocation.ts';
import { whyUnrunnable } from '../config/runnable.ts';
import { onlyTarget, parseTargets } from '../config/targets.ts';
import type { RequestOf } from '../control/requests.ts';
import type { Caller, Handlers } from '../control/server.ts';
import type { Definition } from '../core/definition.ts';
import { EXIT, Failure } from '../core/failure.ts';
import { assertDeployed, assertSupervising } from '../core/fleet/commands.ts';
import type { Outcome, Request } from '../core/fleet/events.ts';
import { linkRule } from '../core/fleet/instance.ts';
import { groupOf } from '../core/fleet/queries.ts';
import { select } from '../core/fleet/report.ts';
import type { Fleet, Group, InstanceKey } from '../core/fleet/state.ts';
import { isReady } from '../core/life/state.ts';
import { expandLabels } from '../core/name-pattern.ts';
import { labelOf, MOST_PROCESSES, parseLabel, type Target } from '../core/spec.ts';
import type { Exit } from '../core/status.ts';
import { sendSignal } from '../os/procfs.ts';
import type { Setup } from '../store/setup.ts';
import type { Proposal } from './config-source.ts';
import { assertEnoughDescriptors } from './descriptor-budget.ts';
import { answerHold } from './hold-request.ts';
import type { Supervisor } from './supervisor.ts';

/** Turns each request on the control socket into a command of the machine. */
export function handlersFor(supervisor: Supervisor): Handlers {
  const { machine, locks, journal, installation, waiting } = supervisor;
  const targetsOf = (labels: readonly string[]): Target[] => targetsIn(machine.fleet, labels);
  const askToKeep = async (request: Request, caller: Caller): Promise<Outcome> => {
    const outcome = await waiting.ask(request, caller);
    const cause = supervisor.saver.failures.state;
    const text = `is in effect but could not be recorded, so the next supervisor would undo it: ${cause}`;
    return cause ? { ...outcome, troubles: [...outcome.troubles, { label: 'the change', text, output: [] }] } : outcome;
  };
  const reload = (
    type: 'reload' | 'apply',
    caller: Caller,
    programDir: string,
    own?: Pick<Setup, 'env' | 'umask'>,
    hasStarted = false,
  ): Promise<Outcome> =>
    supervisor.reloader.reload(own, ({ plan, definitions }: Proposal) => {
      if (programDir !== installation.programDir) supervisor.standby.outdate();
      installation.moveTo(programDir);
      caller.tell({ plan });
      return askToKeep({ type, definitions, hasStarted }, caller);
    });
  return {
    ping() {
      locks.refresh();
      const { kind } = machine.fleet.role;
      return { pid: process.pid, role: kind === 'stopped' ? 'stopping' : kind };
    },
    status: ({ names }) => supervisor.status(targetsOf(names)),
    start: ({ names }, caller) => waiting.ask({ type: 'start', targets: targetsOf(names) }, caller),
    async stop({ names, force }, caller) {
      const outcome = await waiting.ask(
        names.length > 0
          ? { type: 'stop', targets: targetsOf(names), force }
          : { type: 'shutdown', cause: 'asked to stop', isDeliberate: true, force },
        caller,
      );
      const unrecorded = supervisor.saver.failures[names.length > 0 ? 'state' : 'mark'];
      return { ...outcome, ...(unrecorded !== null && { unrecorded }) };
    },
    pauseJob: ({ name }, caller) => askToKeep({ type: 'pauseJob', name }, caller),
    restart({ names }, caller) {
      assertSupervising(machine.fleet);
      const targets = targetsOf(names);
      return waiting.ask({ type: 'restart', targets, resolved: resolveForRestart(supervisor, targets) }, caller);
    },
    scale({ name: label, count }, caller) {
      const { name, instance } = onlyTarget(label, targetsOf([label]));
      if (instance !== null) throw new Failure(`${label} is one instance; name its worker, ${name}`, EXIT.usage);
      const specs = machine.fleet.groups.map(({ definition: { spec }, override }) => {
        const instances = spec.name === name ? count : override;
        return instances === null || instances > MOST_PROCESSES ? spec : { ...spec, instances, maxInstances: null };
      });
      assertEnoughDescriptors(specs);
      return askToKeep({ type: 'scale', name, count }, caller);
    },
    pause: ({ isOn }, caller) => askToKeep({ type: 'pause', isOn }, caller),
    reload({ dryRun, programDir }, caller) {
      assertSupervising(machine.fleet);
      locks.refresh();
      if (!dryRun) return reload('reload', caller, programDir);
      const proposal = supervisor.source.read(machine.fleet, supervisor.setup);
      supervisor.reloader.assertPortsFree(proposal);
      caller.tell({ plan: proposal.plan });
      return { troubles: [] };
    },
    apply({ env, umask, programDir, hasStarted }, caller) {
      assertSupervising(machine.fleet);
      locks.refresh();
      return reload('apply', caller, programDir, { env, umask }, hasStarted);
    },
    signal({ signal, names }) {
      const chosen = select(machine.fleet, targetsOf(names)).flatMap(({ instances }) => instances);
      const signalled = chosen.filter((instance) => signalMain(supervisor, instance, signal));
      for (const { name, index } of signalled) journal.note(name, `${labelOf(name, index)} gets ${signal} by command`);
      return { signalled: signalled.map(({ name, index }) => labelOf(name, index)) };
    },
    run: (request, caller) => run(supervisor, { ...request, args: [] }, caller),
    runWith: (request, caller) => run(supervisor, request, caller),
    interrupt: ({ name, serial, force }) =>
      machine.ask({ type: 'interrupt', name: onlyTarget(name, targetsOf([name])).name, serial, force }).outcome,
    plan({ name }) {
      const target = onlyTarget(name, targetsOf([name]));
      assertDeployed(machine.fleet, target.name);
      const group = groupOf(machine.fleet, target.name) as Group;
      const { umask } = supervisor.setup;
      return { ...target, definition: group.definition, followLinks: linkRule(machine.fleet, group), umask };
    },
    hold: (request) => answerHold(supervisor, request),
    handover() {
      const { kind } = machine.fleet.role;
      if (journal.screen)
        throw new Failure(
          'this supervisor runs in the foreground, where it cannot be replaced. Stop it and start it again.',
        );
      if (kind === 'stopping' || kind === 'stopped') throw new Failure('the supervisor is stopping');
      if (kind === 'supervising') journal.note(null, 'supervisor is handing over');
      supervisor.leave(EXIT.done);
      return { pid: process.pid };
    },
    upgrade: (request, caller) => supervisor.upgrade.ask(request, caller),
    supervise: async ({ boot }) => ({ activated: await supervisor.activate(boot.value) }),
  };
}

export function signalMain({ instances }: Supervisor, key: InstanceKey, signal: string): boolean {
  const pid = instances.runOf(key)?.tree.mainPid;
  return pid ? sendSignal(pid, signal) : false;
}

function targetsIn({ groups }: Fleet, labels: readonly string[]): Target[] {
  if (labels.length === 0) return [];
  const countOf = ({ job, instances, extras }: Group): number | null =>
    job ? null : [...extras.values()].reduce((count, { index }) => Math.max(count, index + 1), instances.length);
  const counts = new Map(groups.map((group) => [group.name, countOf(group)]));
  return parseTargets(labels, counts, ' If it is new in the file, run "tsup-ervisor reload".');
}

/** Follows the symlinks anew, and refuses to stop a worker whose program has gone since it was started. */
function resolveForRestart({ machine: { fleet }, installation }: Supervisor, targets: readonly Target[]): Definition[] {
  const current = fleet.groups.filter(({ inUse }) => inUse).map(({ definition }) => definition);
  const followed = defineAll(
    current.map(({ spec }) => spec),
    {},
  );
  const resolved = current.map((definition, index) =>
    define(definition.spec, definition.inherited, followed[index]?.folders),
  );
  const isSteady = fleet.deploy.kind === 'steady';
  const byName = new Map((isSteady ? resolved : current).map((definition) => [definition.spec.name, definition]));
  for (const { group, instances } of select(fleet, targets)) {
    const definition = byName.get(group.name);
    if (!definition || group.job || !instances.some(({ life }) => isReady(life))) continue;
    const { argv, cwd, env } = installation.invocation(definition, 0);
    const cause = whyUnrunnable({ ...definition.spec, argv, cwd }, env.PATH);
    if (cause !== null)
      throw new Failure(`nothing was restarted, as ${group.name} could not be started again: ${cause}`);
  }
  return resolved;
}

function run(
  supervisor: Supervisor,
  { name: label, args, callerSetup: sent, stderrApart = false }: RequestOf<'runWith'>,
  caller: Caller,
): Promise<Exit> {
  const { machine, waiting, redis } = supervisor;
  const callerSetup = sent?.value;
  const specs = callerSetup?.config.specs ?? [];
  const [meant = label] = expandLabels(
    [label],
    specs.map(({ name }) => name),
  );
  const spec = specs.find(({ name }) => name === parseLabel(meant).name);
  const borrowed =
    callerSetup && spec?.job && machine.fleet.role.kind === 'attending' ? define(spec, callerSetup.env) : null;
  if (borrowed && callerSetup) {
    process.umask(callerSetup.umask);
    redis.configure(callerSetup.config);
  }
  const name = borrowed?.spec.name ?? onlyTarget(label, targetsIn(machine.fleet, [label])).name;
  // To refuse now what the spawn would, so that it does not count as a failed run.
  const known = (borrowed ?? groupOf(machine.fleet, name)?.definition)?.spec;
  if (known?.job) withExtraArguments(known.argv, args);

  return waiting.run({ type: 'run', name, borrowed, args }, caller, stderrApart);
}
