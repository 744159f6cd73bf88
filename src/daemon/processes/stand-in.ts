import { type Channel, copyChannels } from '../../os/channels.ts';
import { listDescriptors, type ProcessInfo, readDescriptor } from '../../os/procfs.ts';
import { readsPipe } from './pipelines.ts';

/** A tree may have more pipes than we have descriptors. */
const MOST_HELD = 64;
/** A process that is exiting closes its descriptors a moment before it is gone. */
const LOOK_EVERY_MS = 250;

interface Held {
  readonly reader: ProcessInfo;
  wasClosed: boolean;
}

/**
 * Reads on for a process that dies of the signal while it reads its child's output. That child may be the
 * worker, and would die of its next write.
 */
export class StandIn {
  private readonly held = new Map<Channel, Held>();
  private lookedAt = 0;

  /** Before `reader` is signalled. */
  cover(reader: ProcessInfo, descendants: readonly ProcessInfo[]): void {
    const writers = descendants.map(({ pid }) => pid);
    for (const channel of copyChannels(reader.pid, writers, MOST_HELD - this.held.size))
      this.held.set(channel, { reader, wasClosed: false });
  }

  update(members: ReadonlyMap<number, ProcessInfo>, now: number): void {
    if (now - this.lookedAt < LOOK_EVERY_MS) return;
    this.lookedAt = now;
    for (const [channel, held] of this.held) {
      const { pid } = held.reader;
      if (members.get(pid) !== held.reader) {
        // Another reader must not lose any of its input to us.
        if (![...members.values()].some((member) => readsPipe(member, channel.target, now))) channel.drain();
      } else if (held.wasClosed) {
        // A reader that lives on has closed it on purpose, and its writer is to notice.
        channel.close();
        this.held.delete(channel);
      } else {
        held.wasClosed = !listDescriptors(pid).some((fd) => readDescriptor(pid, fd) === channel.target);
      }
    }
  }

  close(): void {
    for (const channel of this.held.keys()) channel.close();
    this.held.clear();
  }
}
