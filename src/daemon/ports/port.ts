import { lstatSync, rmSync } from 'node:fs';
import { parseAddress, toHex } from '../../core/address.ts';
import { isEqual } from '../../core/equal.ts';
import { isPath } from '../../core/listen.ts';
import type { Listener } from '../../core/spec.ts';
import { close } from '../../os/libc.ts';
import { beginListening, bindPath, bindPort, changeSocketFile, endListening } from '../../os/listeners.ts';
import { unlessGone } from '../../os/procfs.ts';

/** One listening socket that the supervisor holds. It never accepts on it. */
export class Port {
  /** The workers that were last seen to need it. */
  users: readonly string[] = [];
  private readonly fileInode: number | null;

  constructor(
    readonly address: string,
    readonly fd: number,
    private file: Listener['file'] = null,
  ) {
    this.fileInode = this.inodeAtPath();
  }

  /** It refuses connections until `listen`. Throws an error with a `code`. */
  static bind({ address, file }: Listener): Port {
    const { host = '', port = 0 } = parseAddress(address) ?? {};
    return new Port(address, file ? bindPath(address, file) : bindPort(toHex(host), port), file);
  }

  /** False once its file was deleted, or its path leads into another release. */
  get isReachable(): boolean {
    return !isPath(this.address) || (this.fileInode !== null && this.inodeAtPath() === this.fileInode);
  }

  /** Harmless to repeat, which mends a socket that a server has shut down or given a short queue. */
  listen(): void {
    beginListening(this.fd);
  }

  setFile(file: Listener['file']): void {
    if (file && !isEqual(file, this.file)) changeSocketFile(this.address, file);
    this.file = file;
  }

  /** Connections are refused from now on, whoever else still holds it. */
  shut(): void {
    endListening(this.fd);
    const hasFile = isPath(this.address) && this.isReachable;
    close(this.fd);
    if (hasFile) unlessGone(() => rmSync(this.address));
  }

  private inodeAtPath(): number | null {
    const stats = isPath(this.address) ? unlessGone(() => lstatSync(this.address)) : null;
    return stats?.isSocket() ? stats.ino : null;
  }
}
