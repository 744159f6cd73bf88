import { toHex } from '../../core/address.ts';
import { destinationOf } from '../../core/destination.ts';
import { privateHostOf } from '../../core/listen.ts';
import type { NetworkProbe } from '../../core/spec.ts';
import { listDescriptors, readDescriptor, readLiving, readStrings, uidOf } from '../../os/procfs.ts';
import { listenersOn, type TcpSocket } from '../../os/sockets.ts';
import type { ProcessTracker } from '../processes/tracker.ts';
import type { Tree } from '../processes/tree.ts';

/** Tells which sockets belong to the processes of one run. */
export class RunSockets {
  private readonly older = new Set<number>();

  constructor(
    private readonly tracker: ProcessTracker,
    private readonly tree: Tree,
  ) {}

  /** Before the spawn: whatever listens now is not the run's. */
  noteOlder(probe: NetworkProbe, instance: number): void {
    const destination = destinationOf(probe, instance);
    if (destination) for (const { inode } of listenersOn(destination.port)) this.older.add(inode);
  }

  /** Where its server has opened the socket at this place of `listen` to checks alone, if it has. */
  privateAddress(position: number): { host: string; port: number } | null {
    const host = privateHostOf(this.tree.mark, position);
    const port = listenersOn(0).find(({ address }) => address === toHex(host))?.port;
    return port === undefined ? null : { host, port };
  }

  own<Socket extends Pick<TcpSocket, 'uid' | 'inode'>>(sockets: readonly Socket[]): Socket[] {
    const others = new Map(sockets.map((socket) => [`socket:[${socket.inode}]`, socket]));
    const unseenUids = new Set<number | undefined>();
    if (others.size > 0) this.tracker.discover();
    for (const member of this.tree.members.values()) {
      let isSeen = false;
      for (const fd of others.size > 0 ? listDescriptors(member.pid) : []) {
        const target = readDescriptor(member.pid, fd);
        isSeen ||= target !== null;
        if (others.delete(target ?? '') && others.size === 0) break;
      }
      // One that is exiting has no descriptors either, and no command line.
      const isHidden = others.size > 0 && !isSeen && readLiving(member) && readStrings(member.pid, 'cmdline')[0];
      if (isHidden) unseenUids.add(uidOf(member.pid)).add(process.geteuid?.());
    }
    // The kernel hides the descriptors of a program with file capabilities, and in a container those of another user.
    const mayBeOwn = ({ uid, inode }: Socket): boolean => unseenUids.has(uid) && !this.older.has(inode);
    return sockets.filter((socket) => !others.has(`socket:[${socket.inode}]`) || mayBeOwn(socket));
  }
}
