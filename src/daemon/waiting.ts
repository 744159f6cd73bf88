import type { Caller } from '../control/server.ts';
import type { Outcome, Request } from '../core/fleet/events.ts';
import { allInstances, groupOf } from '../core/fleet/queries.ts';
import { pendingOf } from '../core/fleet/report.ts';
import type { InstanceKey, Wait } from '../core/fleet/state.ts';
import { replacesRuns } from '../core/fleet/waits.ts';
import type { Exit } from '../core/status.ts';
import { monotonicMs } from '../os/clock.ts';
import type { Instances } from './instances/instances.ts';
import type { Follower, Output } from './instances/output.ts';
import type { Journal } from './journal.ts';
import type { Machine } from './machine.ts';
import type { Processes } from './processes/processes.ts';

const PROGRESS_MS = 500;
/** Beyond this, a job waits for the `run` command that reads its output, as it would in a shell's pipe. */
const MOST_BACKLOG_BYTES = 2 ** 20;

/** A command that is waiting for its outcome, as one program hands it to the next. */
export interface HandedCommand {
  readonly fd: number;
  readonly wait: Omit<Wait, 'scope'> & { readonly scope: [string, readonly number[] | null][] };
}

export interface WaitingContext {
  readonly machine: Machine;
  readonly journal: Journal;
  readonly processes: Processes;
  readonly instances: Instances;
}

/** The callers whose commands the machine has taken and not answered. */
export class Waiting {
  private readonly callers = new Map<number, Caller>();

  constructor(private readonly supervisor: WaitingContext) {}

  get size(): number {
    return this.callers.size;
  }

  /** Gives a command to the machine, and tells the caller how it is going until it is over. */
  async ask(request: Request, caller: Caller, onBegan?: (key: InstanceKey) => void): Promise<Outcome> {
    const { machine, journal, processes } = this.supervisor;
    const isNarrated =
      request.type === 'pause' || replacesRuns({ kind: request.type === 'resume' ? request.wait.kind : request.type });
    const named = request.type === 'restart' ? request.targets : [];
    const narrate = (name: string | null, note: string): void => {
      const group = groupOf(machine.fleet, name ?? '');
      const isInvolved =
        group?.change || (group?.rollout && (named.length === 0 || named.some((target) => target.name === name)));
      if (isInvolved) caller.tell({ note });
    };
    let [id, timer]: [number, NodeJS.Timeout | undefined] = [0, undefined];
    try {
      if (isNarrated) journal.listeners.add(narrate);
      const asked = machine.ask(request, caller.pid === null ? null : processes.tracker.markOf(caller.pid), onBegan);
      id = asked.request;
      this.callers.set(id, caller);
      timer = setInterval(() => caller.tell({ pending: pendingOf(machine.fleet, id, monotonicMs()) }), PROGRESS_MS);
      return await asked.outcome;
    } finally {
      clearInterval(timer);
      this.callers.delete(id);
      journal.listeners.delete(narrate);
    }
  }

  /** The same for a job's run, whose output goes to the caller. */
  async run(request: Request, caller: Caller, wantsStderrApart: boolean, begun?: InstanceKey): Promise<Exit> {
    let output: Output | undefined;
    const follower: Follower = {
      wantsStderrApart,
      write: (bytes, stream) => caller.tell({ output: bytes.toString('latin1'), stream }),
      isBackedUp: () => caller.backlogBytes() > MOST_BACKLOG_BYTES,
    };
    const follow = (key: InstanceKey): void => {
      output = this.supervisor.instances.outputOf(key);
      output.follower = follower;
    };
    if (begun) follow(begun);
    const { exit } = await this.ask(request, caller, (key) => {
      follow(key);
      caller.tell({ began: { serial: key.serial } });
    }).finally(() => {
      if (output?.follower === follower) output.follower = null;
    });
    return exit as Exit;
  }

  /** Those whose callers are still there. */
  handOver(): HandedCommand[] {
    return this.supervisor.machine.fleet.waits.flatMap((wait) => {
      const fd = this.callers.get(wait.request)?.descriptor() ?? null;
      return fd === null ? [] : { fd, wait: { ...wait, scope: [...wait.scope] } };
    });
  }

  resume(handed: HandedCommand['wait'], caller: Caller): Promise<Outcome | Exit> {
    const wait = { ...handed, scope: new Map(handed.scope) };
    if (wait.kind !== 'run') return this.ask({ type: 'resume', wait }, caller);
    const group = groupOf(this.supervisor.machine.fleet, wait.names[0] ?? '');
    const begun = group && allInstances(group).find(({ serial }) => serial === wait.serial);
    return this.run({ type: 'resume', wait }, caller, true, begun);
  }
}
