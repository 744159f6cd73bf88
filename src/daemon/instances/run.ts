import type { ChildProcess } from 'node:child_process';
import type { Invocation } from '../../config/invocation.ts';
import { hideInCause, secretsOf } from '../../core/check-secrets.ts';
import { CpuMeter } from '../../core/cpu-meter.ts';
import type { Definition } from '../../core/definition.ts';
import { isEqual } from '../../core/equal.ts';
import { messageOf } from '../../core/failure.ts';
import type { RunFact, Signal, Watch } from '../../core/fleet/events.ts';
import type { ProcessExit } from '../../core/life/state.ts';
import { serverPolicyOf } from '../../core/server-settings.ts';
import type { Spec } from '../../core/spec.ts';
import { holdBundle } from '../../os/bundle.ts';
import { adoptChild } from '../../os/children.ts';
import { monotonicMs } from '../../os/clock.ts';
import { watchExit } from '../../os/exit-watch.ts';
import { withEndlessInput } from '../../os/pipe.ts';
import type { ProcessInfo } from '../../os/procfs.ts';
import type { Errands } from '../errands.ts';
import type { Installation } from '../installation.ts';
import type { Command } from '../ports/lend.ts';
import type { NotifySocket } from '../ports/notify-socket.ts';
import { loadPorts, type PortsOnDemand } from '../ports/on-demand.ts';
import type { Port } from '../ports/port.ts';
import type { Processes } from '../processes/processes.ts';
import type { Tree } from '../processes/tree.ts';
import type { Subject } from './checks.ts';
import type { Launch } from './launch.ts';
import { MemoryWatch } from './memory-watch.ts';
import type { Output } from './output.ts';
import type { Pipes } from './pipes.ts';
import type { RunSockets } from './run-sockets.ts';

/** What a run has of its instance, and of the supervisor. */
export interface RunContext {
  readonly index: number;
  readonly output: Output;
  readonly pipes: Pipes;
  readonly processes: Processes;
  readonly errands: Errands;
  readonly installation: Installation;
  readonly ports: PortsOnDemand;
  report(mark: number, fact: RunFact): void;
}

/** Most configs have no check, and do not pay for this code. */
const loadChecks = holdBundle<typeof import('../../entries/checks.ts')>('checks.cjs');

/** The first health check waits for at least this long, whatever `min_uptime` says. */
const EARLIEST_HEALTH_MS = 1000;
/** A program this young has closed nothing yet, and a look at its descriptors would wait for its `exec`. */
const LOADING_MS = 50;

/** The processes of one run, from its spawn or adoption until they are gone. It reports what happens to them. */
export class Run {
  readonly memory: MemoryWatch;
  readonly cpu = new CpuMeter();
  private definition: Definition | null = null;
  private spawnedAt = 0;
  private knownSockets: RunSockets | undefined;
  private unreadyBecause: string | null = null;
  private check: { of: object; control: AbortController } | null = null;
  private probing: Promise<unknown> | null = null;
  private notices: NotifySocket | null = null;
  private ownPorts: readonly Port[] | undefined;
  private serving: AbortController | null = null;
  private unwatchExit: (() => void) | null = null;

  constructor(
    private readonly context: RunContext,
    readonly tree: Tree,
  ) {
    this.memory = new MemoryWatch(tree, (fact) => this.report(fact));
  }

  /** `launch` is the cause if there is nothing to start. */
  spawn(wanted: Definition, launch: Launch | string): void {
    const { processes, pipes, output } = this.context;
    const definition = typeof launch === 'string' ? wanted : launch.definition;
    const { spec } = definition;
    this.definition = definition;
    this.spawnedAt = monotonicMs();
    const failed = (cause: string): void => this.exited({ kind: 'spawn_failed' }, cause);
    try {
      if (typeof launch === 'string') throw new Error(launch);
      const { argv, cwd, env } = launch;
      for (const check of [spec.ready, spec.health])
        if (check?.kind === 'port' || check?.kind === 'http') this.sockets.noteOlder(check, this.context.index);
      const hasOwnStderr = spec.log.stderrFile !== null || output.wantsStderrApart;
      this.withSockets(spec, { argv, env }, (command, sockets) =>
        pipes.lend(this.tree.mark, spec.user, hasOwnStderr, (stdout, stderr) => {
          const start = (stdin: 'ignore' | number): ChildProcess | null => {
            const request = { ...command, cwd, user: spec.user, stdio: [stdin, stdout, stderr, ...sockets] };
            return processes.start(this.tree, request, { exited: (status) => this.exited(status), failed });
          };
          const child = spec.stdin === 'open' ? withEndlessInput(spec.user, start) : start('ignore');
          return this.tree.members.get(child?.pid ?? 0) ?? null;
        }),
      );
    } catch (error) {
      process.nextTick(failed, messageOf(error));
    }
    this.report({ type: 'spawned', pid: this.tree.mainPid, definition });
  }

  adopt(main: ProcessInfo): void {
    const { pipes, processes } = this.context;
    pipes.record(this.tree.mark, main);
    // After an upgrade in place it is still our child.
    const isChild = main.parent === process.pid;
    processes.tracker.setMain(this.tree, main, isChild);
    const onExit = (status: ProcessExit | null): void => {
      this.tree.drop(main.pid);
      this.exited(status ?? { kind: 'unknown' });
      processes.sweeper.wake();
    };
    if (isChild) adoptChild(main.pid, onExit);
    else this.unwatchExit = watchExit(main, onExit);
  }

  /** Calls `onGone` before it reports that nothing of the run is left. */
  clear({ signal, onlyMain, isLingering, signalled, timeoutMs }: Signal, onGone: () => void): void {
    const { processes, pipes, output } = this.context;
    for (const id of signalled) this.tree.signalled.add(id);
    processes.sweeper.clear(this.tree, {
      signal,
      onlyMain,
      isLingering,
      timeoutMs,
      signalled: () => this.report({ type: 'signalled', processes: [...this.tree.signalled] }),
      cleared: () => {
        pipes.drain();
        onGone();
        const { definition, memory } = this;
        const unreadyBecause = this.unreadyBecause && definition && hideInCause(this.unreadyBecause, definition);
        const lines = output.lastLines(() => (definition ? secretsOf(definition) : []));
        this.report({
          type: 'cleared',
          evidence: {
            unreadyBecause,
            isCaughtBelow: this.tree.isCaughtBelow,
            hasDrained: (this.notices?.leftAt ?? null) !== null,
            memory_bytes: memory.bytes,
            memory_trend: memory.trend,
            output: lines,
          },
        });
      },
    });
  }

  /** Starts and stops checks. */
  watch({ definition, check, samplesMemory, isServing }: Watch): void {
    this.definition = definition;
    this.notices ??= this.noticesOf(definition.spec);
    this.watchServing(definition.spec, isServing);
    if (monotonicMs() - this.spawnedAt > LOADING_MS) this.context.pipes.ensureReader();
    this.memory.follow(definition.spec);
    this.context.processes.keepSampling(this.memory, samplesMemory);
    if (isEqual(check, this.check?.of ?? null)) return;
    this.check?.control.abort();
    this.check = check && { of: check, control: new AbortController() };
    if (!check || !this.check) return;
    const { signal } = this.check.control;
    const { index, output } = this.context;
    const subject = {
      spec: definition.spec,
      index,
      output,
      notices: this.notices,
      sockets: this.sockets,
      runCommand: this.runCommand,
    };
    if ('everyMs' in check) {
      const passed = (): void => this.report({ type: 'healthy' });
      const failed = (cause: string): void =>
        this.report({ type: 'fault', cause: 'unhealthy', detail: hideInCause(cause, definition), kill: false });
      void loadChecks().checkHealth(
        { ...subject, passed, failed },
        check,
        Math.max(EARLIEST_HEALTH_MS, definition.spec.minUptimeMs),
        signal,
      );
    } else {
      const failed = (cause: string): void => {
        this.unreadyBecause = cause;
      };
      void loadChecks().awaitReadiness(
        { ...subject, passed: () => this.report({ type: 'ready' }), failed },
        check,
        signal,
      );
    }
  }

  close(): void {
    this.context.pipes.endRun();
    this.context.ports.ifLoaded?.endRun(this.tree.mark);
    this.stopWatchingExit();
    this.check?.control.abort();
    this.serving?.abort();
    this.context.processes.keepSampling(this.memory, false);
  }

  private withSockets(spec: Spec, command: Command, spawn: (command: Command, sockets: number[]) => void): void {
    const { ports, index, installation } = this.context;
    // What the last run of an earlier definition needed may be in the way of this one.
    ports.ifLoaded?.closeUnused();
    const policy = serverPolicyOf(spec);
    if (!policy) {
      spawn(command, []);
      return;
    }
    const sockets = ports.load().open(spec, index);
    this.ownPorts = ports.load().portsOf(spec, index);
    this.notices = ports.load().notifySocketOf(this.tree.mark, spec);
    const loan = {
      spec,
      policy,
      index,
      mark: this.tree.mark,
      sockets,
      notices: this.notices,
      programDir: installation.programDir,
    };
    loadPorts().lendSockets(loan, command, (told) => spawn(told, sockets));
  }

  private watchServing(spec: Spec, isOn: boolean): void {
    if (isOn === (this.serving !== null)) return;
    this.serving?.abort();
    this.serving = isOn ? new AbortController() : null;
    if (!this.serving) return;
    const { index, ports } = this.context;
    this.ownPorts ??= ports.load().portsOf(spec, index);
    const failed = (detail: string): void => this.report({ type: 'fault', cause: 'unhealthy', detail, kill: false });
    const server = { spec, index, sockets: this.sockets, notices: this.notices, failed };
    void loadChecks().watchServing(server, this.ownPorts, this.serving.signal);
  }

  private noticesOf(spec: Spec): NotifySocket | null {
    try {
      return serverPolicyOf(spec) && this.context.ports.load().notifySocketOf(this.tree.mark, spec);
    } catch {
      // The standby of an earlier supervisor still holds its name.
      return null;
    }
  }

  private get sockets(): RunSockets {
    this.knownSockets ??= new (loadChecks().RunSockets)(this.context.processes.tracker, this.tree);
    return this.knownSockets;
  }

  private report(fact: RunFact): void {
    this.context.report(this.tree.mark, fact);
  }

  private checkInvocation(definition: Definition, index: number): Invocation {
    return this.context.installation.invocation(definition, index, definition.spec.checkVariables);
  }

  private exited(exit: ProcessExit, detail: string | null = null): void {
    this.stopWatchingExit();
    if (exit.kind === 'exit' && exit.code === 0) this.context.pipes.recordSuccess(this.tree.mark);
    // What it wrote last may be the line that makes it ready.
    this.context.pipes.drain();
    this.report({ type: 'exited', exit, detail });
  }

  /** Check commands run one at a time under one mark, by which the next supervisor finds any that hang. */
  private readonly runCommand: Subject['runCommand'] = (argv, timeoutMs, signal) => {
    const { processes, errands, index } = this.context;
    const result = Promise.resolve(this.probing).then(() => {
      const { definition, tree } = this;
      if (!definition || signal.aborted) return null;
      const { cwd, env } = this.checkInvocation(definition, index);
      env.WORKER_PID = String(tree.session);
      return processes.runBriefly(
        { argv, cwd, env, user: definition.spec.user, mark: tree.mark + 1, secrets: secretsOf(definition) },
        timeoutMs,
        '',
        signal,
      );
    });
    this.probing = result;
    errands.add(result);
    return result;
  };

  private stopWatchingExit(): void {
    this.unwatchExit?.();
    this.unwatchExit = null;
  }
}
