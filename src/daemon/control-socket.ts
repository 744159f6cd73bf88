import { existsSync, rmSync } from 'node:fs';
import { ControlServer, type Handlers } from '../control/server.ts';
import { messageOf } from '../core/failure.ts';
import { statePath } from '../store/location.ts';
import type { Journal } from './journal.ts';
import type { Locks } from './locks.ts';

/** The control socket's place in the state directory. A command that finds the lock without it waits, and asks for it. */
export class ControlSocket {
  readonly server: ControlServer;
  private isOpen = false;
  private readonly socket: string;

  constructor(
    stateDir: string,
    private readonly locks: Locks,
    private readonly journal: Journal,
    handlers: Handlers,
    onHangUp: () => void,
    /** Writes all that belongs in the state directory again. */
    private readonly refill: () => void,
  ) {
    this.socket = statePath(stateDir, 'socket');
    this.server = new ControlServer(handlers, onHangUp);
  }

  async open(): Promise<void> {
    if (this.isOpen) return;
    this.isOpen = true;
    await this.server.listen(this.locks.folderFd, this.socket);
  }

  /** Those who are connected stay. */
  turnCallersAway(): void {
    this.isOpen = false;
    rmSync(this.socket, { force: true });
  }

  /** Puts back what was deleted of the state directory. Only when asked, so as not to fight an `rm -r` that is under way. */
  async restore(): Promise<void> {
    if (!this.isOpen || existsSync(this.socket)) return;
    try {
      this.locks.retakeStateDir();
      this.refill();
      await this.server.listen(this.locks.folderFd, this.socket);
      this.journal.note(null, 'the state directory was deleted, in whole or in part, and has been made again');
    } catch (error) {
      this.journal.note(null, `cannot make the state directory again: ${messageOf(error)}`);
    }
  }
}
