import { closeSync, existsSync, fsyncSync, openSync, renameSync } from 'node:fs';
import { messageOf } from '../core/failure.ts';
import { monotonicMs } from '../os/clock.ts';
import { privateDir, statePath } from '../store/location.ts';
import type { Journal } from './journal.ts';

const SOON_MS = 100;
const RETRY_MS = 2000;

/** Keeps the state directory current. A save that fails is tried again, and never ends the supervisor. */
export class Saver {
  /** Why the state, or the mark of a deliberate stop, is not on the disk. */
  readonly failures: Record<'state' | 'mark', string | null> = { state: null, mark: null };
  /** Why the state is being saved in spare room. */
  shortage: string | null = null;
  private timer: NodeJS.Timeout | undefined;
  private delayMs = SOON_MS;
  private durable = false;
  private isClosed = false;

  constructor(
    private readonly stateDir: string,
    private readonly journal: Journal,
    private readonly onFailure: () => void,
    private readonly write: (durable: boolean) => string | null,
  ) {}

  save(when: 'soon' | 'now' | 'durable'): void {
    if (this.isClosed) return;
    if (when === 'soon') {
      this.timer ??= setTimeout(() => this.save('now'), this.failures.state ? RETRY_MS : this.delayMs);
      return;
    }
    const startedAt = monotonicMs();
    clearTimeout(this.timer);
    this.timer = undefined;
    this.durable ||= when === 'durable';
    try {
      this.shortage = this.write(this.durable);
      if (this.shortage) this.onFailure();
      this.durable = false;
      if (this.failures.state) this.journal.note(null, 'the state is being saved again');
      this.failures.state = null;
      // However many workers there are, saving takes a twentieth of the time at most.
      this.delayMs = Math.max(SOON_MS, 20 * (monotonicMs() - startedAt));
    } catch (error) {
      if (!this.failures.state)
        this.journal.note(null, `cannot save the state, and will keep trying: ${messageOf(error)}`);
      this.failures.state = messageOf(error);
      this.onFailure();
      this.save('soon');
    }
  }

  /** Once the locks are gone, the state is the next supervisor's. */
  close(): void {
    this.save('now');
    this.isClosed = true;
  }

  /** Tells the watchdog whether to leave things down. */
  markStopped(stopped: boolean): void {
    const { stateDir } = this;
    const [from, to] = [
      statePath(stateDir, stopped ? 'started' : 'stopped'),
      statePath(stateDir, stopped ? 'stopped' : 'started'),
    ];
    try {
      if (existsSync(from)) renameSync(from, to);
      else closeSync(openSync(to, 'w', 0o600));
      this.failures.mark = null;
      if (!stopped) return;
      const folder = openSync(privateDir(stateDir), 'r');
      fsyncSync(folder);
      closeSync(folder);
    } catch (error) {
      this.failures.mark = messageOf(error);
      this.journal.note(null, `cannot record whether the stop was deliberate: ${messageOf(error)}`);
    }
  }
}
