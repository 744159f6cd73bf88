import { NO_SIGNAL } from '../core/spec.ts';
import { timerMs } from '../os/clock.ts';
import { newErrandMark } from '../os/mark.ts';
import { checksum } from '../store/file.ts';
import type { Sweeper } from './processes/sweeper.ts';
import type { Tree } from './processes/tree.ts';

/** All supervisors of one state directory share it, so each knows the commands that a killed one has left. */
export function ownerOfErrands(stateDir: string): number {
  return Number.parseInt(checksum(stateDir).slice(0, 7), 16);
}

/** Background work that a supervisor finishes before it exits, such as an alert on its way. Each must end by itself. */
export class Errands {
  private readonly open = new Set<Promise<unknown>>();

  constructor(
    private readonly stateDir: string,
    private readonly onDone: () => void,
  ) {}

  /** For the processes of an errand. */
  newMark(): number {
    return newErrandMark(ownerOfErrands(this.stateDir));
  }

  /** Lets a killed supervisor's command finish, as it may be an alert, and kills it if it does not. */
  inherit(tree: Tree, sweeper: Sweeper, timeoutMs: number): void {
    this.add(
      new Promise<void>((resolve) => {
        const cleared = (): void => resolve(clearTimeout(timer));
        const clear = (signal: string): void => sweeper.clear(tree, { signal, onlyMain: false, cleared });
        const timer = setTimeout(clear, timerMs(timeoutMs), 'SIGKILL');
        clear(NO_SIGNAL);
      }),
    );
  }

  get areDone(): boolean {
    return this.open.size === 0;
  }

  add(work: Promise<unknown>): void {
    const tracked: Promise<unknown> = work.finally(() => {
      this.open.delete(tracked);
      this.onDone();
    });
    this.open.add(tracked);
  }

  async finish(): Promise<void> {
    while (!this.areDone) await Promise.allSettled(this.open);
  }
}
