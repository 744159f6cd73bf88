import type { ChildProcess } from 'node:child_process';
import { join } from 'node:path';
import { descriptorOf } from '../control/lines.ts';
import { NODE_FLAGS } from '../control/protocol.ts';
import type { Environment } from '../core/spec.ts';
import { shellQuote } from '../core/text.ts';
import { collect } from '../os/children.ts';
import { monotonicMs } from '../os/clock.ts';
import { whileInherited } from '../os/descriptors.ts';
import { openPidfd } from '../os/exit-watch.ts';
import { newMark } from '../os/mark.ts';
import { MARK_VARIABLE, NO_RUN } from '../os/mark-variable.ts';
import { type ProcessId, readLiving, readProcess, readStrings, sendSignal } from '../os/procfs.ts';
import { spawnMarked } from '../os/spawn.ts';
import { PROCESS_TITLE } from '../store/holder.ts';
import type { Location } from '../store/location.ts';
import type { HeldSockets } from './ports/ports.ts';

/** What a standby tells the supervisor that it starts. */
export interface Succession {
  readonly location: Location;
  readonly predecessor: ProcessId & { readonly pidfd: number };
  /** To be closed. */
  readonly inherited: readonly number[];
  readonly sockets?: HeldSockets;
}

/** `stop`: nobody expects the runs to go on, so the successor only ends them gracefully. */
export type Task = 'supervise' | 'stop';

export interface StandbyContext {
  readonly location: Location;
  programDir(): string;
  env(): Environment;
  /** The FIFOs, whose contents would go with their last holder. */
  descriptors(): readonly number[];
  sockets(): HeldSockets;
  note(text: string): void;
}

/** This many deaths in a row are answered at once. */
const FREE_DEATHS = 4;
/** A supervisor or standby that has lived this long has ended the row. */
const PROVEN_MS = 5000;
const RETRY_MS = 1000;
const LATEST_MS = 250;

/**
 * A shell that reads its commands from us, and starts the next supervisor when they end. It tries until one has put a
 * standby of its own in its place, so that a supervisor may die however young.
 */
export class Standby {
  private child: ChildProcess | null = null;
  private isStale = true;
  private isOn = false;
  private task: Task = 'supervise';
  private ownDeaths = 0;
  private timer: NodeJS.Timeout | undefined;
  private pidfd: number | undefined;

  constructor(
    private readonly context: StandbyContext,
    /** Those of earlier supervisors. */
    private earlier: readonly ProcessId[],
    private supervisorDeaths: number,
  ) {}

  get pid(): number | null {
    return this.child?.pid ?? null;
  }

  /** Once it is closed, the standby acts. */
  get descriptors(): number[] {
    return [descriptorOf(this.child?.stdin ?? {}) ?? []].flat();
  }

  turnOn(task: Task): void {
    if (task !== this.task) this.child?.stdin?.write(`task=${task}\n`);
    this.task = task;
    if (this.isOn) return;
    this.isOn = true;
    setTimeout(() => {
      this.supervisorDeaths = 0;
      this.child?.stdin?.write('deaths=0\n');
    }, PROVEN_MS);
  }

  /** What it holds or would start has changed. A burst of changes gets one new standby. */
  outdate(): void {
    this.isStale = true;
    this.timer ??= setTimeout(() => this.update(), LATEST_MS);
  }

  update(): void {
    if (!this.isOn || !this.isStale) return;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.isStale = false;
    const next = this.spawn();
    if (!next) return;
    this.dismissEarlier();
    this.dismissOwn();
    this.child = next;
  }

  turnOff(): void {
    this.isOn = false;
    this.outdate();
    this.dismissOwn();
  }

  dismissEarlier(): void {
    for (const one of this.earlier) if (readLiving(one)) sendSignal(-one.pid, 'SIGKILL');
    this.earlier = [];
  }

  private dismissOwn(): void {
    const { child } = this;
    this.child = null;
    if (!child?.pid) return;
    sendSignal(-child.pid, 'SIGKILL');
    collect(child.pid);
    child.stdin?.destroy();
  }

  private spawn(): ChildProcess | null {
    const { location, descriptors, env, note } = this.context;
    const startedAt = monotonicMs();
    const replace = (cause: string): void => {
      this.ownDeaths = monotonicMs() - startedAt < PROVEN_MS ? this.ownDeaths + 1 : 1;
      if (this.ownDeaths <= FREE_DEATHS) note(`the standby ${cause}, and is replaced`);
      this.timer = setTimeout(
        () => {
          this.isStale = true;
          this.update();
        },
        this.ownDeaths <= FREE_DEATHS ? 0 : RETRY_MS,
      );
    };
    this.pidfd ??= openPidfd(process.pid);
    const request = { argv: argvOf(location), cwd: '/', env: { ...env() }, user: null, mark: newMark() };
    const inherited = [...descriptors(), this.pidfd];
    const sockets = this.context.sockets();
    const child = whileInherited([...inherited, ...Object.values(sockets)], () =>
      spawnMarked(
        { ...request, stdio: ['pipe', 'ignore', 'ignore'] },
        {
          failed: (code) => replace(`could not start (${code})`),
          exited: () => {
            this.child?.stdin?.destroy();
            this.child = null;
            replace('has died');
          },
        },
      ),
    );
    child?.stdin?.on('error', () => {}).write(this.script(this.pidfd, inherited, sockets));
    return child;
  }

  private script(pidfd: number, inherited: readonly number[], sockets: HeldSockets): string {
    const { location, programDir } = this.context;
    const predecessor = { pid: process.pid, startTime: readProcess(process.pid)?.startTime ?? 0, pidfd };
    const succession: Succession = { location, predecessor, inherited, sockets };
    const args = [...NODE_FLAGS, join(programDir(), 'successor.cjs'), JSON.stringify(succession)].map(shellQuote);
    // Bash runs the EXIT trap for a signal too. Our Node may be deleted by then, as nvm's are.
    return `deaths=${this.supervisorDeaths}
task=${this.task}
take_over() {
  node=$(command -v ${shellQuote(process.execPath)} || command -v node)
  late=$((deaths - ${FREE_DEATHS}))
  [ $late -lt 0 ] || command -p sleep $((late < 5 ? 1 << late : 30))
  deaths=$((deaths + 1))
  NODE_OPTIONS= ${MARK_VARIABLE}=${NO_RUN} "$node" ${args.join(' ')} $deaths $task
}
trap 'trap - EXIT; exit' HUP INT TERM
trap 'until take_over; do :; done' EXIT
`;
  }
}

function argvOf({ configFile }: Location): string[] {
  return ['/bin/sh', '-s', PROCESS_TITLE, 'standby', configFile];
}

export function isStandbyOf(location: Location, pid: number): boolean {
  return readStrings(pid, 'cmdline').join('\0') === `${argvOf(location).join('\0')}\0`;
}
