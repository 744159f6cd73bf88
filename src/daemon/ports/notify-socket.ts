import { constants } from 'node:fs';
import { NOTICES } from '../../core/server-settings.ts';
import { monotonicMs } from '../../os/clock.ts';
import { bindDatagrams, type Datagram, receiveDatagram } from '../../os/datagrams.ts';
import { close, fcntl, type Readability, watchReadable } from '../../os/libc.ts';
import { openPipe } from '../../os/pipe.ts';

/** A sender that floods it must not hold the supervisor. */
const MOST_AT_ONCE = 64;
const F_SETFL = 4;

export function notifyName(mark: number): string {
  return `tsup-ervisor/${mark}`;
}

/** The `NOTIFY_SOCKET` of one run, and what it has said. Each run has its own, as a sender may be gone before it is looked up. */
export class NotifySocket {
  readonly fd: number;
  readonly listeners = new Set<() => void>();
  isReady = false;
  isAccepting = false;
  /** When it last said that it accepts no more. */
  leftAt: number | null = null;
  private gate: number | null = null;
  private readonly readability: Readability;

  /** `inherited` is the descriptor that an earlier supervisor had for it. */
  constructor(
    mark: number,
    inherited: number | undefined,
    private readonly isFromRun: (sender: Datagram) => boolean,
  ) {
    this.fd = inherited ?? bindDatagrams(notifyName(mark));
    this.readability = watchReadable(this.fd, () => this.read());
  }

  /** The end of a pipe for the run. It ends at `openGate`, or if the supervisor dies. The caller closes it. */
  closeGate(): number {
    const { read, write } = openPipe();
    fcntl(read, F_SETFL, constants.O_NONBLOCK);
    this.gate = write;
    return read;
  }

  openGate(): void {
    if (this.gate !== null) close(this.gate);
    this.gate = null;
  }

  close(): void {
    this.openGate();
    this.readability.close();
    close(this.fd);
  }

  private read(): void {
    for (let count = 0; count < MOST_AT_ONCE; count += 1) {
      const datagram = receiveDatagram(this.fd);
      if (!datagram) break;
      const lines = this.isFromRun(datagram) ? datagram.text.split('\n') : [];
      this.isReady ||= lines.includes(NOTICES.ready);
      this.isAccepting ||= lines.includes(NOTICES.accepting);
      if (lines.includes(NOTICES.accepting)) this.leftAt = null;
      if (lines.includes(NOTICES.notAccepting)) this.leftAt = monotonicMs();
    }
    for (const listener of this.listeners) listener();
  }
}
