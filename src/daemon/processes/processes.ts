import type { ChildProcess } from 'node:child_process';
import { whyUnrunnable } from '../../config/runnable.ts';
import { hideSecrets } from '../../core/secrets.ts';
import { formatDuration } from '../../core/units.ts';
import type { WaitStatus } from '../../os/children.ts';
import { timerMs } from '../../os/clock.ts';
import { readProcess } from '../../os/procfs.ts';
import { type SpawnRequest, spawnMarked } from '../../os/spawn.ts';
import { Sweeper } from './sweeper.ts';
import { ProcessTracker } from './tracker.ts';
import type { Tree } from './tree.ts';

export interface MainListener {
  exited(status: WaitStatus): void;
  /** With the cause in words. */
  failed(cause: string): void;
}

export interface Sampler {
  sample(): void;
}

/** Of a brief command's output, more is kept than shown, so that a secret is hidden before it is cut. */
const MOST_OUTPUT = 4096;
const MOST_SHOWN = 200;
const SAMPLE_EVERY_MS = 1250;
const FIRST_FOLLOW_UP_MS = 200;
const LAST_FOLLOW_UP_MS = 2000;
const IS_ROOT = process.geteuid?.() === 0;

/** Starts process trees, and keeps track of them until they are gone. */
export class Processes {
  readonly tracker = new ProcessTracker();
  readonly sweeper: Sweeper;
  private readonly samplers = new Set<Sampler>();
  private sampling: NodeJS.Timeout | undefined;
  private followUp: NodeJS.Timeout | undefined;
  private followUpMs = 0;

  constructor(defer: (chore: () => void) => void) {
    this.sweeper = new Sweeper(this.tracker, defer);
  }

  /** Spawns the main process of a tree. */
  start(tree: Tree, request: Omit<SpawnRequest, 'mark'>, listener: MainListener): ChildProcess | null {
    this.followUpMs = FIRST_FOLLOW_UP_MS;
    if (IS_ROOT) this.followUp ??= setTimeout(this.lookAtNewRuns, this.followUpMs);
    return this.spawn(tree, request, listener);
  }

  /** Under `su` a worker loses its mark, and the tracker follows it only once it has seen that. */
  private readonly lookAtNewRuns = (): void => {
    this.followUpMs *= 3;
    this.followUp = this.followUpMs > LAST_FOLLOW_UP_MS ? undefined : setTimeout(this.lookAtNewRuns, this.followUpMs);
    this.tracker.discover();
  };

  private spawn(tree: Tree, request: Omit<SpawnRequest, 'mark'>, listener: MainListener): ChildProcess | null {
    const child = spawnMarked(
      { ...request, mark: tree.mark },
      {
        exited: (status) => {
          if (tree.mainPid !== null) tree.drop(tree.mainPid);
          listener.exited(status);
          this.sweeper.wake();
        },
        failed(code) {
          const asUser = request.user ? ` as ${request.user.uid}` : '';
          listener.failed(
            whyUnrunnable({ ...request, runtime: null, scriptArg: null }, request.env.PATH) ??
              `running ${request.argv[0]} in ${request.cwd}${asUser} gave ${code}`,
          );
        },
      },
    );
    const pid = child?.pid;
    if (pid === undefined) return child;
    // With `hidepid`, a setuid program is hidden even from its parent.
    const main = readProcess(pid) ?? {
      pid,
      startTime: 0,
      parent: process.pid,
      session: pid,
      hasTerminal: false,
      dead: false,
    };
    this.tracker.setMain(tree, main, true);
    return child;
  }

  /** Runs a check or a hook. Resolves to why it failed, or null, once nothing of it is left. `signal` ends it early. */
  runBriefly(
    request: Omit<SpawnRequest, 'stdio'> & { readonly secrets?: readonly string[]; onStdout?(latest: string): void },
    timeoutMs: number,
    input = '',
    signal?: AbortSignal,
  ): Promise<string | null> {
    return new Promise((resolve) => {
      const tree = this.tracker.track(request.mark);
      let output = '';
      let hasEnded = false;
      const end = (trouble: string | null): void => {
        if (hasEnded) return;
        hasEnded = true;
        clearTimeout(timer);
        signal?.removeEventListener('abort', abort);
        const cleared = (): void => {
          for (const stream of child?.stdio ?? []) stream?.destroy();
          const lastLine = hideSecrets(output, request.env, request.secrets)
            .trim()
            .split('\n')
            .at(-1)
            ?.slice(-MOST_SHOWN);
          resolve(trouble && lastLine ? `${trouble}: ${lastLine}` : trouble);
        };
        // Its exit may be seen before its last output is.
        this.sweeper.clear(tree, {
          signal: 'SIGKILL',
          onlyMain: false,
          cleared: () => setTimeout(() => setImmediate(cleared)),
        });
      };
      const abort = (): void => end('cancelled');
      const timer = setTimeout(end, timerMs(timeoutMs), `timed out after ${formatDuration(timeoutMs)}`);
      signal?.addEventListener('abort', abort);
      const exited = (status: WaitStatus): void =>
        end(status.kind === 'signal' ? `signal ${status.signal}` : status.code === 0 ? null : `exit ${status.code}`);
      const child = this.spawn(tree, { ...request, stdio: ['pipe', 'pipe', 'pipe'] }, { exited, failed: end });
      child?.stdin?.on('error', () => {}).end(input);
      let stdout = '';
      child?.stdout?.on('data', (chunk: Buffer) => {
        stdout = (stdout + chunk.subarray(-MOST_OUTPUT).toString()).slice(-MOST_OUTPUT);
        request.onStdout?.(stdout);
      });
      for (const stream of [child?.stdout, child?.stderr]) {
        stream?.on('data', (chunk: Buffer) => {
          output = (output + chunk.subarray(-MOST_OUTPUT).toString()).slice(-MOST_OUTPUT);
        });
      }
    });
  }

  /** Takes its sample regularly, with the trees up to date. Without any sampler there is no timer. */
  keepSampling(sampler: Sampler, isOn: boolean): void {
    if (isOn) this.samplers.add(sampler);
    else this.samplers.delete(sampler);
    if (this.samplers.size > 0) this.sampling ??= setInterval(() => this.sample(), SAMPLE_EVERY_MS);
  }

  private sample(): void {
    if (this.samplers.size === 0) {
      clearInterval(this.sampling);
      this.sampling = undefined;
      return;
    }
    if (this.tracker.mayHaveNewcomers()) this.tracker.discover();
    for (const sampler of this.samplers) sampler.sample();
  }
}
